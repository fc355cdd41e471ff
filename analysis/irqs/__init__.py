"""Show the time spent in each interrupt and softirq.

With a thread filter, only the interrupts that hit those threads while they ran.
"""
