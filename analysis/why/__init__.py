"""Explain where a thread's time went, and name what stalled it.

With no thread filter it lists the worst stalls on all hosts, each with its verdict.
To look at one process now: sudo stallscope why --pid PID --live 10s
"""
