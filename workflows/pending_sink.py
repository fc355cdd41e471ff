"""A recording's batches as files, which cost the traced host far less than inserts do."""

from __future__ import annotations

import os
from collections import Counter

from stallscope.collector.stop import Stop
from stallscope.schemas.batch import SUFFIX, Encoded
from stallscope.workflows.pending import open_pending, pending_folders

# Twice what an insert needs, so that the recording can still be loaded on the same disk.
LEAST_FREE_BYTES = 32 * 2**20


class PendingSink:
    """If the disk is nearly full or a write fails, it asks for a stop, and `problem` says why."""

    def __init__(self, location: str, stop: Stop) -> None:
        self._directory = open_pending(*pending_folders(location))
        self.folder, self._stop = self._directory.path, stop
        self.problem = ""
        self.unwritten: list[bytes] = []  # few, as the collector is stopping

    def put(self, batch: Encoded) -> None:
        header = batch.header
        name = f"{header.run:016x}-{header.tier.value}-{header.sequence:010}{SUFFIX}"
        try:
            disk = os.fstatvfs(self._directory.descriptor)
            self._directory.write(name, batch.payload)
        except OSError as error:
            self.unwritten.append(batch.payload)
            self._end(f"a write to {self.folder} failed: {error.strerror}")
            return
        # Some file systems give no size.
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES:
            self._end(f"the disk of {self.folder} has less than {LEAST_FREE_BYTES >> 20} MB free")

    def take_losses(self) -> Counter[str]:
        return Counter()

    def close(self) -> None:
        self._directory.close()

    def _end(self, problem: str) -> None:
        self.problem = self.problem or problem
        self._stop.request()
