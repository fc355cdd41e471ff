"""Sums, minima and maxima by key, kept sparse."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stallscope.schemas.rows import Array

_COMPACT_ABOVE = 1 << 14
_MOST_TINY_PARTS, _TINY_PART = 16, 128


def run_starts(keys: Array) -> Array:
    """Where each run of equal keys begins."""
    starts = np.empty(len(keys), bool)
    starts[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts.nonzero()[0]


def distinct(values: Array) -> Array:
    """As `np.unique`, which would import all of numpy.ma, and take a megabyte and 80 ms for that."""
    values = np.sort(values)
    return values.take(run_starts(values))


def sorted_with_order(keys: Array) -> tuple[Array, Array]:
    """Stable. A plain sort is several times faster than argsort, so the index rides in spare bits."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)) >> 63 - bits or keys.min(initial=0) < 0:
        order = keys.argsort(kind="stable")
        return keys.take(order), order
    keys = keys.astype(np.int64, copy=False) << bits
    keys += np.arange(len(keys))
    keys.sort()
    return keys >> bits, keys & (1 << bits) - 1


def rank_within(group: Array, weight: Array) -> Array:
    """Each row's place among those of its group, heaviest first, from 0."""
    # One sort of one key: the bits of a positive float are in the float's own order.
    heaviness = weight.astype(np.float32).view(np.int32)
    order = np.argsort((group.astype(np.int64) << 32) - heaviness)
    starts = run_starts(group.take(order))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
    return rank


class Tally:
    """One ufunc for each column of values: how two values of one key combine."""

    def __init__(self, *combine: np.ufunc) -> None:
        self._combine = combine
        self._parts: list[list[Array]] = []
        self._counted: list[Array] = []
        self._compact_at = _COMPACT_ABOVE
        self.size = 0

    def add(self, keys: Array, *values: Array) -> None:
        if not len(keys):
            return
        starts = run_starts(keys)
        part = self._reduced(keys, values, starts) if 2 * len(starts) < len(keys) else [keys, *values]
        self._parts.append(part)
        self.size += len(part[0])
        # Many tiny arrays that outlive their slices would fragment the heap.
        scattered = len(self._parts) > max(_MOST_TINY_PARTS, self.size // _TINY_PART)
        if self.size > self._compact_at or scattered:
            self._parts = [self.take()]
            self.size = len(self._parts[0][0])
            self._compact_at = max(_COMPACT_ABOVE, 2 * self.size)

    def count(self, keys: Array) -> None:
        """For a tally of one sum: adds 1 for each key."""
        self._counted.append(keys)
        if sum(map(len, self._counted)) > self._compact_at or len(self._counted) > 64:
            self._add_counted()

    def _add_counted(self) -> None:
        # With no values to keep in step, a plain sort is much quicker than `take`.
        keys, self._counted = np.concatenate(self._counted), []
        keys.sort()
        starts = run_starts(keys)
        self.add(keys.take(starts).astype(np.int64), np.diff(starts, append=len(keys)))

    def take(self) -> list[Array]:
        """The keys, rising and distinct, and each column of values. Leaves the tally empty."""
        if self._counted:
            self._add_counted()
        parts, self._parts, self.size, self._compact_at = self._parts, [], 0, _COMPACT_ABOVE
        if not parts:
            return [np.zeros(0, np.int64) for _ in range(1 + len(self._combine))]
        keys, *values = (np.concatenate(column) for column in zip(*parts, strict=True))
        del parts
        keys, order = sorted_with_order(keys)
        return self._reduced(keys, (column.take(order) for column in values), run_starts(keys))

    def _reduced(self, keys: Array, values: Iterable[Array], starts: Array) -> list[Array]:
        pairs = zip(self._combine, values, strict=True)
        return [keys.take(starts), *(combine.reduceat(column, starts) for combine, column in pairs)]
