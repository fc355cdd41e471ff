"""Sets of times, as spans that are in order and do not overlap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stallscope.analysis.timeline.result.frame import after, at, before
from stallscope.schemas.rows import Array

_NEVER = np.iinfo(np.int64).min


class Spans(NamedTuple):
    start: Array
    end: Array

    @classmethod
    def union(cls, start: Array, end: Array) -> Spans:
        order = np.argsort(start, kind="stable")
        start, end = start[order], np.maximum.accumulate(end[order])
        opens = start > before(end, _NEVER)
        return cls(start[opens], end[after(opens, True)])

    def gaps(self, start: int, end: int) -> Spans:
        """What these leave out of a range that holds them all."""
        opens, closes = np.append(start, self.end), np.append(self.start, end)
        return Spans(opens[closes > opens], closes[closes > opens])

    def find(self, times: Array) -> Array:
        """The span that holds each time, or -1."""
        latest = np.searchsorted(self.start, times, "right") - 1
        return np.where(times < at(self.end, latest, _NEVER), latest, -1)

    def pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.start.tolist(), self.end.tolist(), strict=True))
