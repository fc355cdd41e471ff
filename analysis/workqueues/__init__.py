"""Kernel workqueues: totals, stalls, and the narrated log."""
