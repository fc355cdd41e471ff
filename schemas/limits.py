"""What one query of a report may use. Apart from the store, so that a command's help need not load that."""

from __future__ import annotations

from dataclasses import dataclass

# Of the result of a user's own SQL.
MAX_USER_ROWS = 100_000
MAX_USER_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Limits:
    memory_bytes: int = 4 * 2**30
    seconds: float = 120
