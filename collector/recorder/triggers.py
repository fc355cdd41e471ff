"""Which stalls deserve a capture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from stallscope.collector.core.slices import Slice
from stallscope.collector.row_builder import Stall
from stallscope.schemas.rows import printable

CORE_CAUSES = ("wait", "blocked", "work")  # in the core's order


def thread_stalls(sliced: Slice) -> Iterator[Stall]:
    """The longest wait, and the longest block, of those newly known to be past their threshold."""
    if found := sliced.tables.get("stalls"):
        columns = (found[name].tolist() for name in ("cause", "start", "ns", "comm", "tid"))
        for cause, start, ns, comm, tid in zip(*columns, strict=True):
            if ns:
                yield Stall(CORE_CAUSES[cause], start, ns, printable(comm), tid)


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
