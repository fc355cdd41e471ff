"""State that a loop would keep in a dict, for whole arrays at once."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.tally import run_starts, sorted_with_order
from stallscope.schemas.rows import Array


class Groups:
    """Rows put in order of their keys, and otherwise kept in order."""

    def __init__(self, keys: Array) -> None:
        self.keys, self.order = sorted_with_order(keys)
        self.firsts = run_starts(self.keys)
        self.lasts = np.append(self.firsts[1:], len(keys))[: len(self.firsts)] - 1
        self.distinct = self.keys.take(self.firsts)


class Latest:
    """The value last written under each key; 0 until there is one. It lasts from one call to the next."""

    def __init__(self, keys: int) -> None:
        self.values = np.zeros(keys, np.int64)

    def exchange(self, keys: Array, values: Array, writes: Array | None = None) -> Array:
        """Row by row: reads the key's value and then, unless `writes` is false there, replaces it."""
        groups = Groups(keys)
        order, found = groups.order, np.empty(len(keys), np.int64)
        found[order] = self.exchange_grouped(
            groups, values.take(order), None if writes is None else writes.take(order)
        )
        return found

    def exchange_grouped(self, groups: Groups, values: Array, writes: Array | None = None) -> Array:
        """The same for rows in the groups' order, so that one sort serves several."""
        firsts, carried = groups.firsts, self.values[groups.distinct]
        shifted = np.empty(len(values) + 1, np.int64)
        shifted[1:] = values
        after = shifted[1:]
        if writes is not None:
            after[firsts] = np.where(writes[firsts], after[firsts], carried)
            sources = np.arange(len(values), dtype=np.int32)
            sources *= writes
            sources[firsts] = firsts
            after[:] = after.take(np.maximum.accumulate(sources))
        self.values[groups.distinct] = after[groups.lasts]
        shifted[firsts] = carried
        return shifted[:-1]


class LatestOnCpu:
    """As `Latest`, by CPU, where few rows write and any row may ask about any CPU."""

    def __init__(self) -> None:
        self._keys, self._values = np.full(1, -1, np.int64), np.zeros(1, np.int64)

    def write(self, rows: Array, cpus: Array, values: Array) -> None:
        """Begins a block."""
        lasts = np.append(self._keys[1:] >> 32 != self._keys[:-1] >> 32, True)
        keys = np.concatenate([self._keys[lasts] >> 32 << 32, cpus.astype(np.int64) << 32 | rows + 1])
        order = np.argsort(keys)
        self._keys, self._values = keys[order], np.concatenate([self._values[lasts], values])[order]

    def read(self, rows: Array, cpus: Array) -> Array:
        """What the block's earlier rows, or earlier blocks, left."""
        found = np.searchsorted(self._keys, cpus.astype(np.int64) << 32 | rows, "right") - 1
        values: Array = self._values[found] * (self._keys[found] >> 32 == cpus)
        return values
