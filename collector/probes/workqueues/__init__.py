"""Kernel work items, followed from queueing to their end. `events.py` says how they are fed."""
