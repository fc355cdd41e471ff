"""Copies of the user stacks of threads that may be stalled, or may be holding one up."""
