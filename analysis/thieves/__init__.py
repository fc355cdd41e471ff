"""Show who took the CPU from which threads, and for how long.

With no thread filter it ranks the worst victims and thieves. Filters can be repeated.
To look at one process now: sudo stallscope thieves --pid PID --live 30s
"""
