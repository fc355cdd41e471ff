"""The stack_windows and stack_intervals tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stallscope.collector.core.groups import Groups
from stallscope.collector.core.slices import ClosedWindow, Columns, Slice
from stallscope.collector.probes.columns import overlaid, syscall_column, timed, window_columns
from stallscope.collector.probes.stacks.catalog import MISSING, NOT_STORED, OVER_RATE, Catalog, Stack, Symbols
from stallscope.collector.probes.stacks.readings import BlockReader
from stallscope.collector.probes.stacks.reasons import PREEMPTED
from stallscope.collector.probes.stacks.user_frames import JoinedStacks
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.rows import Array, Rows, Text
from stallscope.schemas.tables.stacks import STACK_INTERVALS, STACK_WINDOWS, StackState
from stallscope.schemas.user_frames import UserStack

_LOSSES = {MISSING[OVER_RATE]: "stack_rate", MISSING[NOT_STORED]: "stack_store"}
_SUMS = ("count", "blocked_ns", "sleep_ns", "wait_ns")


class StackSummary(RowBuilder):
    def __init__(
        self,
        context: Context,
        symbols: Symbols,
        joined: JoinedStacks | None = None,
        of_long_blocks: Callable[[ClosedWindow, Columns], dict[int, UserStack]] = lambda window, rows: {},
    ) -> None:
        self._context, self._of_long_blocks = context, of_long_blocks
        self._catalog = Catalog(symbols, joined)
        self._blocks = BlockReader(context.core, self._catalog, symbols)
        context.core.follow_stacks()

    def poll(self) -> None:
        self._catalog.read_ahead()
        self._blocks.read()

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        sums = window.tables["stacks"]
        stacks, which = self._catalog.look_up(sums["stack"])
        self._catalog.trim(sums["stack"])
        for code, stack in enumerate(stacks):
            if stack in _LOSSES:
                self._context.losses["stacks", _LOSSES[stack]] += int(sums["count"][which == code].sum())
        # One stack can have had several ids.
        groups = Groups(sums["slot"], which, sums["state"], sums["syscall"])
        first, totals = groups.first, {name: groups.reduce(np.add, sums[name]) for name in _SUMS}
        which, longest_ns = which[first], groups.reduce(np.maximum, sums["longest_ns"])
        rows = {name: sums[name][first] for name in ("slot", "state", "syscall")}
        for row, user in self._of_long_blocks(window, rows | totals | {"longest_ns": longest_ns}).items():
            if not stacks[which[row]].user:
                # Its variant stays, since another row of the thread may have this user stack already.
                stacks.append(replace(stacks[which[row]], user=user))
                which[row] = len(stacks) - 1
        columns = {
            **window_columns(window, len(first)),
            **window.threads.columns(rows["slot"]),
            **self._stack_columns(rows["state"], rows["syscall"], stacks, which),
            **totals,
            "variant": np.array([stack.variant for stack in stacks], np.uint64)[which],
            "longest_ns": longest_ns,
        }
        return [Rows(STACK_WINDOWS, columns).take(np.flatnonzero(sum(totals.values())))]

    def detail(self, sliced: Slice) -> Iterable[Rows]:
        if "stack_intervals" not in sliced.tables:
            return ()
        columns = timed(sliced, "stack_intervals")
        by_thread = np.argsort(columns["slot"], kind="stable")
        columns = {name: values.take(by_thread) for name, values in columns.items()}
        columns |= sliced.threads.columns(columns.pop("slot"))
        columns |= self._stack_columns(
            columns["state"], columns["syscall"], *self._catalog.look_up(columns["stack"])
        )
        return [Rows(STACK_INTERVALS, columns)]

    def _stack_columns(
        self, state: Array, syscall: Array, stacks: Sequence[Stack], which: Array
    ) -> dict[str, Any]:
        ids = np.array([stack.id for stack in stacks], np.uint64)[which]
        # The frames of a preempted thread say what it was doing, not what it waited for.
        preempted = np.flatnonzero((state == StackState.PREEMPTED.value) & (ids != 0))
        reason = Text.of(stack.reason for stack in stacks)[which]
        return {
            "state": state,
            "syscall": syscall_column(syscall, self._context.host.machine),
            "stack": ids,
            "reason": overlaid(reason, preempted, Text(np.zeros(len(preempted), np.uint32), [PREEMPTED])),
            "frames": Text.of(stack.frames for stack in stacks)[which],
            "sites": Text.of(stack.sites for stack in stacks)[which],
            "user_frames": Text.of(stack.user.user_frames for stack in stacks)[which],
            "user_locations": Text.of(stack.user.user_locations for stack in stacks)[which],
        }
