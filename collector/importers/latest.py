"""State that a loop would keep in a dict, for whole arrays at once."""

from __future__ import annotations

import numpy as np

from stallscope.collector.accounting.tally import sorted_with_order
from stallscope.schemas.rows import Array


class Latest:
    """The value last written under each key; 0 until there is one. It lasts from one call to the next."""

    def __init__(self, keys: int) -> None:
        self._values = np.zeros(keys, np.int64)

    def exchange(self, keys: Array, values: Array, writes: Array | None = None) -> Array:
        """Row by row: reads the key's value and then, unless `writes` is false there, replaces it."""
        keys, order = sorted_with_order(keys)
        values = values.take(order).astype(np.int64)
        opens = np.ones(len(keys), bool)
        opens[1:] = keys[1:] != keys[:-1]
        carried = self._values[keys[opens]]
        if writes is not None:
            writes = writes.take(order)
            values[opens] = np.where(writes[opens], values[opens], carried)
            values = values.take(np.maximum.accumulate(np.arange(len(keys)) * (writes | opens)))
        before = np.roll(values, 1)
        before[opens] = carried
        closes = np.roll(opens, -1)
        self._values[keys[closes]] = values[closes]
        found = np.empty_like(before)
        found[order] = before
        return found
