"""Items as rows: every one in work_spans, and each window's slowest in work_stalls."""

from __future__ import annotations

from typing import Any

import numpy as np

from stallscope.collector.core.slices import ClosedWindow, Columns
from stallscope.collector.probes.columns import named, window_columns
from stallscope.collector.probes.workqueues import items as item
from stallscope.collector.probes.workqueues.events import WorkFlag
from stallscope.collector.probes.workqueues.items import NEVER, Labels
from stallscope.schemas.columns import NULL_U64
from stallscope.schemas.pools import pool_name
from stallscope.schemas.rows import Array, Rows, printable
from stallscope.schemas.tables.workqueues import SLOW_NS, SLOWEST_KEPT, WORK_SPANS, WORK_STALLS, Outcome


def span_rows(items: Columns, labels: Labels, clock_offset: int) -> Rows:
    return Rows(WORK_SPANS, {"time": item.left_queue(items) + clock_offset, **_columns(items, labels)})


class SlowItems:
    def __init__(self) -> None:
        self._reported = np.zeros(0, np.uint64)  # the items whose latest row says that they have not ended

    def close_window(self, window: ClosedWindow, labels: Labels) -> Rows | None:
        items = window.tables["slow_items"]
        if not len(items["item"]):
            self._reported = items["item"]
            return None
        is_open, kept = items["outcome"] <= Outcome.RUNNING.value, _slowest(items)
        reported = np.isin(items["item"], self._reported, assume_unique=True)
        self._reported = items["item"][is_open & (kept | reported)]
        # One that was reported unfinished needs its last row, or it would seem to wait for ever.
        kept |= reported & ~is_open
        is_slow = np.maximum(item.waits(items), item.runs(items)) >= SLOW_NS
        slow_items = np.count_nonzero(is_slow & is_open) + window.tables["ended_slow"]["count"].item()
        items = {name: values[kept] for name, values in items.items()}
        columns = {
            **window_columns(window, len(items["item"])),
            "offset_ns": item.left_queue(items) - window.start,
            "slow_items": slow_items,
        }
        return Rows(WORK_STALLS, {**columns, **_columns(items, labels)})


def _slowest(items: Columns) -> Array:
    """Waits and runs are ranked apart, so that many waiters cannot hide the run that holds them up."""
    kept = np.zeros(len(items["item"]), bool)
    for lengths in (item.waits(items), item.runs(items)):
        longest = np.argsort(-lengths, kind="stable")[:SLOWEST_KEPT]
        kept[longest[lengths[longest] >= SLOW_NS]] = True
    return kept


def _columns(items: Columns, labels: Labels) -> dict[str, Any]:
    waits, activated, flags = item.waits(items), items["activated"], items["flags"]
    held = np.where(activated == NEVER, waits, activated - items["queued"])
    held = np.where(items["held"], np.minimum(held, waits), np.where(activated == NEVER, -1, 0))
    return {
        **{name: values for name, values in items.items() if name in WORK_SPANS.fields},
        **labels.columns(items["site"]),
        "pool": named(items["pool"], pool_name),
        "high_priority": flags & WorkFlag.HIGH_PRIORITY.value > 0,
        "rescuer": flags & WorkFlag.RESCUER.value > 0,
        "origin": flags & WorkFlag.ORIGIN.value,
        "wait_ns": _or_null(waits),
        "held_ns": _or_null(held),
        "duration_ns": _or_null(item.runs(items)),
        "pid": items["tid"],  # a kernel thread is its own process
        "comm": named(items["comm"], printable),
        "queuer_comm": named(items["queuer_comm"], printable),
    }


def _or_null(ns: Array) -> Array:
    return np.where(ns < 0, np.uint64(NULL_U64), ns.astype(np.uint64))
