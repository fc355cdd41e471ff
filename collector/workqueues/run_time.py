"""Splits each item's run by what the scheduler did with its worker."""

from __future__ import annotations

import numpy as np

from stallscope.collector.accounting.slices import Slice
from stallscope.collector.accounting.states import BLOCKED, RUN, WAIT
from stallscope.collector.workqueues.items import NEVER
from stallscope.schemas.rows import Array, ranges


def split_runs(items: Array, sliced: Slice) -> None:
    """Adds the part of each run that lies in the slice. Time that the scheduler lost is in no part."""
    ran = np.flatnonzero((items["started"] != NEVER) & (items["until"] > sliced.start))
    slot = items["slot"][ran].astype(np.int64)
    begin = np.maximum(items["started"][ran], sliced.start) - sliced.start
    end = items["until"][ran] - sliced.start
    items["on_cpu_ns"][ran] += (end - begin) * (slot == 0)  # a softirq cannot sleep

    intervals, length = sliced.intervals, sliced.end - sliced.start
    workers = np.unique(slot)
    first, after = (np.searchsorted(intervals.slot, workers, side) for side in ("left", "right"))
    rows = ranges(first, after - first)
    # A sleeper has no interval until it wakes.
    absent = (first == after)[np.searchsorted(workers, slot)] & (slot > 0)
    items["blocked_ns"][ran] += (end - begin) * absent
    if not len(rows):
        return

    # The workers' timelines are laid end to end, so that one sorted search serves them all.
    place = intervals.slot[rows].astype(np.int64) * length - sliced.start
    starts = np.maximum(intervals.start[rows], sliced.start) + place
    lengths = np.maximum(intervals.end[rows], sliced.start) + place - starts
    state = intervals.state[rows]
    parts = np.stack([state == RUN, state >= BLOCKED, state == WAIT])
    before = np.cumsum(parts * lengths, axis=1) - parts * lengths
    edges = np.stack([begin, end]) + slot * length
    inside = np.maximum(np.searchsorted(starts, edges, "right") - 1, 0)
    totals = before[:, inside] + parts[:, inside] * np.clip(edges - starts[inside], 0, lengths[inside])
    for field, (at_begin, at_end) in zip(("on_cpu_ns", "blocked_ns", "preempted_ns"), totals, strict=True):
        items[field][ran] += at_end - at_begin
