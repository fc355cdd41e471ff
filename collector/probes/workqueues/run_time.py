"""Splits each item's run by what the scheduler did with its worker."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.states import BLOCKED, RUN, WAIT
from stallscope.collector.probes.workqueues.items import NEVER
from stallscope.collector.probes.workqueues.stretches import Stretch
from stallscope.schemas.rows import Array


def split_runs(items: Array, stretch: Stretch) -> None:
    """Adds the part of each run that lies in the stretch. Time that the scheduler lost is in no part."""
    ran = np.flatnonzero((items["started"] != NEVER) & (items["until"] > stretch.start))
    slot = items["slot"][ran].astype(np.int64)
    begin = np.maximum(items["started"][ran], stretch.start) - stretch.start
    end = items["until"][ran] - stretch.start
    items["on_cpu_ns"][ran] += (end - begin) * (slot == 0)  # a softirq cannot sleep

    # A sleeper has no further interval until it wakes.
    worker, since, until, state = stretch.intervals
    absent = np.searchsorted(worker, slot) == np.searchsorted(worker, slot, "right")
    items["blocked_ns"][ran] += (end - begin) * (absent & (slot > 0))
    if not len(worker):
        return
    last = np.append(worker[1:] != worker[:-1], True)
    until = np.where(last & (state >= BLOCKED), stretch.end, until)

    # The workers' timelines are laid end to end, so that one sorted search serves them all.
    length = stretch.end - stretch.start
    place = worker * length - stretch.start
    starts = np.maximum(since, stretch.start) + place
    lengths = np.maximum(until, stretch.start) + place - starts
    parts = np.stack([state == RUN, state >= BLOCKED, state == WAIT])
    before = np.cumsum(parts * lengths, axis=1) - parts * lengths
    edges = np.stack([begin, end]) + slot * length
    inside = np.maximum(np.searchsorted(starts, edges, "right") - 1, 0)
    totals = before[:, inside] + parts[:, inside] * np.clip(edges - starts[inside], 0, lengths[inside])
    for field, (at_begin, at_end) in zip(("on_cpu_ns", "blocked_ns", "preempted_ns"), totals, strict=True):
        items[field][ran] += at_end - at_begin
