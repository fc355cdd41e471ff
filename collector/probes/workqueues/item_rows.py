"""Items as rows: every one in work_spans, and each window's slowest in work_stalls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stallscope.collector.core.events import join, take
from stallscope.collector.core.slices import Window
from stallscope.collector.probes.columns import named, window_columns
from stallscope.collector.probes.workqueues import items as item
from stallscope.collector.probes.workqueues.events import WorkFlag
from stallscope.collector.probes.workqueues.items import NEVER
from stallscope.schemas.columns import NULL_U64
from stallscope.schemas.pools import pool_name
from stallscope.schemas.rows import Array, Rows, printable
from stallscope.schemas.tables.workqueues import SLOW_NS, SLOWEST_KEPT, WORK_SPANS, WORK_STALLS

Names = Sequence[tuple[str, str]]
_COPIED = (
    *("item", "outcome", "on_cpu_ns", "blocked_ns", "preempted_ns", "thread", "tid", "cpu", "queuer_tid"),
    *item.COUNTS,
)


def span_rows(items: Array, names: Names, clock_offset: int) -> Rows:
    return Rows(WORK_SPANS, {"time": item.left_queue(items) + clock_offset, **_columns(items, names)})


class SlowItems:
    def __init__(self) -> None:
        self._ended = item.blank(0)
        self._slow = 0

    def add(self, ended: Array) -> None:
        if len(slow := np.flatnonzero(_is_slow(ended))):
            self._slow += len(slow)
            both = join([self._ended, take(ended, slow)])
            # One that was reported unfinished needs its last row, or it would seem to wait for ever.
            self._ended = take(both, np.flatnonzero(_slowest(both) | both["reported"]))

    def close_window(self, window: Window, unfinished: Array, names: Names) -> Rows:
        slow = np.flatnonzero(_is_slow(unfinished))
        items = join([take(unfinished, slow), self._ended])
        kept = _slowest(items)
        kept[len(slow) :] |= self._ended["reported"]
        unfinished["reported"][slow] |= kept[: len(slow)]
        items = take(items, np.flatnonzero(kept))
        columns = {
            **window_columns(window, len(items)),
            "offset_ns": item.left_queue(items) - window.start,
            "slow_items": self._slow + len(slow),
        }
        self._ended, self._slow = item.blank(0), 0
        return Rows(WORK_STALLS, {**columns, **_columns(items, names)})


def _is_slow(items: Array) -> Array:
    slow: Array = np.maximum(item.waits(items), item.runs(items)) >= SLOW_NS
    return slow


def _slowest(items: Array) -> Array:
    """Waits and runs are ranked apart, so that many waiters cannot hide the run that holds them up."""
    kept = np.zeros(len(items), bool)
    for lengths in (item.waits(items), item.runs(items)):
        longest = np.argsort(-lengths, kind="stable")[:SLOWEST_KEPT]
        kept[longest[lengths[longest] >= SLOW_NS]] = True
    return kept


def _columns(items: Array, names: Names) -> dict[str, Any]:
    waits, activated, flags = item.waits(items), items["activated"], items["flags"]
    held = np.where(activated == NEVER, waits, activated - items["queued"])
    held = np.where(items["held"], np.minimum(held, waits), np.where(activated == NEVER, -1, 0))
    return {
        **{name: np.ascontiguousarray(items[name]) for name in _COPIED},
        **item.label_columns(names, items["label"]),
        "pool": named(items["pool"], pool_name),
        "high_priority": flags & WorkFlag.HIGH_PRIORITY.value > 0,
        "rescuer": flags & WorkFlag.RESCUER.value > 0,
        "origin": flags & WorkFlag.ORIGIN.value,
        "wait_ns": _or_null(waits),
        "held_ns": _or_null(held),
        "duration_ns": _or_null(item.runs(items)),
        "pid": np.ascontiguousarray(items["tid"]),  # a kernel thread is its own process
        "comm": named(items["comm"], printable),
        "queuer_comm": named(items["queuer_comm"], printable),
    }


def _or_null(ns: Array) -> Array:
    return np.where(ns < 0, np.uint64(NULL_U64), ns.astype(np.uint64))
