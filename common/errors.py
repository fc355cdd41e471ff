"""The one error family. The command line catches it once and prints it without a traceback."""

from __future__ import annotations


class StallscopeError(Exception):
    """A failure that the user can act on: what went wrong and, where known, the fix."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause}. {fix}" if fix else cause)
        self.cause = cause
        self.fix = fix


class UsageError(StallscopeError):
    """A wrong option or argument (exit status 2)."""
