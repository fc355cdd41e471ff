"""Show how long the kernel's work items waited and ran, and how busy applications' thread pools were.

With a thread filter, it shows only the thread pools of those processes.
"""
