"""Batches as files, for a host with no network. `stallscope import` reads them."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from stallscope.collector.delivery.directory import Directory
from stallscope.collector.delivery.losses import losses_with
from stallscope.schemas.batch import SUFFIX, Encoded

log = logging.getLogger(__name__)


class FileSink:
    """`write` puts a whole file of that name in the directory, which the collector's user may not enter."""

    def __init__(self, directory: Path, write: Callable[[str, bytes], None]) -> None:
        Directory(directory, "--output").close()  # makes it, or says why it is of no use
        self._directory, self._write = directory, write
        self._losses: Counter[str] = Counter()
        self._failing = False

    def put(self, batch: Encoded) -> None:
        header = batch.header
        name = f"{header.run:016x}-{header.tier.value}-{header.sequence:010}{SUFFIX}"
        try:
            self._write(name, batch.payload)
        except OSError as error:
            if not self._failing:
                log.warning("Cannot write to %s: %s. Batches are lost", self._directory, error.strerror)
            self._failing = True
            self._losses += losses_with(header.tier, batch.payload)
        else:
            self._failing = False

    def take_losses(self) -> Counter[str]:
        taken, self._losses = self._losses, Counter()
        return taken
