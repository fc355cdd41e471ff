"""Who held each CPU. A stay counts only if the CPU's next event agrees with it."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import Flag, Kind
from stallscope.collector.core.slices import NOBODY, Axis, Segments
from stallscope.collector.core.threads import grown
from stallscope.schemas.rows import Array

_CONTRADICTS_ALL = -2


class CpuHolders:
    def __init__(self) -> None:
        self.holder = np.full(1, NOBODY, np.intp)
        self.unreported = 0

    def include(self, cpus: int) -> None:
        self.holder = grown(self.holder, cpus, NOBODY)

    def segments(
        self, axis: Axis, events: Array, kind: Array, time: Array, on_cpu: Array, subject: Array, other: Array
    ) -> Segments:
        cpus = len(self.holder)
        chosen = np.flatnonzero(kind <= Kind.RUNNING.value)
        cpu = np.concatenate([np.arange(cpus, dtype=np.uint16), on_cpu.take(chosen)])
        order = cpu.argsort(kind="stable")
        cpu = cpu.take(order)
        event = np.concatenate([np.full(cpus, -1), chosen]).take(order)
        carried = np.flatnonzero(event < 0)
        holder, leaving, when, switched = (
            column.take(event) if len(column) else np.zeros(cpus, column.dtype)
            for column in (other, subject, time, kind == Kind.SWITCH.value)
        )
        holder[carried], when[carried], switched[carried] = self.holder, axis.start, False

        sighting = ~switched & (event >= 0)
        if sighting.any():
            leaving[sighting] = _CONTRADICTS_ALL
            keep = _informative(holder, event, sighting, events["flags"][event] & Flag.IF_UNKNOWN > 0)
            cpu, event, holder, leaving, when, switched = (
                column.take(keep) for column in (cpu, event, holder, leaving, when, switched)
            )
            carried = np.flatnonzero(event < 0)
            # A trace that loses sight of a CPU casts no doubt on the stay before.
            blank = np.flatnonzero((leaving == _CONTRADICTS_ALL) & (holder == NOBODY))
            leaving[blank] = holder[blank - 1]

        entrant = holder.copy()
        leaving[carried] = holder[carried - 1]
        self._disown(holder, np.flatnonzero(leaving[1:] != holder[:-1]))
        edges = np.concatenate([axis.place(cpu, when), [cpus * (axis.end - axis.start)]])
        return Segments(edges, cpu, holder, entrant, event, switched, np.concatenate([carried, [len(cpu)]]))

    def check_ahead(self, segments: Segments, upcoming: Array, tids: Array) -> None:
        """Holds each CPU's open stay against the events that have already arrived from beyond the slice."""
        kind = np.ascontiguousarray(upcoming["kind"])
        if len(swaps := np.flatnonzero(kind == Kind.SWAP_TIDS.value)):  # from there on, tids mean others
            upcoming, kind = upcoming[: swaps[0]], kind[: swaps[0]]
        if not len(upcoming):
            return
        is_switch = kind == Kind.SWITCH.value
        sure = is_switch | ((kind == Kind.RUNNING.value) & (upcoming["flags"] == 0))
        cpus, first = np.unique(upcoming["cpu"][sure], return_index=True)
        rows = np.flatnonzero(sure).take(first)
        seen = np.where(is_switch[rows], upcoming["tid"][rows], upcoming["other"][rows])
        open_stays = segments.firsts[1:][cpus] - 1
        self._disown(segments.holder, open_stays[tids[segments.holder[open_stays]] != seen])

    def carry(self, segments: Segments) -> None:
        self.holder = segments.holder[segments.firsts[1:] - 1]

    def _disown(self, holder: Array, contradicted: Array) -> None:
        if len(contradicted):
            self.unreported += int(np.count_nonzero(holder[contradicted] != NOBODY))
            holder[contradicted] = NOBODY


def _informative(holder: Array, event: Array, sighting: Array, only_if_unknown: Array) -> Array:
    """Everything but the sightings that say nothing new."""
    follows_unknown = np.roll((event < 0) & (holder == NOBODY), 1)
    keep = np.flatnonzero(~(sighting & only_if_unknown & ~follows_unknown))
    news: Array = keep[~(sighting[keep] & (holder[keep] == np.roll(holder[keep], 1)))]
    return news
