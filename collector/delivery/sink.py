"""Where a collector's batches go."""

from __future__ import annotations

from collections import Counter
from typing import Protocol

from stallscope.schemas.batch import Encoded


class Sink(Protocol):
    def put(self, batch: Encoded) -> None:
        """Take a batch. Later ones pile up in memory meanwhile, so it never waits for a network."""

    def take_losses(self) -> Counter[str]:
        """What was dropped since the last call, by its name in `LOSSES`."""
