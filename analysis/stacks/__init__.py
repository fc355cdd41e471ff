"""Why threads left the CPU: their kernel stacks, merged over threads, hosts and time."""
