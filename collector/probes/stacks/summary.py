"""The stack_windows and stack_intervals tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stallscope.collector.core.slices import Slice, Window
from stallscope.collector.core.states import BLOCKED, DEAD, SLEEP, UNKNOWN, WAIT
from stallscope.collector.core.tally import Tally
from stallscope.collector.probes.columns import overlaid, syscall_column, window_columns
from stallscope.collector.probes.stacks.catalog import NOT_STORED, OVER_RATE, Catalog, Stack, Symbols
from stallscope.collector.probes.stacks.off_cpu import (
    CODE_SHIFT,
    KEY_BITS,
    NO_KEY,
    STATE_SHIFT,
    OffCpuIntervals,
    OffCpuSpans,
)
from stallscope.collector.probes.stacks.reasons import PREEMPTED
from stallscope.collector.row_builder import Context, Detail, RowBuilder
from stallscope.schemas.rows import Array, Rows, Text
from stallscope.schemas.tables.stacks import STACK_INTERVALS, STACK_WINDOWS, StackState

_LOSSES = {OVER_RATE: "stack_rate", NOT_STORED: "stack_store"}


class StackSummary(RowBuilder):
    def __init__(self, context: Context, symbols: Symbols) -> None:
        self._context = context
        self._catalog = Catalog(symbols)
        self._off_cpu = OffCpuSpans(context.threads, self._catalog, symbols)
        self._totals = Tally(np.add, np.add, np.add, np.add, np.maximum)
        self._parts: OffCpuIntervals | None = None

    def poll(self) -> None:
        self._catalog.read_ahead()
        self._off_cpu.read_long_blocked(self._context.states.state)

    def add(self, sliced: Slice) -> None:
        parts = self._parts = self._off_cpu.follow(sliced)
        if parts is None:
            return
        length = parts.end - parts.start
        self._totals.add(
            parts.slot.astype(np.int64) << KEY_BITS | parts.key,
            parts.first.astype(np.int64),
            *(length * (parts.state == state) for state in (BLOCKED, SLEEP, WAIT)),
            (parts.end - parts.left_at) * (parts.state != UNKNOWN),
        )
        codes = parts.key[parts.first] >> CODE_SHIFT
        for code, loss in _LOSSES.items():
            self._context.losses["stacks", loss] += int(np.count_nonzero(codes == code))

    def close_window(self, window: Window) -> Iterable[Rows]:
        self._add_sleepers(window)
        tables = [self._window_rows(window)] if self._totals.size else []
        self._off_cpu.close_window(np.flatnonzero(self._context.states.state == DEAD))
        return tables

    def _window_rows(self, window: Window) -> Rows:
        tallied, count, blocked_ns, sleep_ns, wait_ns, longest_ns = self._totals.take()
        key = tallied & ((1 << KEY_BITS) - 1)
        stacks, which = self._stacks_at(key)
        columns = {
            **window_columns(window, len(key)),
            **self._context.threads.columns(tallied >> KEY_BITS),
            **_stack_columns(key, stacks, which, self._context.host.machine),
            "variant": np.array([stack.variant for stack in stacks], np.uint64)[which],
            "count": count,
            "blocked_ns": blocked_ns,
            "sleep_ns": sleep_ns,
            "wait_ns": wait_ns,
            "longest_ns": longest_ns,
        }
        return Rows(STACK_WINDOWS, columns).take(np.flatnonzero(count + blocked_ns + sleep_ns + wait_ns))

    def _add_sleepers(self, window: Window) -> None:
        """The accounting passes over a thread that sleeps through a window."""
        states, off_cpu = self._context.states, self._off_cpu
        slots = np.flatnonzero(off_cpu.key != NO_KEY)
        slots = slots[(states.state[slots] == SLEEP) & ~states.active[slots]]
        nothing = np.zeros(len(slots), np.int64)
        self._totals.add(
            slots << KEY_BITS | off_cpu.key[slots],
            *(nothing, nothing, nothing + window.length, nothing, window.end - off_cpu.left_at[slots]),
        )

    def detail(self, sliced: Slice) -> Iterable[Detail]:
        parts, machine = self._parts, self._context.host.machine
        if parts is None:
            return ()
        rows = np.flatnonzero((parts.end > parts.start) & (parts.state != UNKNOWN))
        start, key = parts.start[rows], parts.key[rows].astype(np.uint32)
        preempted = _states(key) == StackState.PREEMPTED.value
        columns = {
            "time": start + sliced.window.clock_offset,
            "duration_ns": parts.end[rows] - start,
            "earlier_ns": start - parts.left_at[rows],
            "woken": (parts.state[rows] == WAIT) & ~preempted,
            "ended": parts.last[rows],
        }
        slots, who = _distinct(parts.slot[rows])
        threads = self._context.threads.columns(slots)
        stacks, which = self._stacks_at(key)

        def build() -> Rows:
            names = {name: values[who] for name, values in threads.items()}
            return Rows(STACK_INTERVALS, columns | names | _stack_columns(key, stacks, which, machine))

        # The stacks themselves are shared with the catalog and with other slices.
        held = [*columns.values(), key, who, which]
        return [Detail(sum(array.nbytes for array in held) + 32 * len(slots) + 8 * len(stacks), build)]

    def _stacks_at(self, key: Array) -> tuple[list[Stack], Array]:
        codes, which = _distinct(key >> CODE_SHIFT)
        return [self._catalog.stacks[code] for code in codes.tolist()], which


def _distinct(numbers: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, for small numbers, with no sort."""
    present = np.bincount(numbers) > 0
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[numbers]


def _states(key: Array) -> Array:
    states: Array = (key & ((1 << CODE_SHIFT) - 1)) >> STATE_SHIFT
    return states


def _stack_columns(key: Array, stacks: Sequence[Stack], which: Array, machine: str) -> dict[str, Any]:
    state, ids = _states(key), np.array([stack.id for stack in stacks], np.uint64)[which]
    # The frames of a preempted thread say what it was doing, not what it waited for.
    preempted = np.flatnonzero((state == StackState.PREEMPTED.value) & (ids != 0))
    reason = Text.of(stack.reason for stack in stacks)[which]
    return {
        "state": state,
        "syscall": syscall_column(key & ((1 << STATE_SHIFT) - 1), machine),
        "stack": ids,
        "reason": overlaid(reason, preempted, Text(np.zeros(len(preempted), np.uint32), [PREEMPTED])),
        "frames": Text.of(stack.frames for stack in stacks)[which],
        "sites": Text.of(stack.sites for stack in stacks)[which],
    }
