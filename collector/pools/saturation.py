"""How many of a pool's workers were alive and free at each moment, and the spans in which none was free."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stallscope.collector.core.groups import distinct
from stallscope.schemas.rows import Array


class Counts(NamedTuple):
    """From each of these times to the next."""

    times: Array
    alive: Array
    free: Array

    @classmethod
    def of(cls, born: Array, died: Array, parks: Array) -> Counts:
        """`parks` have a start and an end."""
        times = distinct(np.concatenate([born, died, parks["start"], parks["end"]]))
        return cls(times, _open_at(times, born, died), _open_at(times, parks["start"], parks["end"]))

    def without_free_worker(self, fewest: int) -> list[tuple[int, int]]:
        """While at least so many lived."""
        is_full = (self.free == 0) & (self.alive >= fewest)
        edges = self.times[np.flatnonzero(np.diff(is_full, prepend=False))].tolist()
        return list(zip(edges[::2], edges[1::2], strict=True))


def _open_at(times: Array, starts: Array, ends: Array) -> Array:
    counts: Array = np.sort(starts).searchsorted(times, "right") - np.sort(ends).searchsorted(times, "right")
    return counts
