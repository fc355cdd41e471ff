"""Reads the per-CPU rings that the probes write (probes/ring.h)."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stallscope.collector.core import _native
from stallscope.collector.core.events import EVENT
from stallscope.collector.live import topology
from stallscope.schemas.rows import Array

DEFAULT_HOST_BYTES = 128 << 20
MIN_RING_BYTES = 1 << 12
_DEFAULT_RING_BYTES = 2 << 20
CPU_STATE_BYTES = 256
_DOORBELL_EVENTS = 1 << 14
_DRAIN_EVENTS_PER_RING = 1 << 9
_FEWEST_TAKEN = 64  # as in core/native/rings.h, which also has the cursor
_CURSOR = np.dtype([(name, "i8") for name in ("tail", "complete", "stuck_since", "start", "end", "lost")])
_SPARE_CPUS = 8


@dataclass(frozen=True)
class Layout:
    possible_cpus: int
    count: int  # CPUs from this number up have no ring, and their events count as lost
    shift: int  # a ring holds 2 ** shift records

    @classmethod
    def for_host(cls, host_bytes: int | None = None, directory: Path = topology.CPU_DIRECTORY) -> Layout:
        """Hypervisors list hundreds of possible CPUs, so only a few that may be plugged in get a ring."""
        possible = max(topology.cpus("possible", directory)) + 1
        count = min(possible, max(topology.cpus("present", directory)) + 1 + _SPARE_CPUS)
        each = host_bytes // count if host_bytes else min(_DEFAULT_RING_BYTES, DEFAULT_HOST_BYTES // count)
        return cls(possible, count, (max(each, MIN_RING_BYTES) // EVENT.itemsize).bit_length() - 1)

    def c_constants(self) -> dict[str, int]:
        return {
            "POSSIBLE_CPUS": self.possible_cpus,
            "RING_COUNT": self.count,
            "RING_SHIFT": self.shift,
            "CPU_STATE_BYTES": CPU_STATE_BYTES,
            "DOORBELL_EVERY": min(_DOORBELL_EVENTS, 1 << (self.shift - 2)),
        }


@dataclass(frozen=True)
class Gap:
    cpu: int
    start: int
    end: int
    events: int


@dataclass
class Drained:
    watermark: int  # every event older than this has now been returned, or is in a gap
    events: Array  # the next drain writes over them
    gaps: list[Gap]
    more: bool  # whether a ring had more than one drain takes


class Rings:
    """`records` has a row for each ring; `heads` counts the records that each CPU has ever reserved."""

    def __init__(self, records: Array, heads: Array, start: int, most: int | None = None) -> None:
        self._records, self._heads = records, heads
        most = most or max(_DOORBELL_EVENTS + _DOORBELL_EVENTS // 4, _DRAIN_EVENTS_PER_RING * len(records))
        self._events = np.empty(most + _FEWEST_TAKEN * len(records), EVENT)
        self._cursors = np.zeros(len(heads), _CURSOR)
        self._cursors["complete"] = start

    def drain(self, now: int) -> Drained:
        """`now` must be read before the call. A probe reserves its record and then reads the clock."""
        count, watermark, more, has_gaps = _native.drain(
            self._records, len(self._records), self._heads, self._cursors, self._events, now
        )
        return Drained(watermark, self._events[:count], self._gaps() if has_gaps else [], more)

    def _gaps(self) -> list[Gap]:
        """All have the same edges, since each edge costs a slice."""
        cpus = np.flatnonzero(self._cursors["lost"])
        cursors = self._cursors[cpus]
        start, end = int(cursors["start"].min()), int(cursors["end"].max())
        return [
            Gap(cpu, start, end, lost)
            for cpu, lost in zip(cpus.tolist(), cursors["lost"].tolist(), strict=True)
        ]
