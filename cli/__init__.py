"""Parses arguments, calls one function, and prints."""
