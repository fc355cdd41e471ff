"""Turns one host's events into batches."""
