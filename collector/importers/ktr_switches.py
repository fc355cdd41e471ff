"""KTR gives each thread's states. This makes of them the switches and wake-ups of a Linux trace.

FreeBSD reports a switch in two halves, microseconds apart, and a wake-up's CPU only through the load counter
that follows. stallscope's own export puts both halves at one instant and the wake-up on its CPU, spells out
what is unknown, and leaves out states that lasted no time. It is known by its UTC times.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from stallscope.collector.core.events import NO_CPU, NO_PRIO, UNKNOWN_TID, TaskState
from stallscope.collector.importers import records
from stallscope.collector.importers.ktr import IDLE_THREAD, NOT_SEEN_TO_BEGIN, WHOLE_PROCESS
from stallscope.collector.importers.records import IrqContext
from stallscope.schemas.rows import Array

_HALVES_WITHIN_NS = 10**7
_ASLEEP, _RUNNING = -1, -2


@dataclass(slots=True)
class _Line:
    time: int
    cpu: int
    kind: int
    tid: int = 0
    name: int = 0
    prio: int = NO_PRIO
    flags: int = 0
    other: int = 0
    other_name: int = 0
    other_prio: int = NO_PRIO
    arg: int = 0
    ref: int = 0


_FIELDS = list(_Line.__dataclass_fields__)


class SwitchJoiner:
    def __init__(self, exported: bool) -> None:
        self._exported = exported
        self._max_delay = 0 if exported else _HALVES_WITHIN_NS
        self._done: deque[_Line] = deque()
        self._leaving: dict[int, _Line] = {}  # by CPU: a switch that lacks its second half
        self._waking: dict[int, _Line] = {}  # by CPU: a wake-up that lacks its load counter
        self._holder: dict[int, _Line] = {}  # by CPU: the line that put its thread there
        self._where: dict[int, int] = {}  # by tid: the CPU that it is queued on, _ASLEEP or _RUNNING
        self._after_leaving: dict[int, _Line] = {}  # by running tid: a line that may stand for its switch
        self._end = self._latest = 0  # the times of the last counter, and of the last other line
        self._borrowing: dict[int, int] = {}  # by tid: since when

    def joined(self, blocks: Iterable[Array]) -> Iterator[Array]:
        steps = {
            records.OFF_CPU: self._leave,
            records.ON_CPU: self._arrive,
            records.WAKEUP: self._wake,
            records.WAKEUP_NEW: self._wake,
            records.FORGET: self._forget,
            records.LOAD: self._count,
            records.SET_PRIO: self._change_priority,
        }
        for block in blocks:
            for line in starmap(_Line, zip(*(block[name].tolist() for name in _FIELDS), strict=True)):
                if line.ref & IDLE_THREAD:
                    line.tid = line.name = 0
                if line.kind != records.LOAD:
                    self._latest = line.time
                steps[line.kind](line)
            yield self._take(int(block["time"][-1]) - self._max_delay)
        if self._exported and self._end > self._latest:  # its counters are repeated just past its end
            self._done.append(_Line(self._end - 1, 0, records.SKIPPED))
        yield self._take(2**63)

    def _take(self, before: int) -> Array:
        """The lines that nothing can change any more."""
        lines = []
        while self._done and self._done[0].time < before:
            lines.append(self._done.popleft())
        block = np.zeros(len(lines), records.RECORD)
        for name in _FIELDS:
            block[name] = [getattr(line, name) for line in lines]
        caused = (block["kind"] != records.SWITCH) & (block["kind"] != records.SEEN)
        block["current"], block["context"] = block["other"] * caused, IrqContext.TASK
        return block

    def _unfinished(self, waiting: dict[int, _Line], line: _Line) -> _Line | None:
        first = waiting.pop(line.cpu, None)
        return first if first and line.time - first.time <= self._max_delay else None

    def _leave(self, line: _Line) -> None:
        if line.ref & NOT_SEEN_TO_BEGIN:
            if line.tid:
                self._find(line)
            return
        if self._exported and not line.tid:
            return  # whoever arrives implies it
        if first := self._unfinished(self._leaving, line):
            if first.tid == line.tid:
                # A process's exit is announced while it still runs, and may yet sleep.
                if first.flags == TaskState.X and first.ref & WHOLE_PROCESS:
                    first.kind, first.tid, first.name = records.SKIPPED, 0, 0
                elif first.flags == TaskState.X:
                    self._leaving[line.cpu] = first
                    return
            elif not self._exported:  # a new thread's arrival is not reported
                self._complete(first, line)
        line.kind, line.other = records.SWITCH, UNKNOWN_TID
        self._leaving[line.cpu] = line
        self._done.append(line)
        self._holder.pop(line.cpu, None)
        self._where[line.tid] = line.cpu if line.flags == TaskState.R else _ASLEEP
        self._after_leaving.pop(line.tid, None)
        if line.flags == TaskState.X:
            del self._where[line.tid]
            self._borrowing.pop(line.tid, None)

    def _find(self, line: _Line) -> None:
        self._done.append(_Line(line.time, line.cpu, records.FORGET, line.tid))
        line.kind = records.FOUND
        self._done.append(line)
        self._where[line.tid] = line.cpu if line.flags == TaskState.R else _ASLEEP

    def _arrive(self, line: _Line) -> None:
        if line.ref & NOT_SEEN_TO_BEGIN:
            switch = _Line(line.time, line.cpu, records.SEEN)
            self._done.append(switch)
        elif not (first := self._unfinished(self._leaving, line)):
            switch = self._implied_switch(line)
        else:
            switch = first
        if (
            self._exported
            and switch.kind == records.SWITCH
            and self._where.get(line.tid) == _ASLEEP
            and line.tid
        ):
            wakeup = _Line(line.time, line.cpu, records.WAKEUP, line.tid, line.name, line.prio, arg=line.cpu)
            place = next(n for n, done in enumerate(reversed(self._done)) if done is switch)
            self._done.insert(len(self._done) - place - 1, wakeup)
        self._complete(switch, line)

    def _implied_switch(self, arrival: _Line) -> _Line:
        """From the idle thread, or from one whose sleep lasted no time or is not known."""
        time, cpu, holder = arrival.time, arrival.cpu, self._holder.get(arrival.cpu)
        after = self._after_leaving.pop(holder.tid, None) if holder else None
        if not (holder and after and after.time == time):
            self._done.append(switch := _Line(time, cpu, records.SWITCH))
            return switch
        switch = _Line(time, cpu, records.SWITCH, holder.tid, holder.name, holder.prio, TaskState.S)
        self._done += [switch, after]
        if after.kind != records.FORGET:
            self._where[holder.tid] = after.arg
        return switch

    def _complete(self, switch: _Line, arrival: _Line) -> None:
        switch.other, switch.other_name, switch.other_prio = arrival.tid, arrival.name, arrival.prio
        self._holder[switch.cpu], self._where[arrival.tid] = arrival, _RUNNING

    def _wake(self, line: _Line) -> None:
        if not line.tid:
            return
        if line.ref & NOT_SEEN_TO_BEGIN:
            self._find(line)
            return
        where = self._where.get(line.tid, _ASLEEP)
        line.arg = line.cpu if self._exported and line.arg != NO_CPU else NO_CPU
        if where == _RUNNING and self._exported:
            self._after_leaving[line.tid] = line
            return
        if where >= 0:
            line.kind = records.MIGRATE
        if where != _RUNNING:
            self._where[line.tid] = line.arg
        if not self._exported:
            self._waking[line.cpu] = line
        self._done.append(line)

    def _count(self, line: _Line) -> None:
        self._end = line.time
        if wakeup := self._unfinished(self._waking, line):
            wakeup.arg = line.arg

    def _forget(self, line: _Line) -> None:
        if not line.tid:
            line.tid = UNKNOWN_TID
            self._arrive(line)
            return
        holder = self._holder.get(line.cpu)
        if holder and holder.tid == line.tid and not line.ref & NOT_SEEN_TO_BEGIN:
            self._leave(
                _Line(line.time, line.cpu, records.OFF_CPU, line.tid, line.name, line.prio, TaskState.S)
            )
        if self._where.pop(line.tid, None) == _RUNNING:
            self._after_leaving[line.tid] = line
        self._done.append(line)

    def _change_priority(self, line: _Line) -> None:
        """FreeBSD changes priorities all the time. Only loans and their ends are inheritance."""
        if line.flags:
            self._borrowing[line.tid] = line.time
            self._done.append(line)
        elif self._borrowing.get(line.tid, line.time) < line.time:
            del self._borrowing[line.tid]
            self._done.append(line)
