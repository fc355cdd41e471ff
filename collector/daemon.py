"""The collector: loads the probes, and runs the loop from rings to batches.

That loop only drains and accounts. One worker makes and ships the rows, and another takes the census.
"""

from __future__ import annotations

import secrets
import select
from functools import partial

from stallscope.collector.allocator import give_back_freed_memory, keep_heap_small
from stallscope.collector.delivery.sink import Sink
from stallscope.collector.live.host import Clock, LiveHost
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.kernel_losses import KernelLosses
from stallscope.collector.live.ring_feed import RingFeed
from stallscope.collector.live.rings import Layout
from stallscope.collector.live.user_stacks import UserStacks
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes import Session, all_probes, chosen_probes
from stallscope.collector.recorder.recorder import Recorder
from stallscope.collector.recorder.requests import Requests
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.collector.stop import Stop
from stallscope.collector.worker import Bell, Worker, high_priority
from stallscope.common.errors import StallscopeError
from stallscope.schemas.tables.health import ProbeState

_TICK_NS = 10**9
# A window closes this long after its edge, so that what follows can vouch for who ran at the edge.
_CLOSE_AFTER_NS = 50 * 10**6
_BUSY_POLL_MS = 20
# Making a window's rows takes much memory for a moment. If given back sooner, it only faults in again.
_TRIM_EVERY_NS = 10 * 10**9
# With more than this waiting to be shipped, the rings are left to overflow, which is counted.
_BACKLOG_BYTES, _BACKLOG_BYTES_FOR_EACH_CPU = 24 << 20, 1 << 19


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
        keep_heap_small()
        self._clock, self._host = Clock(), LiveHost(keeper)
        self._user_stacks = UserStacks(settings.redact)
        self._user_stacks.may_wait = lambda: not self._is_behind()
        self.context, builders = _start_probes(settings, keeper, self._host, self._user_stacks)
        self._bell, self._feed = Bell(), None
        if self.context.is_active("sched"):
            layout = Layout.for_host(settings.ring_bytes)
            self._feed = RingFeed(keeper, layout, self.context, self._clock, self._bell)
        self._builders = [*builders, KernelLosses(self.context, keeper, self._feed)]
        self._most_backlog = _BACKLOG_BYTES + _BACKLOG_BYTES_FOR_EACH_CPU * len(self._host.online_cpus())
        self._polling, self._next_tick = False, 0
        self.run_id = secrets.randbits(63) + 1
        self._started = self._clock.now() + 1
        shipper = Shipper(settings, self.run_id, sink)
        self._requests = recording and recording[1]
        self.recorder = recording and Recorder(
            settings, recording[0], shipper, self.context, self._builders, self._is_behind, self._bell.ring
        )
        self._worker = Worker("shipper", self._bell.ring, self.recorder.step if self.recorder else None)
        self.pipeline = Pipeline(
            settings,
            self.context,
            self._builders,
            shipper,
            self._started,
            self._clock.offset,
            self._feed.live_from if self._feed else None,
            self.recorder,
            self._worker.put,
        )

    def close(self) -> None:
        self._worker.close()
        self._user_stacks.close()
        if self._feed:
            self._feed.close()
        self._bell.close()

    def _is_behind(self) -> bool:
        return self._worker.backlog_bytes > self._most_backlog // 2

    def run(self, stop: Stop, duration_ns: int | None = None) -> None:
        """Until asked to stop or the time is up. The last window is shipped either way."""
        deadline = self._started + duration_ns if duration_ns else 2**63
        bells = [stop.fileno(), self._bell.fileno(), *([self._requests.fileno()] if self._requests else [])]
        for_work = _poller(*bells, *([self._feed.doorbell] if self._feed else []))
        for_worker = _poller(*bells)
        with high_priority():
            self._worker.put(self._host.read_cgroups)
            while not stop.requested and (now := self._clock.now()) < deadline:
                if self._worker.backlog_bytes > self._most_backlog:
                    rung = for_worker.poll(_BUSY_POLL_MS)
                elif (due := self._drain_and_account(now, deadline)) > now:
                    rung = for_work.poll(max(1, (min(due, deadline) - self._clock.now()) // 10**6 + 1))
                else:
                    rung = for_worker.poll(0)
                if any(descriptor in bells for descriptor, _ in rung):
                    self._answer_bells()
            self._finish(min(self._clock.now(), deadline))

    def _drain_and_account(self, now: int, deadline: int) -> int:
        """Returns when there is next work, if no bell rings before."""
        accountant, recorder = self.pipeline.accountant, self.recorder
        census = self._feed.census if self._feed else None
        # A pass that gets an answer asks nothing, or a slow keeper would hold time back for ever.
        may_ask = census is not None and not census.is_open
        watermark, more = self._drain()
        early = now < accountant.window.end + _CLOSE_AFTER_NS and not more
        up_to = min(watermark, accountant.window.end - 1 if early else deadline - 1)
        if now >= self._next_tick:
            self._next_tick = now + _TICK_NS
            self._poll_probes()
            if census and may_ask:
                census.take_if_needed()
        cuts = recorder.cuts_due(accountant.position, min(watermark, deadline)) if recorder else []
        if census and may_ask and (cuts or accountant.is_due(up_to)):
            census.check()
        if census and census.holds_time_back and not (more and census.has_answer):
            return now if more else census.next_due()
        window = accountant.window
        for cut in cuts:
            accountant.advance(cut, all_the_way=True)
            self._worker.flush()
        accountant.advance(up_to)
        if accountant.window.start // _TRIM_EVERY_NS != window.start // _TRIM_EVERY_NS:
            self._worker.put(give_back_freed_memory)
        if more:
            return now
        due = min(self._next_tick, accountant.window.end + _CLOSE_AFTER_NS)
        return max(now + 1, min(due, recorder.next_cut(accountant.position)) if recorder else due)

    def _answer_bells(self) -> None:
        self._bell.answer()
        self._worker.raise_failure()
        if self._requests and self.recorder:
            for request, reply in self._requests.take():
                self._worker.put(partial(self.recorder.begin_requested, request, reply, self._clock.now()))

    def _poll_probes(self) -> None:
        def poll() -> None:
            for builder in self._builders:
                builder.poll()
            self._polling = False

        if not self._polling:
            self._polling = True
            self._worker.put(poll)

    def _finish(self, end: int) -> None:
        accountant = self.pipeline.accountant
        self._user_stacks.hurry()
        # An earlier question may still be open, and only one that is put after the end speaks for it.
        for _ in range(2 if self._feed and self._feed.census.is_open else 1):
            if self._feed:
                self._feed.census.check_now()
            while (watermark := self._drain()[0]) < end or (self._feed and self._feed.census.is_open):
                accountant.advance(min(watermark, end - 1))
                if self._worker.backlog_bytes > self._most_backlog:
                    self._worker.wait()
        self._poll_probes()
        accountant.finish(end)
        if self.recorder:
            self._worker.put(partial(self.recorder.finish, accountant.position))
        self._worker.wait()

    def _drain(self) -> tuple[int, bool]:
        return self._feed.drain(self.pipeline.accountant) if self._feed else (self._clock.now(), False)


def _start_probes(
    settings: Settings, keeper: KeeperClient, host: LiveHost, user_stacks: UserStacks
) -> tuple[Context, list[RowBuilder]]:
    probes = chosen_probes(settings.probes)
    states = {probe.name: (ProbeState.OFF, "not in --probes") for probe in all_probes()}
    if together := [probe for probe in probes if not probe.separate]:
        loaded = keeper.load([probe.name for probe in together])
        states.update({probe.name: probe.state(settings, loaded) for probe in together})
    context = Context(host, states)
    started = [probe for probe in probes if probe.separate or context.is_active(probe.name)]
    session = Session(settings, context, keeper, user_stacks)
    builders = [builder for probe in started for builder in probe.start(session)]
    if together and not context.active_probes():
        raise StallscopeError(*loaded["refused"][together[0].name])
    return context, builders


def _poller(*descriptors: int) -> select.poll:
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return poller
