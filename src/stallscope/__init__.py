"""What stalled, on which host, and who took the time."""

__version__ = "0.1.0"
