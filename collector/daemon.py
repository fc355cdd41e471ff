"""The collector: loads the probes, and runs the loop from rings to batches."""

from __future__ import annotations

import os
import secrets
import select
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from stallscope.collector.allocator import keep_freed_memory
from stallscope.collector.analysis import Context
from stallscope.collector.kernel import Kernel
from stallscope.collector.live_host import Clock, LiveHost
from stallscope.collector.pipeline import Pipeline
from stallscope.collector.privileged.keeper import NICE
from stallscope.collector.probes import Session, all_probes, chosen_probes
from stallscope.collector.recorder.recorder import Recorder
from stallscope.collector.ring_feed import RingFeed
from stallscope.collector.rings import Layout
from stallscope.collector.settings import Settings
from stallscope.collector.sinks import Sink
from stallscope.collector.stop import Stop
from stallscope.schemas.errors import StallscopeError
from stallscope.schemas.tables.health import ProbeState

_TICK_NS = 10**9
# A window closes this long after its edge, so that what follows can vouch for who ran at the edge.
_CLOSE_AFTER_NS = 50 * 10**6


class Collector:
    """Observation starts when the constructor returns, and `run` should follow promptly."""

    def __init__(self, settings: Settings, sink: Sink) -> None:
        with ExitStack() as stack:
            probes = chosen_probes(settings.probes)
            keep_freed_memory(largest_array=1 << 20, in_all=6 << 20)
            self._clock = Clock()
            self.kernel = stack.enter_context(closing(Kernel([probe.spec(settings) for probe in probes])))
            states = {probe.name: (ProbeState.OFF, "not in --probes") for probe in all_probes()}
            values: dict[str, int] = {}
            if together := [probe for probe in probes if not probe.separate]:
                loaded = self.kernel.load([probe.name for probe in together])
                states.update({probe.name: probe.state(settings, loaded) for probe in together})
                values = loaded["values"]
            self.context = context = Context(LiveHost(self.kernel), states)
            session = Session(settings, context, self.kernel, values)
            started = [probe for probe in probes if probe.separate or context.is_active(probe.name)]
            self.analyses = [analysis for probe in started for analysis in probe.start(session)]
            if together and not self.active_probes():
                raise StallscopeError(*loaded["refused"][together[0].name])

            self._feed, live_from = None, None
            if context.is_active("sched"):
                self._feed = RingFeed(self.kernel, Layout.for_host(settings.ring_bytes), context, self._clock)
                stack.callback(self._feed.mapped.close)
                live_from = self._feed.live_from
            self._misses: dict[str, int] = self.kernel.call("probes.misses")
            self.run_id = secrets.randbits(63) + 1
            self.started = self._clock.now() + 1
            self.pipeline = Pipeline(
                settings,
                self.run_id,
                context,
                self.analyses,
                sink,
                self.started,
                self._clock.offset,
                live_from,
            )
            self.close = stack.pop_all().close

    def active_probes(self) -> list[str]:
        return [name for name in self.context.probes if self.context.is_active(name)]

    def is_pressed(self) -> bool:
        """Whether anything but draining the rings would risk their overflowing."""
        return self._feed is not None and self._feed.mapped.rings.half_full()

    def run(self, stop: Stop, duration_ns: int | None = None, recorder: Recorder | None = None) -> None:
        """Until asked to stop or the time is up. The last window is shipped either way."""
        accountant, clock = self.pipeline.accountant, self._clock
        deadline = self.started + duration_ns if duration_ns else 2**63
        poller = select.poll()
        for source in (stop.fileno(), *([self._feed.mapped.doorbell] if self._feed else [])):
            poller.register(source, select.POLLIN)
        if recorder:
            poller.register(recorder, select.POLLIN)
        next_tick = 0
        with ahead_of_the_crowd():
            while not stop.requested and (now := clock.now()) < deadline:
                watermark, more = self._drain()
                closing_at = accountant.window.end + _CLOSE_AFTER_NS
                if now >= min(next_tick, closing_at):
                    self._tend()
                    next_tick = now + _TICK_NS
                early = now < closing_at and not more
                if not early and watermark >= accountant.window.end:
                    self._count_misses()
                accountant.advance(min(watermark, accountant.window.end - 1 if early else deadline - 1))
                due = recorder.step(clock.now(), min(watermark, deadline)) if recorder else deadline
                if not more:
                    wake_at = min(next_tick, accountant.window.end + _CLOSE_AFTER_NS, deadline, due)
                    poller.poll(max(1, (wake_at - clock.now()) // 10**6 + 1))
            end = min(clock.now(), deadline)
            while (watermark := self._drain()[0]) < end:
                accountant.advance(watermark)
            self._tend()
            self._count_misses()
            accountant.finish(end)
            if recorder:
                recorder.finish()

    def _drain(self) -> tuple[int, bool]:
        return self._feed.drain(self.pipeline.accountant) if self._feed else (self._clock.now(), False)

    def _tend(self) -> None:
        if self._feed:
            self._feed.tend(self.pipeline.accountant)
        for analysis in self.analyses:
            analysis.poll()

    def _count_misses(self) -> None:
        """Only as a window closes: every second, this would be a third of an idle collector's work."""
        before, self._misses = self._misses, self.kernel.call("probes.misses")
        for probe, misses in self._misses.items():
            earlier = before.get(probe, 0)
            self.context.losses[probe, "recursion"] += misses - earlier if misses >= earlier else misses


@contextmanager
def ahead_of_the_crowd(inherited: bool = False) -> Iterator[None]:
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
