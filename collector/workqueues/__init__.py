"""Kernel work items, followed from queueing to their end. Pure: `events.py` says how it is fed."""
