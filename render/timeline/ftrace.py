"""A host's timeline as the ftrace events from which Perfetto builds its scheduler tracks.

Perfetto draws whoever got a CPU until its next switch. So where the holder is not known, a made-up thread
called `<unknown>` takes the CPU.
"""

import re
from collections.abc import Iterator
from heapq import merge
from typing import Any

import numpy as np

from stallscope.analysis.timeline.result.frame import at
from stallscope.analysis.timeline.result.model import NO_PRIO, NONE, HostTimeline
from stallscope.analysis.timeline.result.switches import IDLE, UNKNOWN, handovers
from stallscope.schemas.tables.sched import Cause, IrqKind, WakerKind

UNKNOWN_TIDS = 1 << 22  # plus the CPU; above every tid that Linux gives out
_CLONE_THREAD = 0x10000
_CONTEXT_FLAGS = {WakerKind.IRQ: 0x08, WakerKind.SOFTIRQ: 0x10}
# Perfetto reads a state by the kernel's release, and as before Linux 4.14 if it is told none.
_OLD_STATES = {"R": 0, "S": 1, "D": 2, "T": 4, "t": 8, "X": 16, "P": 512, "I": 1026}
_STATES = _OLD_STATES | {"P": 64, "I": 128}
_EXIT, _WAKE, _SWITCH, _ENTER = range(4)  # the order within one instant
Event = tuple[int, int, dict[str, Any]]  # time, order, and an FtraceEvent's other fields


def has_new_states(kernel: str) -> bool:
    release = re.match(r"(\d+)\.(\d+)\.\d", kernel)
    return release is not None and (int(release[1]), int(release[2])) >= (4, 14)


class FtraceEvents:
    def __init__(self, host: HostTimeline, end: int) -> None:
        intervals = host.intervals
        self._interrupts = host.interrupts
        self._threads = list(host.threads.rows("tid", "comm", "pid"))
        self._states = _STATES if has_new_states(host.kernel) else _OLD_STATES
        changes = handovers(host)
        changes["prev_prio"] = at(intervals["prio"], changes["ran"], NO_PRIO)
        changes["next_prio"] = at(intervals["prio"], changes["runs"], NO_PRIO)
        self._changes = changes.take(changes["time"] < end)
        woken = intervals.only("start", "cpu", "thread", "prio", "began", "waker", "waker_kind")
        self._woken = woken.take(np.isin(woken["began"], (Cause.WAKEUP, Cause.FORK))).sorted_by("start")
        # A wake-up is filed under its target CPU. One whose target is not known goes with the first.
        known = np.isin(self._woken["cpu"], list(host.known))
        self._woken["filed"] = np.where(known, self._woken["cpu"], min(host.known, default=0))

    def on(self, cpu: int) -> Iterator[Event]:
        streams = (self._switches(cpu), self._wakeups(cpu), self._entries(cpu), self._exits(cpu))
        return merge(*streams, key=lambda event: event[:2])

    def _switches(self, cpu: int) -> Iterator[Event]:
        others = {IDLE: (0, f"swapper/{cpu}", 0), UNKNOWN: (UNKNOWN_TIDS + cpu, "<unknown>", 0)}

        def switch(prev: int, state: str, prev_prio: int, following: int, next_prio: int) -> dict[str, Any]:
            left, entered = (others[who] if who < 0 else self._threads[who] for who in (prev, following))
            fields = {
                "prev_pid": left[0],
                "prev_comm": left[1],
                "prev_prio": _prio(prev_prio),
                # It has no letter for "not known", and R would pass for a stall.
                "prev_state": self._states[state or ("R" if prev == IDLE else "S")],
                "next_pid": entered[0],
                "next_comm": entered[1],
                "next_prio": _prio(next_prio),
            }
            return {"pid": left[0], "sched_switch": fields}

        changes = self._changes.take(self._changes["cpu"] == cpu)
        if len(changes) and not changes["switched"][0] and changes["holder"][0] == IDLE:
            changes = changes.take(slice(1, None))  # Perfetto draws nothing before the first switch anyway
        for time, prev, state, prev_prio, following, next_prio, holder in changes.rows(
            "time", "prev", "prev_state", "prev_prio", "next", "next_prio", "holder"
        ):
            yield time, _SWITCH, switch(prev, state, prev_prio, following, next_prio)
            if holder != following:
                yield time, _SWITCH, switch(following, "", next_prio, holder, NO_PRIO)

    def _wakeups(self, cpu: int) -> Iterator[Event]:
        woken = self._woken.take(self._woken["filed"] == cpu)
        for time, target, thread, prio, began, waker, kind in woken.rows(
            "start", "cpu", "thread", "prio", "began", "waker", "waker_kind"
        ):
            tid, comm, pid = self._threads[thread]
            context = {
                "pid": 0 if waker == NONE else self._threads[waker][0],
                "common_flags": _CONTEXT_FLAGS.get(kind, 0),
            }
            if began == Cause.FORK:
                flags = _CLONE_THREAD * (pid not in (0, tid))
                yield (
                    time,
                    _WAKE,
                    context | {"task_newtask": {"pid": tid, "comm": comm, "clone_flags": flags}},
                )
            waking = {
                "pid": tid,
                "comm": comm,
                "prio": _prio(prio),
                "target_cpu": None if target == NONE else target,
            }
            yield time, _WAKE, context | {"sched_waking": waking}

    def _entries(self, cpu: int) -> Iterator[Event]:
        here = self._interrupts.take(self._interrupts["cpu"] == cpu)
        for time, kind, number, name in here.rows("start", "kind", "irq", "name"):
            if kind == IrqKind.SOFTIRQ:
                yield time, _ENTER, {"pid": 0, "softirq_entry": {"vec": max(number, 0)}}
            else:
                yield time, _ENTER, {"pid": 0, "irq_handler_entry": {"irq": number, "name": name}}

    def _exits(self, cpu: int) -> Iterator[Event]:
        here = self._interrupts.take(self._interrupts["cpu"] == cpu).sorted_by("end")
        for time, kind, number, handled in here.rows("end", "kind", "irq", "handled"):
            if kind == IrqKind.SOFTIRQ:
                yield time, _EXIT, {"pid": 0, "softirq_exit": {"vec": max(number, 0)}}
            else:
                yield time, _EXIT, {"pid": 0, "irq_handler_exit": {"irq": number, "ret": handled}}


def _prio(prio: int) -> int | None:
    return None if prio == NO_PRIO else prio
