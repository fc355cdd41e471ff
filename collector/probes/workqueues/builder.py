"""Follows work items across slices, and hands them to the tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from stallscope.collector.core.events import join, take
from stallscope.collector.core.slices import Slice, Window
from stallscope.collector.core.states import DEAD
from stallscope.collector.probes.workqueues import items as item
from stallscope.collector.probes.workqueues.events import HIDDEN, Source
from stallscope.collector.probes.workqueues.item_rows import SlowItems, span_rows
from stallscope.collector.probes.workqueues.items import LOST, NEVER, PENDING, RUNNING, Labels
from stallscope.collector.probes.workqueues.matching import END, QUEUE, Matcher, WorkEvents
from stallscope.collector.probes.workqueues.merging import MergedSlice, SliceMerger
from stallscope.collector.probes.workqueues.pending import PendingCheck
from stallscope.collector.probes.workqueues.pools import PoolSummary
from stallscope.collector.probes.workqueues.run_time import split_runs
from stallscope.collector.probes.workqueues.summary import WorkSummary
from stallscope.collector.row_builder import Context, Detail, RowBuilder, Stall
from stallscope.schemas.rows import Array, Rows

MOST_FOLLOWED = 1 << 14  # pending items
# A merged slice can end between a queueing and its activation, which follows within microseconds.
_ACTIVATION_NS = 10**6
_LONGEST_BH_NS = 10**9


class Workqueues(RowBuilder):
    """After `add`, `longest_ns` is the longest wait or run that reached into that slice, from its beginning.

    Items that are still running count, and so do pending ones, as far as the source has confirmed them.
    Short slices are processed together, for up to 250 ms and never past a window's end. The last of them
    then has the figure and the detail for all, and the others have 0.
    """

    def __init__(self, context: Context, source: Source) -> None:
        self._context, self._source = context, source
        self._labels = Labels(source)
        self._matcher = Matcher(context.threads, self._labels)
        self._check_pending = PendingCheck(source)
        self._work, self._pools, self._slow_items = (
            WorkSummary(self._labels),
            PoolSummary(context),
            SlowItems(),
        )
        self._merger: SliceMerger | None = None
        self._open = item.blank(0)
        self._ended: list[Array] = []
        self.longest_ns = 0

    def add(self, sliced: Slice) -> None:
        self._pools.note_forks(sliced)
        rows = np.flatnonzero((sliced.kind >= QUEUE) & (sliced.kind <= END))
        self._ended, self.longest_ns = [], 0
        if self._merger and sliced.has_gap:
            self._process(self._merger.merged())
        if not self._merger:
            if not len(rows) and not len(self._open):
                return
            self._merger = SliceMerger(sliced, self._open["slot"])
        self._merger.add(sliced, rows)
        if self._merger.is_due():
            self._process(self._merger.merged())

    def detail(self, sliced: Slice) -> Iterable[Detail]:
        names, offset = self._labels.names, sliced.window.clock_offset
        return [Detail(items.nbytes, partial(span_rows, items, names, offset)) for items in self._ended]

    def stalls(self, thresholds_ns: Mapping[str, int]) -> Iterable[Stall]:
        """The newest, so that an item that never ends hides none."""
        if self.longest_ns < thresholds_ns.get("work", 2**63):
            return ()
        items = join([self._open, *self._ended])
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
            self._slow_items.close_window(window, self._open, self._labels.names),
        ]
        self._labels.keep_only(self._open)
        self._ended = []  # their labels may be out of date now
        return [rows for rows in tables if len(rows)]

    def _process(self, merged: MergedSlice) -> None:
        self._merger = None
        was_held = self._open["held"].copy()
        items = self._open
        if len(merged.events) or merged.has_gap:
            items = self._matcher.match(items, WorkEvents(merged, self._labels), merged.has_gap)
        if (hidden := (items["work"] == HIDDEN) & (items["queued"] != NEVER)).any():
            counted, items = (take(items, np.flatnonzero(which)) for which in (hidden, ~hidden))
            self._work.add(counted, counted["held"], merged)
        self._settle_running(items, merged)
        self._check_pending(items, merged)
        self._note_held(items, merged)
        self._shed(items)
        split_runs(items, merged)

        newly_held = items["held"].copy()
        newly_held[: len(was_held)] &= ~was_held
        self._work.add(items, newly_held, merged)
        self._pools.add(items, merged)
        waits = item.waits(items)[item.left_queue(items) >= merged.start]
        runs = item.runs(items)[items["until"] >= merged.start]
        self.longest_ns = int(max(self.longest_ns, waits.max(initial=0), runs.max(initial=0)))
        over = items["outcome"] > RUNNING
        self._open, ended = (take(items, np.flatnonzero(which)) for which in (~over, over))
        self._slow_items.add(ended)
        self._ended += [ended] if len(ended) else []

    def _settle_running(self, items: Array, merged: MergedSlice) -> None:
        running = np.flatnonzero(items["outcome"] == RUNNING)
        slots = items["slot"][running]
        # An end can go unreported. No worker exits inside an item, and no BH item outlasts its softirq.
        gone = (self._context.states.state[slots] == DEAD) | (
            (slots == 0) & (items["started"][running] < merged.end - _LONGEST_BH_NS)
        )
        items["outcome"][running[gone]] = LOST
        items["until"][running[~gone & (slots > 0)]] = merged.end
        if not merged.has_gap:
            self._context.losses["workqueues", "unreported"] += int(
                np.count_nonzero(items["outcome"] == LOST)
            )

    def _note_held(self, items: Array, merged: MergedSlice) -> None:
        if self._source.records_activations:
            inactive = (items["outcome"] == PENDING) & (items["activated"] == NEVER)
            items["held"] |= inactive & (items["queued"] < merged.end - _ACTIVATION_NS)

    def _shed(self, items: Array) -> None:
        """Gives up on the doubtful first, and then on the newest: the oldest are the stalls."""
        pending = np.flatnonzero(items["outcome"] == PENDING)
        if len(pending) > MOST_FOLLOWED:
            dropped = pending[np.argsort(items["doubts"][pending], kind="stable")[MOST_FOLLOWED:]]
            items["outcome"][dropped] = LOST
            self._context.losses["workqueues", "shed"] += len(dropped)
