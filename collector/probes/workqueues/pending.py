"""Tells items that still wait from those that were cancelled, which no tracepoint reports."""

from __future__ import annotations

import numpy as np

from stallscope.collector.probes.workqueues.events import Source
from stallscope.collector.probes.workqueues.items import CANCELLED, PENDING
from stallscope.collector.probes.workqueues.merging import MergedSlice
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.workqueues import SLOW_NS

CHECK_EVERY_NS = 100 * 10**6  # at most, and at every window's end
MOST_CHECKED = 512  # the oldest
# An item that a worker has taken but not yet started is on no list either, so one miss proves nothing.
_MISSES_TO_CANCEL = 2


class PendingCheck:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._next_check = 0

    def __call__(self, items: Array, merged: MergedSlice) -> None:
        """Moves `until` to the slice's end for slow items that are still queued, and doubts the others."""
        if merged.end < min(self._next_check, merged.window.end):
            return
        old = np.flatnonzero((items["outcome"] == PENDING) & (items["queued"] <= merged.end - SLOW_NS))
        if not len(old):
            return
        self._next_check = merged.end + CHECK_EVERY_NS
        asked = old[:MOST_CHECKED]
        until = self._source.pending_until(items["work"][asked], items["site"][asked])
        if until is None:
            items["doubts"][old] = 1
            return
        confirmed, missed = asked[until >= merged.end], asked[until < merged.end]
        items["until"][confirmed], items["doubts"][confirmed] = merged.end, 0
        items["doubts"][missed] += 1
        items["outcome"][missed[items["doubts"][missed] >= _MISSES_TO_CANCEL]] = CANCELLED
