"""The user stacks that go with kernel stacks: at each switch with --stacks user, and else of long blocks."""

from __future__ import annotations

from collections import Counter

import numpy as np

from stallscope.collector.core.events import join
from stallscope.collector.core.groups import among
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.live.user_stacks import JOINED_ID_MARK, UserStacks
from stallscope.collector.privileged.inspection.records import Kind
from stallscope.collector.stalls.history import STATE_BITS, STAY
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import State
from stallscope.schemas.tables.stacks import StackState
from stallscope.schemas.user_frames import UserStack

_MOST_JOINED, _MOST_DISTINCT, _AT_ONCE = 1 << 16, 4096, 64
_MOST_LONG_BLOCKS = 32  # in a window
_NEARLY_ALL = 0.9


class JoinedStacks:
    """By the ids that stand for both. `kernel_ids` is the probe's record of their kernel stacks."""

    def __init__(self, line: UserStacks, kernel_ids: Array) -> None:
        self._line, self._kernel_ids = line, kernel_ids
        self._joined: dict[int, tuple[int | None, UserStack]] = {}  # the least recently used first
        self._distinct: dict[UserStack, UserStack] = {}

    def read(self) -> None:
        copies = self._line.copies(at_switches=True)
        for first in range(0, len(copies), _AT_ONCE):
            part = copies[first : first + _AT_ONCE]
            unwound = self._line.unwind(part["serial"].tolist(), at_switches=True)
            for number, found in zip(part["number"].tolist(), unwound, strict=True):
                stack = self._distinct.setdefault(found.stack, found.stack) if found else UserStack()
                self._joined.pop(number, None)
                self._joined[number] = self._kernel_id(number), stack
        if len(copies):
            self._line.forget_at_switches(copies["serial"].tolist())
        if len(self._distinct) > _MOST_DISTINCT:
            self._distinct.clear()
        if len(self._joined) > _MOST_JOINED:
            self._joined = dict(list(self._joined.items())[_MOST_JOINED // 4 :])

    def _kernel_id(self, number: int) -> int | None:
        kept_number, kernel_id = self._kernel_ids[number % len(self._kernel_ids)].tolist()
        return int(kernel_id) if kept_number == number else None

    def split(self, ids: list[int]) -> list[tuple[int | None, UserStack]]:
        """Each id's kernel stack, unless that has been written over, and its user stack."""
        joined = [each for each in ids if JOINED_ID_MARK <= each < 2 * JOINED_ID_MARK]
        if any(each not in self._joined for each in joined):
            self.read()
        for each in joined:
            self._joined[each] = self._joined.pop(each, (self._kernel_id(each), UserStack()))
        return [self._joined.get(each, (each, UserStack())) for each in ids]


def of_long_blocks(
    line: UserStacks, window: ClosedWindow, rows: dict[str, Array], shortest_ns: int
) -> dict[int, UserStack]:
    """By row, where blocks that were as long as a stall, in one user stack, were nearly all of its time."""
    wanted = np.flatnonzero((rows["longest_ns"] >= shortest_ns) & (rows["state"] == StackState.BLOCKED.value))
    wanted = wanted[~window.threads.kernel[rows["slot"][wanted]].astype(bool)]
    if not len(wanted) or "open_sleeps" not in window.tables:
        return {}
    copies = line.copies()
    copies = copies[copies["kind"] == Kind.HELD_UP.value]
    wanted = wanted[among(window.threads.tid[rows["slot"][wanted]], copies["tid"])]
    blocks = join([window.tables[name]["record"].view(STAY) for name in ("ended_sleeps", "open_sleeps")])
    blocks = blocks[
        (blocks["bits"] & STATE_BITS == State.BLOCKED.value)
        & (blocks["end"] - blocks["start"] >= shortest_ns // 2)
    ]
    found = {}
    for row in wanted[np.argsort(-rows["blocked_ns"][wanted].astype(np.int64))][:_MOST_LONG_BLOCKS].tolist():
        slot, syscall = rows["slot"][row], rows["syscall"][row]
        tid = window.threads.tid[slot]
        seen, times = copies[copies["tid"] == tid], Counter[UserStack]()
        for start, end in blocks[(blocks["tid"] == tid) & (blocks["syscall"] == syscall)][
            ["start", "end"]
        ].tolist():
            for unwound in line.unwind(
                seen["serial"][(seen["time"] >= start) & (seen["time"] <= end)][-1:].tolist()
            ):
                times[unwound.stack if unwound else UserStack()] += end - max(start, window.start)
        # Which block had which kernel stack is not known, so this must hold of all its rows in that call.
        whole_ns = rows["blocked_ns"][(rows["slot"] == slot) & (rows["syscall"] == syscall)].sum()
        for stack, ns in times.most_common(1):
            if stack and whole_ns - ns <= (1 - _NEARLY_ALL) * rows["blocked_ns"][row]:
                found[row] = stack
    return found
