"""Splits each item's run by what the scheduler did with its worker."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.states import BLOCKED, RUN, WAIT
from stallscope.collector.probes.workqueues.items import NEVER
from stallscope.collector.probes.workqueues.merging import MergedSlice
from stallscope.schemas.rows import Array


def split_runs(items: Array, merged: MergedSlice) -> None:
    """Adds the part of each run that lies in the merged slice. Time that the scheduler lost is in no part."""
    ran = np.flatnonzero((items["started"] != NEVER) & (items["until"] > merged.start))
    slot = items["slot"][ran].astype(np.int64)
    begin = np.maximum(items["started"][ran], merged.start) - merged.start
    end = items["until"][ran] - merged.start
    items["on_cpu_ns"][ran] += (end - begin) * (slot == 0)  # a softirq cannot sleep

    # A sleeper has no further interval until it wakes.
    worker, since, until, state = merged.intervals
    absent = np.searchsorted(worker, slot) == np.searchsorted(worker, slot, "right")
    items["blocked_ns"][ran] += (end - begin) * (absent & (slot > 0))
    if not len(worker):
        return
    last = np.append(worker[1:] != worker[:-1], True)
    until = np.where(last & (state >= BLOCKED), merged.end, until)

    # The workers' timelines are laid end to end, so that one sorted search serves them all.
    length = merged.end - merged.start
    place = worker * length - merged.start
    starts = np.maximum(since, merged.start) + place
    lengths = np.maximum(until, merged.start) + place - starts
    parts = np.stack([state == RUN, state >= BLOCKED, state == WAIT])
    before = np.cumsum(parts * lengths, axis=1) - parts * lengths
    edges = np.stack([begin, end]) + slot * length
    inside = np.maximum(np.searchsorted(starts, edges, "right") - 1, 0)
    totals = before[:, inside] + parts[:, inside] * np.clip(edges - starts[inside], 0, lengths[inside])
    for field, (at_begin, at_end) in zip(("on_cpu_ns", "blocked_ns", "preempted_ns"), totals, strict=True):
        items[field][ran] += at_end - at_begin
