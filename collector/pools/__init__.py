"""Finds applications' thread pools, and makes their rows. docs/workqueues.md has the rules.

activity    what each thread that may be a worker did in one window
members     which threads wait for work on the same thing
saturation  the spans in which none of them did
rows        each pool's row, also for the windows just before it was found
"""
