"""The thread_windows table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from stallscope.collector.core.events import Kind, TaskState
from stallscope.collector.core.slices import IDLE, Intervals, Slice, Window
from stallscope.collector.core.states import BLOCKED, DEAD, RUN, SLEEP, UNKNOWN, WAIT
from stallscope.collector.core.tally import Tally, run_starts
from stallscope.collector.core.threads import grown
from stallscope.collector.probes.columns import (
    InterruptStats,
    histogram,
    nested,
    syscall_column,
    window_columns,
)
from stallscope.collector.probes.sched.thieves import Thieves
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.histogram import BUCKETS, bucket_of
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.tables.sched import THREAD_WINDOWS, Cause, State

_STATES = len(State)
_IRQ, _SWITCHES, _PREEMPTIONS, _MIGRATIONS = range(_STATES, _STATES + 4)


class _Longest:
    """Each thread's longest stay in one state, counted from its start even if that was before the window."""

    def __init__(self) -> None:
        self._ns = np.zeros(0, np.int64)
        self._origin = np.zeros(0, np.int64)

    def add(self, capacity: int, slot: Array, origin: Array, ns: Array) -> None:
        self._ns, self._origin = grown(self._ns, capacity), grown(self._origin, capacity)
        longer = np.flatnonzero(ns > self._ns.take(slot))
        if not len(longer):
            return
        slot, origin, ns = slot.take(longer), origin.take(longer), ns.take(longer)
        np.maximum.at(self._ns, slot, ns)
        best = np.flatnonzero(ns == self._ns.take(slot))
        best = best.take(run_starts(slot.take(best)))
        self._origin[slot.take(best)] = origin.take(best)

    def take(self, name: str, slots: Array, window: Window) -> dict[str, Array]:
        ns = self._ns[slots]
        self._ns[:] = 0
        return {
            f"longest_{name}_ns": ns,
            f"longest_{name}_offset_ns": (self._origin[slots] - window.start) * (ns > 0),
        }


class ThreadSummary(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._totals = np.zeros((0, _MIGRATIONS + 1), np.int64)
        self._left_cpu = np.zeros(0, np.int64)  # when each thread last did; -1 if not known
        self._longest_wait, self._longest_block = _Longest(), _Longest()
        self._histograms = {name: Tally(np.add) for name in ("on_cpu", "off_cpu", "waits")}
        self._sleeps = Tally(np.add, np.add)
        self._irqs = InterruptStats()
        self._thieves = Thieves(context)

    def add(self, sliced: Slice) -> None:
        intervals, capacity = sliced.intervals, self._context.threads.capacity
        self._totals, self._left_cpu = grown(self._totals, capacity), grown(self._left_cpu, capacity, -1)
        length = intervals.end - intervals.start
        cell = intervals.slot * self._totals.shape[1]
        cell += intervals.state
        np.add.at(self._totals.reshape(-1), cell, length)
        self._count_events(sliced)
        # A stay goes into a histogram only if both of its ends were seen.
        kinds = np.concatenate([intervals.records["kind"][: len(intervals.slots)], sliced.kind])
        seen_start = ((kinds == Kind.SWITCH.value) | (kinds == Kind.WAKEUP.value)).take(intervals.source)
        self._add_runs(intervals, seen_start)
        self._add_waits(intervals, seen_start, capacity)
        self._add_sleeps(intervals, length, capacity)

        spans = sliced.spans
        holder = sliced.segments.holder.take(spans.segment)
        hit = np.flatnonzero((holder > IDLE) & spans.steals)
        self._irqs.add(spans, hit, holder[hit])
        np.add.at(self._totals[:, _IRQ], holder[hit], spans.own_ns[hit])
        for thefts in sliced.thefts:
            self._thieves.add(thefts)

    def _count_events(self, sliced: Slice) -> None:
        kind = sliced.kind
        switch = kind == Kind.SWITCH.value
        preempted = switch & (sliced.events["flags"].copy() == TaskState.R.value)
        for column, mask in (
            (_SWITCHES, switch),
            (_PREEMPTIONS, preempted),
            (_MIGRATIONS, kind == Kind.MIGRATE.value),
        ):
            np.add.at(self._totals[:, column], sliced.subject.take(np.flatnonzero(mask)), 1)

    def _add_runs(self, intervals: Intervals, seen_start: Array) -> None:
        chosen = np.flatnonzero(intervals.state <= RUN)  # unknown time too: it may hide a run
        slot, origin, end = (each.take(chosen) for each in (intervals.slot, intervals.origin, intervals.end))
        ran = intervals.state.take(chosen) == RUN
        left = ran & (intervals.ended.take(chosen) != Cause.NONE.value)
        self._count("on_cpu", left & seen_start.take(chosen), slot, end - origin)

        left_at, firsts = end, run_starts(slot)
        left_at[np.flatnonzero(~left)] = -1
        previous = np.concatenate([left_at[-1:], left_at[:-1]])
        previous[firsts] = self._left_cpu[slot[firsts]]
        lasts = np.concatenate([firsts[1:], firsts[:1]]) - 1
        self._left_cpu[slot[lasts]] = left_at[lasts]
        arrived = ran & (intervals.began.take(chosen) == Cause.SWITCH.value)
        self._count("off_cpu", arrived & (previous >= 0), slot, origin - previous)

    def _add_waits(self, intervals: Intervals, seen_start: Array, capacity: int) -> None:
        waits = intervals.waits
        origin = intervals.origin.take(waits.rows)
        ns = waits.end - origin
        self._longest_wait.add(capacity, waits.slot, origin, ns)
        whole = (intervals.ended == Cause.SWITCH.value) & seen_start
        self._count("waits", whole.take(waits.rows), waits.slot, ns)

    def _add_sleeps(self, intervals: Intervals, length: Array, capacity: int) -> None:
        chosen = np.flatnonzero(intervals.state >= BLOCKED)
        slot, length = intervals.slot.take(chosen), length.take(chosen)
        is_blocked = intervals.state.take(chosen) == BLOCKED
        syscall = intervals.records["arg"][intervals.source.take(chosen)]
        blocked_ns = length * is_blocked
        self._sleeps.add(slot << 16 | syscall, length - blocked_ns, blocked_ns)
        blocks = chosen[is_blocked]
        origin = intervals.origin.take(blocks)
        self._longest_block.add(capacity, slot[is_blocked], origin, intervals.end.take(blocks) - origin)

    def _count(self, name: str, mask: Array, slot: Array, ns: Array) -> None:
        keys = slot.astype(np.uint32)
        keys *= BUCKETS
        keys += bucket_of(ns)
        self._histograms[name].count(keys[mask])

    def close_window(self, window: Window) -> Iterable[Rows]:
        context = self._context
        slots = np.flatnonzero(context.states.active)
        totals = self._totals[slots]
        columns: dict[str, Any] = {
            **window_columns(window, len(slots)),
            **context.threads.columns(slots),
            "kernel_thread": context.threads.kernel[slots],
            "run_ns": totals[:, RUN] - totals[:, _IRQ],
            "irq_ns": totals[:, _IRQ] if context.is_active("irq") else None,
            "wait_ns": totals[:, WAIT],
            "blocked_ns": totals[:, BLOCKED],
            "sleep_ns": totals[:, SLEEP],
            "unknown_ns": totals[:, UNKNOWN],
            "switches": totals[:, _SWITCHES],
            "preemptions": totals[:, _PREEMPTIONS],
            "migrations": totals[:, _MIGRATIONS] if context.host.records_migrations else None,
            **self._longest_wait.take("wait", slots, window),
            **self._longest_block.take("block", slots, window),
            **self._thieves.take(slots),
            **self._irqs.take(slots, context.host),
            **self._take_sleeps(slots),
        }
        for name, tally in self._histograms.items():
            columns |= histogram(name, slots, tally)
        self._totals[:] = 0
        self._left_cpu[np.flatnonzero(context.states.state == DEAD)] = -1
        return [Rows(THREAD_WINDOWS, columns)]

    def _take_sleeps(self, slots: Array) -> dict[str, Any]:
        keys, sleep_ns, blocked_ns = self._sleeps.take()
        some = sleep_ns + blocked_ns > 0
        syscall = syscall_column(keys[some] & 0xFFFF, self._context.host.machine)
        parts = {"syscall": syscall, "sleep_ns": sleep_ns[some], "blocked_ns": blocked_ns[some]}
        return nested("sleeps", slots, keys[some] >> 16, parts)
