"""Reads the per-CPU rings that the probes write (probes/ring.h)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from stallscope.collector.core.events import EVENT, join
from stallscope.collector.live import topology
from stallscope.schemas.rows import Array

DEFAULT_HOST_BYTES = 128 << 20
MIN_RING_BYTES = 1 << 12
_DEFAULT_RING_BYTES = 2 << 20
CPU_STATE_BYTES = 256
_DOORBELL_EVENTS = 1 << 14
_DRAIN_EVENTS_PER_RING = 1 << 11
_KEPT_AFTER_OVERFLOW = 32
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
    events: list[Array] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    more: bool = False  # whether a ring had more than one drain takes


class Rings:
    """`records` has a row for each ring; `heads` counts the records that each CPU has ever reserved."""

    def __init__(self, records: Array, heads: Array, start: int, most: int | None = None) -> None:
        self._records, self._heads = records, heads
        self._most = most or max(
            _DOORBELL_EVENTS + _DOORBELL_EVENTS // 4, _DRAIN_EVENTS_PER_RING * len(records)
        )
        self._size: int = records.shape[1]
        self._tails = np.zeros(len(heads), np.int64)
        self._complete = np.full(len(heads), start)  # each CPU's events are known up to here

    def drain(self, now: int) -> Drained:
        """`now` must be read before the call. A probe reserves its record and then reads the clock."""
        drained = Drained(now)
        heads = self._heads.copy()
        waiting = heads - self._tails
        firsts = self._tails
        if waiting[: len(self._records)].max() > self._size:
            # The reader is too slow, so every ring that is far behind starts afresh. One gap for them all
            # costs much less than each overflowing in its turn.
            firsts = np.where(waiting > self._size // 2, heads - _KEPT_AFTER_OVERFLOW, firsts)
        # A backlog is taken in even steps, so that the CPUs' times stay close and memory stays small.
        share = min(1.0, self._most / max(1, int((heads - firsts).sum())))
        self._complete[waiting == 0] = now
        for cpu in np.flatnonzero(waiting).tolist():
            if cpu < len(self._records):
                self._drain_ring(cpu, int(firsts[cpu]), int(heads[cpu]), share, now, drained)
            else:
                drained.gaps.append(Gap(cpu, int(self._complete[cpu]), now, int(waiting[cpu])))
                self._tails[cpu], self._complete[cpu] = heads[cpu], now
        if len(drained.gaps) > 1:
            start, end = min(gap.start for gap in drained.gaps), max(gap.end for gap in drained.gaps)
            drained.gaps = [replace(gap, start=start, end=end) for gap in drained.gaps]
        drained.watermark = int(self._complete.min())
        drained.more = share < 1
        return drained

    def half_full(self) -> bool:
        return int((self._heads - self._tails).max()) > self._size // 2

    def _drain_ring(self, cpu: int, first: int, head: int, share: float, now: int, drained: Drained) -> None:
        tail = int(self._tails[cpu])
        wanted = head - first if share == 1 else min(head - first, max(64, int((head - first) * share)))
        events = self._copy(cpu, first, wanted)
        overwritten = int(self._heads[cpu]) - self._size - first
        if overwritten > 0:
            events, first = events[overwritten:], first + min(overwritten, len(events))
        if not len(events):
            return  # the next drain starts afresh from the same tail
        if first > tail:
            drained.gaps.append(Gap(cpu, int(self._complete[cpu]), int(events["time"][0]), first - tail))
        events["cpu"] = cpu
        drained.events.append(events)
        self._tails[cpu] = first + len(events)
        # A record interrupted between reserving and reading the clock is newer than those that follow it.
        newest = now if first + len(events) == head else int(events["time"][-16:].min())
        self._complete[cpu] = max(int(self._complete[cpu]), newest)

    def _copy(self, cpu: int, first: int, count: int) -> Array:
        """Up to the first record that is still being written. Stamps are checked before the copy."""
        parts: list[Array] = []
        while count:
            lap, at = divmod(first, self._size)
            part = self._records[cpu, at : at + count]
            unfinished = np.flatnonzero(part["cpu"] != (lap + 1) & 0xFFFF)
            if len(unfinished):
                return join([*parts, part[: unfinished[0]]])
            parts.append(part)
            first, count = first + len(part), count - len(part)
        return join(parts)
