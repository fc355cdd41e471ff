"""The collector: loads the probes, and runs the loop from rings to batches."""

from __future__ import annotations

import os
import secrets
import select
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stallscope.collector.allocator import keep_freed_memory
from stallscope.collector.delivery.sink import Sink
from stallscope.collector.live.host import Clock, LiveHost
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.ring_feed import RingFeed
from stallscope.collector.live.rings import Layout
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.privileged.keeper import NICE
from stallscope.collector.probes import Session, all_probes, chosen_probes
from stallscope.collector.recorder.recorder import Recorder
from stallscope.collector.recorder.requests import Requests
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.collector.stop import Stop
from stallscope.common.errors import StallscopeError
from stallscope.schemas.tables.health import ProbeState

_TICK_NS = 10**9
# A window closes this long after its edge, so that what follows can vouch for who ran at the edge.
_CLOSE_AFTER_NS = 50 * 10**6
_KEEPER_POLL_MS = 100


def start_keeper(settings: Settings) -> KeeperClient:
    """One that can load the chosen probes. Closing it detaches them."""
    return KeeperClient([probe.spec(settings) for probe in chosen_probes(settings.probes)])


class Collector:
    """Observation starts when the constructor returns, and `run` should follow promptly.

    It has a flight recorder if `recording` gives its settings and its requests.
    """

    def __init__(
        self,
        settings: Settings,
        keeper: KeeperClient,
        sink: Sink,
        recording: tuple[RecorderSettings, Requests] | None = None,
    ) -> None:
        keep_freed_memory(largest_array=1 << 20, in_all=6 << 20)
        self._keeper, self._clock = keeper, Clock()
        self.context, self._builders = _start_probes(settings, keeper)
        self._feed = None
        if self.context.is_active("sched"):
            self._feed = RingFeed(keeper, Layout.for_host(settings.ring_bytes), self.context, self._clock)
        self._misses: dict[str, int] = keeper.call("probes.misses")
        self.run_id = secrets.randbits(63) + 1
        self._started = self._clock.now() + 1
        shipper = Shipper(settings, self.run_id, sink)
        self.recorder = recording and Recorder(
            settings, *recording, shipper, self.context, self._builders, self._rings_half_full
        )
        self.pipeline = Pipeline(
            settings,
            self.context,
            self._builders,
            shipper,
            self._started,
            self._clock.offset,
            self._feed.live_from if self._feed else None,
            self.recorder.on_detail if self.recorder else None,
        )

    def close(self) -> None:
        if self._feed:
            self._feed.close()

    def _rings_half_full(self) -> bool:
        return self._feed is not None and self._feed.rings.half_full()

    def run(self, stop: Stop, duration_ns: int | None = None) -> None:
        """Until asked to stop or the time is up. The last window is shipped either way."""
        accountant, clock, recorder = self.pipeline.accountant, self._clock, self.recorder
        deadline = self._started + duration_ns if duration_ns else 2**63
        census = self._feed.census if self._feed else None
        doorbell = [self._feed.doorbell] if self._feed else []
        for_work = _poller(stop.fileno(), *doorbell, *([recorder.fileno()] if recorder else []))
        for_keeper = _poller(self._keeper.fileno(), *doorbell)
        next_tick = 0
        with high_priority():
            while not stop.requested and (now := clock.now()) < deadline:
                # A pass that gets an answer asks nothing, or a slow keeper would hold time back for ever.
                asked = census is not None and census.is_open
                watermark, more = self._drain()
                early = now < accountant.window.end + _CLOSE_AFTER_NS and not more
                up_to = min(watermark, accountant.window.end - 1 if early else deadline - 1)
                if not asked and now >= next_tick:
                    self._poll_probes()
                    next_tick = now + _TICK_NS
                    if census:
                        census.take_if_needed()
                will_cut = accountant.is_due(up_to) or (
                    recorder and recorder.cuts_due(accountant.position, watermark)
                )
                if census and will_cut and not asked:
                    census.check()
                if census and census.awaits_keeper:
                    # All that follows may call the keeper, and would wait for it.
                    for_keeper.poll(0 if more else _KEEPER_POLL_MS)
                    continue
                if census and census.is_open and not more:  # it waits for an event that is being written
                    for_keeper.poll(1)
                    continue
                if up_to >= accountant.window.end:
                    self._count_misses()
                accountant.advance(up_to)
                due = deadline
                if recorder:
                    due = recorder.step(accountant, clock.now(), min(watermark, deadline))
                next_tick = min(next_tick, accountant.window.end + _CLOSE_AFTER_NS)
                if not more:
                    for_work.poll(max(1, (min(next_tick, deadline, due) - clock.now()) // 10**6 + 1))
            self._finish(min(clock.now(), deadline))
            if recorder:
                recorder.finish(accountant.position)

    def _finish(self, end: int) -> None:
        accountant = self.pipeline.accountant
        # An earlier question may still be open, and only one that is put after the end speaks for it.
        for _ in range(2 if self._feed and self._feed.census.is_open else 1):
            if self._feed:
                self._feed.census.check_now()
            while (watermark := self._drain()[0]) < end or (self._feed and self._feed.census.is_open):
                accountant.advance(min(watermark, end - 1))
        self._poll_probes()
        self._count_misses()
        accountant.finish(end)

    def _drain(self) -> tuple[int, bool]:
        return self._feed.drain(self.pipeline.accountant) if self._feed else (self._clock.now(), False)

    def _poll_probes(self) -> None:
        if self._feed:
            self._feed.count_map_full()
        for builder in self._builders:
            builder.poll()

    def _count_misses(self) -> None:
        """Only as a window closes: every second, this would be a third of an idle collector's work."""
        before, self._misses = self._misses, self._keeper.call("probes.misses")
        for probe, misses in self._misses.items():
            earlier = before.get(probe, 0)
            self.context.losses[probe, "recursion"] += misses - earlier if misses >= earlier else misses


def _start_probes(settings: Settings, keeper: KeeperClient) -> tuple[Context, list[RowBuilder]]:
    probes = chosen_probes(settings.probes)
    states = {probe.name: (ProbeState.OFF, "not in --probes") for probe in all_probes()}
    if together := [probe for probe in probes if not probe.separate]:
        loaded = keeper.load([probe.name for probe in together])
        states.update({probe.name: probe.state(settings, loaded) for probe in together})
    context = Context(LiveHost(keeper), states)
    started = [probe for probe in probes if probe.separate or context.is_active(probe.name)]
    builders = [builder for probe in started for builder in probe.start(Session(settings, context, keeper))]
    if together and not context.active_probes():
        raise StallscopeError(*loaded["refused"][together[0].name])
    return context, builders


def _poller(*descriptors: int) -> select.poll:
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return poller


@contextmanager
def high_priority(inherited: bool = False) -> Iterator[None]:
    """A host is most worth tracing when it is overloaded, and the rings must be drained even then."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    with suppress(OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            if not inherited:
                os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, 0, min(before, NICE))
    try:
        yield
    finally:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, before)
