"""Moves events from the rings and from the census into the accountant."""

from __future__ import annotations

import mmap
import os

import numpy as np

from stallscope.collector.core.accountant import Accountant
from stallscope.collector.core.events import EVENT
from stallscope.collector.live.census import Census
from stallscope.collector.live.host import Clock
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.rings import CPU_STATE_BYTES, Layout, Rings
from stallscope.collector.row_builder import Context
from stallscope.collector.worker import Bell

# A probe may read the clock before other CPUs see that it has reserved a record. This is ample for that.
_STORES_SHOW_NS = 200_000


class RingFeed:
    """Maps the kernel's rings, their counters, and the doorbell that is readable when a ring is filling."""

    def __init__(
        self, keeper: KeeperClient, layout: Layout, context: Context, clock: Clock, bell: Bell
    ) -> None:
        self._clock, self.live_from = clock, clock.now()
        records = np.frombuffer(keeper.map("rings", (layout.count * EVENT.itemsize) << layout.shift), EVENT)
        states = np.frombuffer(keeper.map("cpus", layout.possible_cpus * CPU_STATE_BYTES), np.int64)
        self._counters = states.reshape(layout.possible_cpus, -1)
        self.rings = Rings(records.reshape(layout.count, -1), self._counters[:, 0], self.live_from)
        context.core.limit(cpus=layout.possible_cpus)
        self.doorbell: int = keeper.call("probes.share", "doorbell")
        self._consumed = mmap.mmap(self.doorbell, mmap.PAGESIZE)
        self._produced = mmap.mmap(self.doorbell, mmap.PAGESIZE, prot=mmap.PROT_READ, offset=mmap.PAGESIZE)
        self.census = Census(keeper, context, clock, bell)

    def drain(self, accountant: Accountant) -> tuple[int, bool]:
        """Returns the watermark, and whether the rings hold more."""
        self._consumed[:8] = self._produced[:8]  # answers the doorbell
        drained = self.rings.drain(self._clock.now() - _STORES_SHOW_NS)
        accountant.feed(drained.events)
        for gap in drained.gaps:
            accountant.lose(gap.cpu, gap.start, gap.end)
            accountant.losses["sched", "ring_full"] += gap.events
            self.census.lost = True
        return self.census.feed(accountant, drained.watermark), drained.more

    def map_full(self) -> int:
        return int(self._counters[:, 1].sum())

    def close(self) -> None:
        self.census.close()
        self._consumed.close()
        self._produced.close()
        os.close(self.doorbell)
