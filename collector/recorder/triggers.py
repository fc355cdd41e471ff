"""Which stalls deserve a capture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from stallscope.collector.core.events import NO_PRIO
from stallscope.collector.core.slices import Slice
from stallscope.collector.core.states import BLOCKED, WAIT
from stallscope.collector.core.threads import ThreadTable, grown
from stallscope.collector.row_builder import Stall
from stallscope.schemas.tables.sched import Cause

_NICE_0 = 120


class ThreadStalls:
    """Finds each long wait and block once: when it has ended, or the kernel has confirmed that it goes on."""

    def __init__(self, threads: ThreadTable, thresholds_ns: Mapping[str, int]) -> None:
        self._threads = threads
        self._causes = [
            (cause, state, thresholds_ns[cause])
            for cause, state in (("wait", WAIT), ("blocked", BLOCKED))
            if cause in thresholds_ns
        ]
        self._found_from = np.zeros(0, np.int64)  # by slot, the start of the last one found

    def new_in(self, sliced: Slice) -> Iterator[Stall]:
        """The longest wait, and the longest block, of those newly known to be past their threshold."""
        if not self._causes:
            return
        intervals, threads = sliced.intervals, self._threads
        long = np.flatnonzero(intervals.end - intervals.origin >= min(ns for _, _, ns in self._causes))
        if not len(long):
            return
        slot, origin, end, ended = (
            column[long] for column in (intervals.slot, intervals.origin, intervals.end, intervals.ended)
        )
        if sliced.confirmed is not None:
            goes_on = (ended == Cause.NONE.value) | (ended == Cause.MIGRATE.value)
            end = np.where(goes_on, np.minimum(end, sliced.confirmed[slot]), end)
        self._found_from = grown(self._found_from, threads.capacity, -1)
        age = (end - origin) * (origin > self._found_from[slot])
        for cause, state, threshold in self._causes:
            found = np.flatnonzero((intervals.state[long] == state) & (age >= threshold))
            np.maximum.at(self._found_from, slot[found], origin[found])
            if state == WAIT:  # a niced thread has agreed to wait
                prio = intervals.records["prio"][intervals.source[long[found]]]
                found = found[(prio <= _NICE_0) | (prio == NO_PRIO)]
            if len(found):
                worst = found[np.argmax(age[found])]
                comm = threads.names[threads.name[slot[worst]]][0]
                yield Stall(cause, int(origin[worst]), int(age[worst]), comm, int(threads.tid[slot[worst]]))


class Triggers:
    """Lets through one incident of each cause in each interval, and counts the others."""

    def __init__(self, thresholds_ns: Mapping[str, int], interval_ns: int) -> None:
        self.thresholds_ns, self._interval_ns = thresholds_ns, interval_ns
        self.suppressed: Counter[str] = Counter()
        self._reported: Counter[str] = Counter()
        self._newest_start: dict[str, int] = {}
        self._quiet_until: dict[str, int] = {}

    def fires(self, stall: Stall, now: int) -> bool:
        threshold = self.thresholds_ns.get(stall.cause)
        if threshold is None or stall.ns < threshold:
            return False
        # Stalls that began together are one incident, and so is one that is reported again as it goes on.
        if stall.cause in self._newest_start and stall.start < self._newest_start[stall.cause] + threshold:
            return False
        self._newest_start[stall.cause] = stall.start
        return self.allows(stall.cause, now)

    def allows(self, cause: str, now: int) -> bool:
        if now < self._quiet_until.get(cause, now):
            self.suppressed[cause] += 1
            return False
        self._quiet_until[cause] = now + self._interval_ns
        return True

    def take_suppressed(self, cause: str) -> int:
        """Since the last call."""
        count = self.suppressed[cause] - self._reported[cause]
        self._reported[cause] += count
        return count
