"""Reads the kernel's ring buffer of facts, and the probes' counts of those that it had no room for."""

from __future__ import annotations

import enum
import mmap

import numpy as np

from stallscope.collector.core.events import join
from stallscope.collector.live import topology
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.stalls.facts import FACT
from stallscope.schemas.rows import Array

_RECORD = np.dtype([("length", "<u4"), ("page", "<u4"), ("fact", FACT)])
_LOSS_WORDS = 8


class Lost(enum.IntEnum):
    FACT = 0
    REQUEST = 1


def size_for(cpus: int) -> int:
    return min(4 << 20, 256 << 10 << max(0, (cpus // 8).bit_length() - 1))


class FactRing:
    def __init__(self, keeper: KeeperClient) -> None:
        self._size = size_for(len(topology.cpus("present")))
        self._consumed = np.frombuffer(keeper.map("facts", mmap.PAGESIZE, writable=True), np.int64, 1)
        # The kernel maps the data twice in a row, so a record that wraps can be read in one piece.
        shared = keeper.map("facts", 2 * mmap.PAGESIZE + self._size, offset=mmap.PAGESIZE)
        self._produced, self._data = np.frombuffer(shared, np.int64, 1), memoryview(shared)[mmap.PAGESIZE :]
        cpus = max(topology.cpus("possible")) + 1
        self._losses = np.frombuffer(keeper.map("fact_counts", cpus * 8 * _LOSS_WORDS), np.int64).reshape(
            cpus, -1
        )

    def drain(self) -> Array:
        parts = [np.zeros(0, FACT)]
        while (waiting := int(self._produced[0] - self._consumed[0])) > 0:
            at = int(self._consumed[0]) % self._size
            count = -(-min(waiting, self._size - at) // _RECORD.itemsize)
            records = np.frombuffer(self._data, _RECORD, count, at)
            unfinished = np.flatnonzero(records["length"] != FACT.itemsize)
            parts.append(records["fact"][: unfinished[0] if len(unfinished) else count].copy())
            self._consumed[0] += len(parts[-1]) * _RECORD.itemsize
            if len(unfinished):
                break
        return join(parts)

    def lost(self, what: Lost) -> int:
        """So far."""
        return int(self._losses[:, what].sum())
