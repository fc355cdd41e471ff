"""Faults that engineers meet in real programs, their healthy twins, and programs that are only idle."""
