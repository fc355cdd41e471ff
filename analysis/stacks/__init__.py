"""Show the kernel stacks in which threads blocked, and for how long.

By default collectors take a stack at every uninterruptible sleep, and at every switch while io_submit
or io_uring_enter submits. With --live, whatever is asked for is collected.
--user adds the functions of the program that made the call.
The formats folded, html (a flame graph) and pprof hold every stack, whatever --top says.
"""
