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
    def __init__(self, directory: Path) -> None:
        self._directory = Directory(directory, "--output")
        # A collector that gives up its privileges replaces this.
        self.write: Callable[[str, bytes], None] = self._directory.write
        self._losses: Counter[str] = Counter()
        self._failing = False

    def put(self, batch: Encoded) -> None:
        header = batch.header
        name = f"{header.run:016x}-{header.tier.value}-{header.sequence:010}{SUFFIX}"
        try:
            self.write(name, batch.payload)
        except OSError as error:
            if not self._failing:
                log.warning("Cannot write to %s: %s. Batches are lost", self._directory.path, error.strerror)
            self._failing = True
            self._losses += losses_with(header.tier, batch.payload)
        else:
            self._failing = False

    def take_losses(self) -> Counter[str]:
        taken, self._losses = self._losses, Counter()
        return taken

    def close(self) -> None:
        self._directory.close()
