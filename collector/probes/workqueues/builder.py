"""Hands the core's work items and sums to the tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from stallscope.collector.core.slices import ClosedWindow, Slice, tables_of
from stallscope.collector.probes.workqueues.events import Source
from stallscope.collector.probes.workqueues.item_rows import SlowItems, span_rows
from stallscope.collector.probes.workqueues.items import Labels
from stallscope.collector.probes.workqueues.pending import ask_if_pending
from stallscope.collector.probes.workqueues.pools import PoolSummary
from stallscope.collector.probes.workqueues.summary import work_rows
from stallscope.collector.row_builder import Context, RowBuilder, Stall
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.workqueues import Outcome


class Workqueues(RowBuilder):
    def __init__(self, context: Context, source: Source) -> None:
        self._core, self._source = context.core, source
        self._labels, self._pools, self._slow_items = Labels(source), PoolSummary(context), SlowItems()
        self._core.follow_work(source.records_activations, source.answers)

    def poll(self) -> None:
        if self._source.answers:
            items = tables_of(self._core.pending_work(self._source.now()))["pending"]
            ask_if_pending(self._core, self._source, items, np.argsort(items["queued"], kind="stable"))

    def detail(self, sliced: Slice) -> Iterable[Rows]:
        items = sliced.tables.get("items")
        return [span_rows(items, self._labels, sliced.window.clock_offset)] if items else []

    def stalls(self, thresholds_ns: Mapping[str, int]) -> Iterable[Stall]:
        if not (found := self._core.take_work_stall()):
            return ()
        stall = {name: values.item() for name, values in tables_of(found)["stalls"].items()}
        name = ":".join(*self._labels.of([stall["site"]]))
        return [Stall("work", stall["start"], stall["ns"], name, stall["tid"])]

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        items = window.tables["slow_items"]
        if self._source.answers and len(items["item"]):
            pending = np.flatnonzero(items["outcome"] == Outcome.PENDING.value)
            asked, until = ask_if_pending(self._core, self._source, items, pending)
            items["until"] = items["until"].copy()
            items["until"][asked[until >= window.end]] = window.end
        tables = [
            work_rows(window, self._labels),
            self._pools.close_window(window),
            self._slow_items.close_window(window, self._labels),
        ]
        self._labels.trim(items["site"])
        return [rows for rows in tables if rows]
