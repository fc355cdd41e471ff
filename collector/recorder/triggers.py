"""Which stalls deserve a capture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from stallscope.collector.accounting.slices import Slice
from stallscope.collector.accounting.states import BLOCKED, WAIT
from stallscope.collector.accounting.threads import ThreadTable
from stallscope.collector.analysis import Stall
from stallscope.collector.events import NO_PRIO

_NICE_0 = 120


def thread_stalls(sliced: Slice, threads: ThreadTable, thresholds_ns: Mapping[str, int]) -> Iterator[Stall]:
    """The longest wait, and the longest block, of those that passed their threshold in this slice."""
    states = {
        cause: state for cause, state in (("wait", WAIT), ("blocked", BLOCKED)) if cause in thresholds_ns
    }
    if not states:
        return
    intervals = sliced.intervals
    age = intervals.end - intervals.origin
    long = np.flatnonzero(age >= min(thresholds_ns[cause] for cause in states))
    if not len(long):
        return
    for cause, state in states.items():
        found = long[(intervals.state[long] == state) & (age[long] >= thresholds_ns[cause])]
        found = found[intervals.start[found] - intervals.origin[found] < thresholds_ns[cause]]
        if state == WAIT:  # a niced thread has agreed to wait
            prio = intervals.records["prio"][intervals.source[found]]
            found = found[(prio <= _NICE_0) | (prio == NO_PRIO)]
        if len(found):
            worst = found[np.argmax(age[found])]
            slot = intervals.slot[worst]
            comm = threads.names[threads.name[slot]][0]
            yield Stall(cause, int(intervals.origin[worst]), int(age[worst]), comm, int(threads.tid[slot]))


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
