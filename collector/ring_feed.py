"""Moves events from the rings into the accountant, and takes the census when states are not known."""

from __future__ import annotations

import numpy as np

from stallscope.collector.accounting.accountant import Accountant
from stallscope.collector.accounting.states import UNKNOWN
from stallscope.collector.analysis import Context
from stallscope.collector.events import EVENT, Flag, Kind
from stallscope.collector.kernel import Kernel
from stallscope.collector.live_host import Clock
from stallscope.collector.probes.sched import sees_every_thread
from stallscope.collector.rings import Layout, MappedRings
from stallscope.schemas.rows import Array

_CENSUS_AFTER_LOSS_NS = 10**9
# A thread whose exit went unreported would otherwise stay unknown for ever.
_CENSUS_AFTER_DOUBT_NS = 60 * 10**9


class RingFeed:
    def __init__(self, kernel: Kernel, layout: Layout, context: Context, clock: Clock) -> None:
        self._kernel, self._context, self._clock = kernel, context, clock
        self.live_from = clock.now()
        self.mapped = MappedRings(kernel, layout, self.live_from)
        self._lost = False
        self._map_full = 0
        self._first_census: Array | None = self._census()

    def drain(self, accountant: Accountant) -> tuple[int, bool]:
        """Returns the watermark, and whether the rings hold more."""
        if self._first_census is not None:
            accountant.feed(self._first_census)
            self._first_census = None
        self.mapped.answer_doorbell()
        drained = self.mapped.rings.drain(self._clock.now())
        for events in drained.events:
            accountant.feed(events)
        for gap in drained.gaps:
            accountant.lose(gap.cpu, gap.start, gap.end)
            self._context.losses["sched", "ring_full"] += gap.events
            self._lost = True
        return drained.watermark, drained.more

    def tend(self, accountant: Accountant) -> None:
        full = self.mapped.map_full_count()
        self._context.losses["sched", "map_full"] += full - self._map_full
        self._map_full = full
        start = self._clock.now()
        doubt = (
            start - self._census_end > _CENSUS_AFTER_DOUBT_NS
            and (self._context.states.state == UNKNOWN).any()
        )
        if doubt or (self._lost and start - self._census_end > _CENSUS_AFTER_LOSS_NS):
            self._lost = False
            accountant.feed(self._census())
            if sees_every_thread():
                accountant.census_taken(start, self._census_end)

    def _census(self) -> Array:
        found = self._kernel.call("probes.iterate", "sched", "task")
        self._census_end = self._clock.now()
        cpus = self._context.host.online_cpus() if sees_every_thread() else []
        # A CPU on which the census met no thread, and that has had no event, is idle.
        idle = np.zeros(len(cpus), EVENT)
        idle["time"], idle["cpu"], idle["kind"], idle["flags"] = (
            self._census_end,
            cpus,
            Kind.RUNNING,
            Flag.IF_UNKNOWN,
        )
        return np.frombuffer(found + idle.tobytes(), EVENT)
