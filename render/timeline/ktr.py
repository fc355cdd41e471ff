r"""A timeline as FreeBSD's schedgraph.py reads it: `schedgraph.py FILE 1`. One host, newest line first.

    INDEX CPU TIME KTRGRAPH group:"thread", id:"PROCESS/COMM tid N", state:"running", attributes: prio:120

TIME is UTC nanoseconds, and INDEX falls to 0. Read from the end, the lines of one instant come as the kernel
does things: wake-ups, moves, who leaves a CPU, who takes it, counters.

State               Interval                        CPU
running             run                             where it runs
runq add            wait, other than the next       where it is queued; after a `runq rem` for a migration
yielding            wait after a preemption         where it is queued
blocked             blocked (D)                     where it left the CPU
sleep               sleep (S)                       the same
iwait               sleep of an idle kernel thread  the same
suspended           sleep (T, t or P)               the same
exit, proc exit     none: its last switch           the same; `proc exit` if its process ends with it
unknown             unknown, or no detail           its last CPU, or 0

Each CPU has an idle thread, `idle/idle: cpuN tid M` with M = IDLE_TIDS + N, which is `running`, `idle`
or `unknown`. With a thread filter it is left out, like the threads that were not chosen.

Attribute           Meaning
prio                the kernel's priority; left out if not recorded
pid                 the process; left out if not recorded
began               "fork" for a new thread; "none" if the state was found and not seen to begin, so that the
                    line is no switch or wake-up
linkedto            the waking thread, if it is in the file
waker               the waking interrupt's or thread's name, otherwise
task_state          the kernel's letter, for `suspended`
syscall, wmesg      the system call; and the wait reason, or else the system call again
cpu                 "unknown" for a wait whose CPU is not known

Points: `wokeup` on the waker, `statclock` on whoever a timer tick hit, `priority change` (prio, "new prio"),
and `lend prio` (prio, "new prio", linkedto the borrower) on the lender, before the borrower's change.
Counters, in group `load`: `CPU N load` and `global load`, always of all threads. Each is written again
at the timeline's end. They cannot say "not known", so they keep their value over a gap.

KTR has no escapes. A name's bytes outside printable ASCII, `"`, `\`, and `/` in PROCESS are written \xNN.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import BinaryIO

import numpy as np

from stallscope.analysis.timeline.result.frame import after, at
from stallscope.analysis.timeline.result.model import NO_PRIO, NONE, HostTimeline, Timeline
from stallscope.analysis.timeline.result.priorities import priority_changes
from stallscope.analysis.timeline.result.run_queues import queue_lengths
from stallscope.analysis.timeline.result.spans import Spans
from stallscope.analysis.timeline.result.switches import IDLE, UNKNOWN, handovers, process_exits
from stallscope.schemas.tables.sched import Cause, State

IDLE_TIDS = 1 << 22  # above every tid that Linux gives out
_TICKS = ("local_timer", "arch_timer")
_SLEEPS = {"I": "iwait", "T": "suspended", "t": "suspended", "P": "suspended"}
_FOUND, _WAKE, _MOVE, _LEAVE, _ENTER, _POINT, _COUNT = range(7)  # the order within one instant
Line = tuple[int, int, int, str]  # time, order, CPU and text


def write_ktr(timeline: Timeline, stream: BinaryIO) -> None:
    (host,) = timeline.hosts
    writer = _Lines(host, timeline)
    lines = [*writer.states(), *writer.idle_threads(), *writer.ticks(), *writer.priorities(), *writer.loads()]
    lines.sort(key=lambda line: line[:2])
    stream.writelines(
        f"{index} {lines[index][2]} {lines[index][0]} KTRGRAPH {lines[index][3]}\n".encode()
        for index in reversed(range(len(lines)))
    )


@cache
def _escaped(name: str, also: str = "") -> str:
    # A stored name spells a byte that is not UTF-8 as \xNN already.
    unsafe = rf'\\(?!x[89a-f][0-9a-f])|[^ -~]|["{also}]'
    return re.sub(unsafe, lambda found: "".join(f"\\x{byte:02x}" for byte in found[0].encode()), name)


def _text(subject: str, kind: str, value: str, attributes: list[str]) -> str:
    return f'group:"thread", id:"{subject}", {kind}:"{value}", attributes: ' + (
        ", ".join(attributes) or '"none"'
    )


def _idle(cpu: int) -> str:
    return f"idle/idle: cpu{cpu} tid {IDLE_TIDS + cpu}"


class _Lines:
    def __init__(self, host: HostTimeline, timeline: Timeline) -> None:
        self._host, self._timeline = host, timeline
        self._pids: list[int] = host.threads["pid"].tolist()
        # Empty for the threads that are left out, and last for NONE.
        self._ids = [
            f"{_escaped(process, '/')}/{_escaped(comm)} tid {tid}" if selected else ""
            for process, comm, tid, selected in host.threads.rows("process", "comm", "tid", "selected")
        ] + [""]
        self._handovers = handovers(host)

    def states(self) -> Iterator[Line]:
        intervals = self._host.intervals.take(slice(None))
        intervals["last_of_process"] = process_exits(self._host)
        followed = after(intervals["thread"], NONE) == intervals["thread"]
        intervals["followed"] = followed & (after(intervals["start"], NONE) == intervals["end"])
        last_cpu = 0
        for (
            thread, start, end, state, cpu, began, ended, prio, letter, syscall, reason,
            waker, waker_name, last_of_process, followed,
        ) in intervals.rows(
            "thread", "start", "end", "state", "cpu", "began", "ended", "prio", "task_state", "syscall",
            "reason", "waker", "waker_name", "last_of_process", "followed",
        ):  # fmt: skip
            if not (subject := self._ids[thread]):
                continue
            identity = [f"prio:{prio}"] * (prio != NO_PRIO) + [f"pid:{self._pids[thread]}"] * (
                self._pids[thread] > 0
            )
            attributes = list(identity)
            if began in (Cause.NONE, Cause.FORK):
                attributes.append(f'began:"{Cause(began).name.lower()}"')
            if began == Cause.MIGRATE:
                yield start, _MOVE, last_cpu, _text(subject, "state", "runq rem", identity)
            last_cpu = last_cpu if cpu == NONE else cpu
            if state == State.RUN:
                name, order = "running", _ENTER
            elif state == State.UNKNOWN:
                name, order = "unknown", _LEAVE
            elif state == State.WAIT:
                name = "yielding" if began == Cause.PREEMPT else "runq add"
                order = {Cause.PREEMPT: _LEAVE, Cause.MIGRATE: _MOVE}.get(began, _WAKE)
                attributes += ['cpu:"unknown"'] * (cpu == NONE)
                if self._ids[waker]:
                    yield (
                        start,
                        _WAKE,
                        last_cpu,
                        _text(self._ids[waker], "point", "wokeup", [f'linkedto:"{subject}"']),
                    )
                    attributes.append(f'linkedto:"{self._ids[waker]}"')
                elif waker_name:
                    attributes.append(f'waker:"{_escaped(waker_name)}"')
            else:
                name, order = "blocked" if state == State.BLOCKED else _SLEEPS.get(letter, "sleep"), _LEAVE
                attributes += [f'task_state:"{letter}"'] * (name == "suspended")
                attributes += [f'syscall:"{_escaped(syscall)}"'] * bool(syscall)
                attributes += [f'wmesg:"{_escaped(reason or syscall)}"'] * bool(reason or syscall.strip("?"))
            yield (
                start,
                _FOUND if began == Cause.NONE else order,
                last_cpu,
                _text(subject, "state", name, attributes),
            )
            if ended == Cause.EXIT:
                yield (
                    end,
                    _LEAVE,
                    last_cpu,
                    _text(subject, "state", "proc exit" if last_of_process else "exit", identity),
                )
            elif not followed and end < self._timeline.end:
                yield end, _FOUND, last_cpu, _text(subject, "state", "unknown", ['began:"none"'])

    def idle_threads(self) -> Iterator[Line]:
        if self._timeline.filtered:
            return
        states = dict.fromkeys(self._host.known, "")
        for time, cpu, holder, switched in self._handovers.rows("time", "cpu", "holder", "switched"):
            state = {IDLE: "running", UNKNOWN: "unknown"}.get(holder, "idle")
            if state != states[cpu] and time < self._timeline.end:
                order = _FOUND if not switched else _ENTER if holder < 0 else _LEAVE
                yield time, order, cpu, _text(_idle(cpu), "state", state, ['began:"none"'] * (not switched))
                states[cpu] = state

    def ticks(self) -> Iterator[Line]:
        interrupts, changes = self._host.interrupts, self._handovers
        ticks = interrupts.take(np.any([interrupts.equals("name", name) for name in _TICKS], axis=0))
        for cpu in self._host.known:
            times, here = ticks["start"][ticks["cpu"] == cpu], changes.take(changes["cpu"] == cpu)
            stays = Spans(here["time"], after(here["time"], self._timeline.end))
            idle = "" if self._timeline.filtered else _idle(cpu)
            for time, holder in zip(
                times.tolist(), at(here["holder"], stays.find(times), UNKNOWN).tolist(), strict=True
            ):
                if holder != UNKNOWN and (subject := idle if holder == IDLE else self._ids[holder]):
                    yield time, _POINT, cpu, _text(subject, "point", "statclock", [])

    def priorities(self) -> Iterator[Line]:
        changes = priority_changes(self._host)
        for thread, time, cpu, old, new, lender in changes.rows(
            "thread", "start", "cpu", "old_prio", "new_prio", "lender"
        ):
            if subject := self._ids[thread]:
                change = [f"prio:{old}"] * (old != NO_PRIO) + [f'"new prio":{new}']
                if self._ids[lender]:
                    link = f'linkedto:"{subject}"'
                    yield (
                        time,
                        _POINT,
                        max(cpu, 0),
                        _text(self._ids[lender], "point", "lend prio", [*change, link]),
                    )
                yield time, _POINT, max(cpu, 0), _text(subject, "point", "priority change", change)

    def loads(self) -> Iterator[Line]:
        lengths = queue_lengths(self._host, self._timeline.start, self._timeline.end)
        if not any(steps["length"].max() > 0 for steps in lengths.values()):
            return  # the viewer divides by its counters' greatest value
        for cpu, steps in lengths.items():
            name = "global load" if cpu is None else f"CPU {cpu} load"
            known = list(steps.take(steps["length"] != NONE).rows("time", "length"))
            for time, length in known + [(self._timeline.end, length) for _, length in known[-1:]]:
                yield (
                    time,
                    _COUNT,
                    cpu or 0,
                    f'group:"load", id:"{name}", counter:{length}, attributes: "none"',
                )
