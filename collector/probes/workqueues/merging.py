"""Gathers the little that work items need from each slice, so that many slices are processed at once.

A busy host cuts dozens of slices a second, with a handful of work items in each. Processing so few costs
nearly as much as processing hundreds.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.events import EVENT, join, take
from stallscope.collector.core.slices import Slice, Window
from stallscope.collector.core.tally import distinct
from stallscope.collector.probes.workqueues.events import WorkKind
from stallscope.schemas.rows import Array, ranges

LONGEST_MERGED_NS = 250 * 10**6
_MOST_RECORDS = 1 << 13


@dataclass
class MergedSlice:
    """One or more neighbouring slices of one window."""

    start: int
    end: int
    window: Window
    has_gap: bool
    events: Array  # the workqueues' only
    subject: Array
    intervals: Array  # the workers' only, as four rows: slot, start, end and state; by slot and then time


class SliceMerger:
    def __init__(self, first: Slice, running: Array) -> None:
        """`running` holds the slots of the workers that are inside an item as it begins."""
        self._start = self._end = first.start
        self._window, self._blind = first.window, first.has_gap
        self._workers = distinct(running)
        self._events, self._subjects = [np.zeros(0, EVENT)], [np.zeros(0, np.int32)]
        self._intervals = [np.zeros((4, 0), np.int64)]
        self._records = 0

    def add(self, sliced: Slice, rows: Array) -> None:
        """`rows` are its workqueue events."""
        self._end = sliced.end
        if len(rows):
            events, subject = take(sliced.events, rows), sliced.subject.take(rows)
            self._events.append(events)
            self._subjects.append(subject)
            starting = subject[events["kind"] == WorkKind.START.value]
            self._workers = distinct(np.concatenate([self._workers, starting]))
        intervals = sliced.intervals
        first, after = (intervals.slot.searchsorted(self._workers, side) for side in ("left", "right"))
        if len(kept := ranges(first, after - first)):
            columns = (intervals.slot, intervals.start, intervals.end, intervals.state)
            self._intervals.append(np.array([column.take(kept) for column in columns], np.int64))
        self._records += len(rows) + len(kept)

    def is_due(self) -> bool:
        full = self._end - self._start >= LONGEST_MERGED_NS or self._records >= _MOST_RECORDS
        return full or self._blind or self._end == self._window.end

    def merged(self) -> MergedSlice:
        intervals = np.concatenate(self._intervals, axis=1)
        return MergedSlice(
            self._start,
            self._end,
            self._window,
            self._blind,
            join(self._events),
            np.concatenate(self._subjects),
            intervals[:, np.argsort(intervals[0], kind="stable")],
        )
