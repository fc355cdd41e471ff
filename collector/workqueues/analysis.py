"""Follows work items across slices, and hands them to the tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from stallscope.collector.accounting.slices import Slice, Window
from stallscope.collector.accounting.states import DEAD
from stallscope.collector.analysis import Analysis, Context, Detail, Stall
from stallscope.collector.workqueues import items as item
from stallscope.collector.workqueues.events import Source
from stallscope.collector.workqueues.item_rows import Stalls, span_rows
from stallscope.collector.workqueues.items import LOST, NEVER, PENDING, RUNNING, Labels
from stallscope.collector.workqueues.matching import END, QUEUE, Matcher, WorkEvents
from stallscope.collector.workqueues.pending import PendingCheck
from stallscope.collector.workqueues.pools import PoolSummary
from stallscope.collector.workqueues.run_time import split_runs
from stallscope.collector.workqueues.summary import WorkSummary
from stallscope.schemas.rows import Array, Rows

MOST_FOLLOWED = 1 << 14  # pending items
# A slice can end between a queueing and its activation, which follows within microseconds.
_ACTIVATION_NS = 10**6
_LONGEST_BH_NS = 10**9


class Workqueues(Analysis):
    """After `add`, `longest_ns` is the longest wait or run that reached into that slice, from its beginning.

    Items that are still running count, and so do pending ones, as far as the source has confirmed them.
    """

    def __init__(self, context: Context, source: Source) -> None:
        self._context, self._source = context, source
        self._labels = Labels(source)
        self._matcher = Matcher(context.threads, self._labels)
        self._check_pending = PendingCheck(source)
        self._work, self._pools, self._stalls = WorkSummary(self._labels), PoolSummary(context), Stalls()
        self._open = self._ended = self._nothing = item.blank(0)
        self.longest_ns = 0

    def add(self, sliced: Slice) -> None:
        kind = np.ascontiguousarray(sliced.events["kind"])
        self._pools.note_forks(sliced, kind)
        rows = np.flatnonzero((kind >= QUEUE) & (kind <= END))
        self._ended, self.longest_ns = self._nothing, 0
        if not len(rows) and not len(self._open):
            return
        was_held = self._open["held"].copy()
        items = self._open
        if len(rows) or sliced.blind:
            items = self._matcher.match(items, WorkEvents(sliced, rows, self._labels), sliced.blind)
        self._settle_running(items, sliced)
        self._check_pending(items, sliced)
        self._note_held(items, sliced)
        self._shed(items)
        split_runs(items, sliced)

        newly_held = items["held"].copy()
        newly_held[: len(was_held)] &= ~was_held
        self._work.add(items, newly_held, sliced)
        self._pools.add(items, sliced)
        waits = item.waits(items)[item.left_queue(items) >= sliced.start]
        runs = item.runs(items)[items["until"] >= sliced.start]
        self.longest_ns = int(max(waits.max(initial=0), runs.max(initial=0)))
        ended = items["outcome"] > RUNNING
        self._open, self._ended = (item.take(items, np.flatnonzero(which)) for which in (~ended, ended))
        self._stalls.add(self._ended)

    def detail(self, sliced: Slice) -> Iterable[Detail]:
        if not len(self._ended):
            return ()
        build = partial(span_rows, self._ended, self._labels.names, sliced.window.clock_offset)
        return [Detail(self._ended.nbytes, build)]

    def stalls(self, thresholds_ns: Mapping[str, int]) -> Iterable[Stall]:
        """The newest, so that an item that never ends hides none."""
        if self.longest_ns < thresholds_ns.get("work", 2**63):
            return ()
        items = item.join([self._open, self._ended])
        starts = np.concatenate([items["queued"], items["started"]])
        lengths = np.concatenate([item.waits(items), item.runs(items)])
        if not len(long := np.flatnonzero(lengths >= thresholds_ns["work"])):
            return ()
        newest = long[np.argmax(starts[long])]
        found = items[newest % len(items)]
        name = ":".join(self._labels.names[found["label"]])
        return [Stall("work", int(starts[newest]), int(lengths[newest]), name, int(found["tid"]))]

    def close_window(self, window: Window) -> Iterable[Rows]:
        tables = [
            self._work.close_window(window),
            self._pools.close_window(window),
            self._stalls.close_window(window, self._open, self._labels.names),
        ]
        self._labels.keep_only(self._open)
        self._ended = self._nothing  # their labels may be out of date now
        return [rows for rows in tables if len(rows)]

    def _settle_running(self, items: Array, sliced: Slice) -> None:
        running = np.flatnonzero(items["outcome"] == RUNNING)
        slots = items["slot"][running]
        # An end can go unreported. No worker exits inside an item, and no BH item outlasts its softirq.
        gone = (self._context.states.state[slots] == DEAD) | (
            (slots == 0) & (items["started"][running] < sliced.end - _LONGEST_BH_NS)
        )
        items["outcome"][running[gone]] = LOST
        items["until"][running[~gone & (slots > 0)]] = sliced.end
        if not sliced.blind:
            self._context.losses["workqueues", "unreported"] += int(
                np.count_nonzero(items["outcome"] == LOST)
            )

    def _note_held(self, items: Array, sliced: Slice) -> None:
        if self._source.records_activations:
            inactive = (items["outcome"] == PENDING) & (items["activated"] == NEVER)
            items["held"] |= inactive & (items["queued"] < sliced.end - _ACTIVATION_NS)

    def _shed(self, items: Array) -> None:
        """Gives up on the doubtful first, and then on the newest: the oldest are the stalls."""
        pending = np.flatnonzero(items["outcome"] == PENDING)
        if len(pending) > MOST_FOLLOWED:
            dropped = pending[np.argsort(items["doubts"][pending], kind="stable")[MOST_FOLLOWED:]]
            items["outcome"][dropped] = LOST
            self._context.losses["workqueues", "shed"] += len(dropped)
