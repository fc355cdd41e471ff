"""How a flight recorder and its triggers are set up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from stallscope.common.errors import UsageError

# Each is well past what a busy but healthy host shows.
DEFAULT_THRESHOLDS_NS = {"wait": 10**9, "blocked": 5 * 10**9, "work": 10 * 10**9, "rds": 3 * 10**9}
SHORTEST_THRESHOLD_NS = 10**6
LONGEST_NS = 86400 * 10**9
SMALLEST_BYTES, LARGEST_BYTES = 2 << 20, 16 << 30
_DEFAULT_BYTES, _BYTES_FOR_EACH_CPU, _LARGEST_DEFAULT_BYTES = 12 << 20, 1 << 18, 44 << 20


@dataclass(frozen=True)
class RecorderSettings:
    limit_bytes: int | None = None  # see `bytes_for`
    cpu_percent: int = 4  # it compresses only while the collector uses less of one core than this
    thresholds_ns: Mapping[str, int] = field(default_factory=DEFAULT_THRESHOLDS_NS.copy)  # by cause
    interval_ns: int = 600 * 10**9  # the least time between two captures of one cause

    def __post_init__(self) -> None:
        if self.limit_bytes is not None and not SMALLEST_BYTES <= self.limit_bytes <= LARGEST_BYTES:
            raise UsageError("--recorder-bytes is out of range", "Give a size from 2MB to 16GB")
        if not 0 <= self.cpu_percent <= 100:
            raise UsageError("--recorder-cpu is out of range", "Give a number from 0 to 100")
        if not all(SHORTEST_THRESHOLD_NS <= ns <= LONGEST_NS for ns in self.thresholds_ns.values()):
            raise UsageError("A threshold in --triggers is out of range", "Give lengths from 1ms to 1d")
        if not 10**9 <= self.interval_ns <= LONGEST_NS:
            raise UsageError("--trigger-interval is out of range", "Give a length from 1s to 1d")

    def bytes_for(self, cpus: int) -> int:
        return self.limit_bytes or min(_DEFAULT_BYTES + _BYTES_FOR_EACH_CPU * cpus, _LARGEST_DEFAULT_BYTES)
