"""Grouping rows by their keys."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stallscope.schemas.rows import Array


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


def among(values: Array, wanted: Array | Sequence[int]) -> Array:
    """As `np.isin`, which may call `np.unique`."""
    ordered = np.sort(np.asarray(wanted, values.dtype))
    found: Array = ordered.searchsorted(values, "right") > ordered.searchsorted(values)
    return found


def numbered(small: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, for small numbers, with no sort."""
    counts = np.bincount(small)
    present, number_of = counts.nonzero()[0], np.empty(len(counts), np.uint32)
    number_of[present] = np.arange(len(present))
    return present, number_of.take(small)


class Groups:
    """The rows that are alike in all these columns, in the order of the first and then the others."""

    def __init__(self, *keys: Array) -> None:
        self._order = np.lexsort(keys[::-1])
        self._starts = distinct(np.concatenate([run_starts(key.take(self._order)) for key in keys]))
        self.first: Array = self._order.take(self._starts)  # one row of each group

    def reduce(self, combine: np.ufunc, values: Array) -> Array:
        reduced: Array = combine.reduceat(values.take(self._order), self._starts)
        return reduced

    def of_each(self) -> Array:
        """Each row's group."""
        group = np.empty(len(self._order), np.intp)
        group[self._order] = self._starts.searchsorted(np.arange(len(group)), "right") - 1
        return group
