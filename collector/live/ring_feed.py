"""Moves events from the rings and from the census into the accountant."""

from __future__ import annotations

from stallscope.collector.core.accountant import Accountant
from stallscope.collector.live.census import Census
from stallscope.collector.live.host import Clock
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.rings import Layout, MappedRings
from stallscope.collector.row_builder import Context


class RingFeed:
    def __init__(self, keeper: KeeperClient, layout: Layout, context: Context, clock: Clock) -> None:
        self._context, self._clock = context, clock
        self.live_from = clock.now()
        self.mapped = MappedRings(keeper, layout, self.live_from)
        self._map_full = 0
        self.census = Census(keeper, context, clock)

    def drain(self, accountant: Accountant) -> tuple[int, bool]:
        """Returns the watermark, and whether the rings hold more."""
        self.census.receive()
        self.mapped.answer_doorbell()
        drained = self.mapped.rings.drain(self._clock.now())
        for events in drained.events:
            accountant.feed(events)
        for gap in drained.gaps:
            accountant.lose(gap.cpu, gap.start, gap.end)
            self._context.losses["sched", "ring_full"] += gap.events
            self.census.lost = True
        return self.census.feed(accountant, drained.watermark), drained.more

    def count_map_full(self) -> None:
        full = self.mapped.map_full_count()
        self._context.losses["sched", "map_full"] += full - self._map_full
        self._map_full = full
