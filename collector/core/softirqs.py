"""Follows softirqs across context switches. On PREEMPT_RT one can be preempted or block, and then resume."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.events import EVENT, LAYER_SHIFT, Kind, Layer, TaskState, join, take
from stallscope.collector.core.slices import IDLE, NOBODY, Segments
from stallscope.schemas.rows import Array

_NUMBERS = 1 << 14  # far more than are ever under way at once


@dataclass
class _Softirq:
    cpu: int
    source: int
    number: int  # 0 until it is first switched out


class SuspendedSoftirqs:
    """Splits such a softirq into parts, one for each stay on the CPU. Only the last part is `handled`.

    The entries of its parts have the same number in `other`.
    """

    def __init__(self) -> None:
        self._suspended: dict[int, _Softirq] = {}  # by the slot of the thread that runs it
        self._own_ns: dict[int, int] = {}  # by number: the time of its parts that have ended
        self._last_number = 0

    def forget(self, cpu: int) -> None:
        self._suspended = {slot: softirq for slot, softirq in self._suspended.items() if softirq.cpu != cpu}

    def may_resume(self, segments: Segments) -> bool:
        return bool(self._suspended) and bool(np.isin(segments.holder, [NOBODY, *self._suspended]).any())

    def split(self, carried: Array, events: Array, chosen: Array, segments: Segments) -> Array:
        """The carried entries and the `chosen` entries and exits, with those of the parts among them."""
        marks = join([carried, take(events, chosen)])
        places = np.concatenate([np.full(len(carried), -1), chosen])
        soft = np.flatnonzero(marks["ref"] >> LAYER_SHIFT == Layer.SOFTIRQ.value)
        changes = np.flatnonzero(segments.event >= 0)
        steps = [(place, True, row) for place, row in zip(places[soft].tolist(), soft.tolist(), strict=True)]
        steps += zip(segments.event[changes].tolist(), itertools.repeat(False), changes.tolist())
        holders = dict(enumerate(segments.holder[segments.firsts[:-1]].tolist()))
        running: dict[int, tuple[_Softirq, Array]] = {}  # by CPU, with its part's entry
        added: list[tuple[int, Array]] = []

        def add(place: int, kind: int, softirq: _Softirq) -> Array:
            event = np.zeros(1, EVENT)
            event["time"], event["cpu"], event["kind"] = events["time"][place], softirq.cpu, kind
            event["ref"], event["other"] = softirq.source, softirq.number
            added.append((place, event))
            return event

        fields = marks[["cpu", "kind", "ref", "other"]].tolist()
        cpus, entrants = segments.cpu.tolist(), segments.holder.tolist()
        for place, is_mark, row in sorted(steps):
            if is_mark:
                cpu, kind, source, number = fields[row]
                running.pop(cpu, None)
                if kind == Kind.IRQ_ENTER:
                    running[cpu] = _Softirq(cpu, source, number), marks[row : row + 1]
                continue
            cpu, entrant = cpus[row], entrants[row]
            left, holders[cpu] = holders[cpu], entrant
            softirq, entry = running.pop(cpu, (None, marks))
            if softirq and left > IDLE and segments.switched[row] and events["flags"][place] != TaskState.X:
                entry["other"] = softirq.number = softirq.number or self._next_number()
                add(place, Kind.IRQ_EXIT, softirq)
                self._suspended[left] = softirq
            if entrant == NOBODY:  # it may resume and end unseen
                self.forget(cpu)
            elif (softirq := self._suspended.pop(entrant, None)) and softirq.cpu == cpu:  # none migrates
                running[cpu] = softirq, add(place, Kind.IRQ_ENTER, softirq)
        order = np.argsort([*places.tolist(), *(place for place, _ in added)], kind="stable")
        return take(join([marks, *(event for _, event in added)]), order)

    def earlier_parts_ns(self, numbers: Array, own_ns: Array, ended: Array) -> Array:
        """For each span of a slice, in order of time on its CPU. `own_ns` is from the span's own entry."""
        found = np.zeros(len(numbers), np.int64)
        for span in np.flatnonzero(numbers).tolist():
            found[span] = self._own_ns.get(number := int(numbers[span]), 0)
            self._own_ns[number] = int(found[span] + own_ns[span] * ended[span])
        return found

    def _next_number(self) -> int:
        self._last_number = self._last_number % _NUMBERS + 1
        self._own_ns.pop(self._last_number, None)
        return self._last_number
