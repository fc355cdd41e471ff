"""Events become intervals here: pure numpy, fed alike by live probes and imported traces.

The accountant cuts time into slices. For each one, `threads` says which thread each tid means, `cpus`
who held each CPU, `states` what each thread was doing, `checks` whether the kernel agrees, `interrupts` what
ran on top, and `thefts` who is charged for each wait. docs/accounting.md has the definitions and the
error bounds.
"""
