"""Captures from start to end. This runs in short steps, between the making of other rows."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from stallscope.collector.core.accountant import Wanted
from stallscope.collector.core.slices import Slice
from stallscope.collector.pipeline import Shipper
from stallscope.collector.recorder.requests import MOST_AT_ONCE, TOO_MANY, Reply
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.recorder.tape import SECTIONS, KeptSlice, Tape
from stallscope.collector.recorder.triggers import CORE_CAUSES, Triggers, thread_stalls
from stallscope.collector.row_builder import Context, RowBuilder, Stall, detail_rows
from stallscope.collector.settings import DetailMode, Settings
from stallscope.schemas.columns import Retention
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.captures import CAPTURE_SPANS
from stallscope.transport import capture as protocol
from stallscope.transport.capture import RECORDER_SPAN_NS, Answer, Request

log = logging.getLogger(__name__)

AFTER_TRIGGER_NS = 2 * 10**9
MOST_PEERS = 16
NEVER = 2**63
# A cut waits so long, so that the events that follow it can vouch for who ran at it.
_SETTLE_NS = 50 * 10**6
_MOST_CREDIT_NS, _MOST_DEBT_NS = 200 * 10**6, 50 * 10**6


@dataclass(eq=False)
class _Capture:
    id: str
    cause: str
    since: int  # monotonic ns: where its detail begins
    until: int  # as asked for
    clock_offset: int
    name: str = ""
    stall: Stall | None = None
    reply: Reply | None = None
    suppressed: int = 0
    missing_ns: int = 0


class Recorder:
    """While `is_behind`, it drops detail rather than hold up summaries.

    Only `cuts_due` and `next_cut` are for the loop that drains the rings. `wake` tells it of a new cut.
    """

    def __init__(
        self,
        settings: Settings,
        own: RecorderSettings,
        shipper: Shipper,
        context: Context,
        builders: Sequence[RowBuilder],
        is_behind: Callable[[], bool],
        wake: Callable[[], None] = lambda: None,
    ) -> None:
        self._host, self._mode, self._cpu_percent = settings.host, settings.detail, own.cpu_percent
        self._shipper, self._builders, self._wake = shipper, builders, wake
        self._streaming = settings.detail is DetailMode.ALWAYS
        self._began = 0
        self._position = self._clock_offset = 0  # how far time is accounted, and that window's offset
        self._open: list[_Capture] = []  # replaced and never edited, since another thread reads it
        self._credit_ns, self._credited_at = 0, (time.monotonic_ns(), time.process_time_ns())
        limit = own.bytes_for(len(context.host.online_cpus()))
        self.tape = Tape(limit, context.host.cgroup_path, self._deliver, is_behind)
        self.triggers = Triggers(own.thresholds_ns, own.interval_ns)
        self.captures: Counter[str] = Counter()
        self.missing_ns = 0
        self.wanted = Wanted(self._streaming, limit // SECTIONS * (self._mode is DetailMode.TRIGGERED))
        if self._mode is not DetailMode.OFF:
            context.core.watch(*(own.thresholds_ns.get(cause, 0) for cause in CORE_CAUSES))

    def start_at(self, start: int, clock_offset: int) -> None:
        """A capture can begin before the first slice comes, which on a quiet host takes a window."""
        self._began = self._position = start
        self._clock_offset = clock_offset

    def cuts_due(self, position: int, watermark: int) -> list[int]:
        """The ends of captures up to which time should now be accounted."""
        return sorted(each.until for each in self._open if position < each.until <= watermark - _SETTLE_NS)

    def next_cut(self, position: int) -> int:
        return min((each.until + _SETTLE_NS for each in self._open if each.until > position), default=NEVER)

    def step(self) -> bool:
        """Does a little of what is due, and returns whether there may be more."""
        if self._mode is DetailMode.OFF:
            return False
        self._consider(self._probes_stalls(), self._position)
        if not self._open:
            return self._has_credit() and self.tape.compress_one()
        delivered, owed = self.tape.deliver_oldest(), self.tape.oldest_owed()
        self._complete(owed.start if owed else self._position)
        return delivered

    def finish(self, end: int) -> None:
        """After the last slice: captures that are under way end here."""
        while self.tape.deliver_oldest():
            pass
        for capture in self._open:
            capture.until = min(capture.until, end)
        self._complete(end)

    def on_slice(self, sliced: Slice) -> None:
        self._position, self._clock_offset = sliced.start, sliced.window.clock_offset
        # Before it is added: a stall that has been found no longer keeps its start on the tape.
        self._consider([*thread_stalls(sliced), *self._probes_stalls()], sliced.end)
        owed = any(capture.since < sliced.end and sliced.start < capture.until for capture in self._open)
        if self._streaming:
            retention = Retention.CAPTURE if owed else Retention.DETAIL
            self._shipper.ship(detail_rows(self._builders, sliced), retention, sliced.window.clock_offset)
        else:
            self.tape.add(sliced, owed)
        self._position = sliced.end

    def _probes_stalls(self) -> list[Stall]:
        thresholds_ns = self.triggers.thresholds_ns
        return [stall for builder in self._builders for stall in builder.stalls(thresholds_ns)]

    def _consider(self, stalls: Iterable[Stall], now: int) -> None:
        for stall in stalls:
            if self.triggers.fires(stall, now):
                until = max(now, stall.start + stall.ns) + AFTER_TRIGGER_NS
                since = min(now - RECORDER_SPAN_NS, stall.start)
                capture = self._begin(protocol.new_id(), stall.cause, since, until)
                capture.name, capture.stall = stall.name, stall
                self._miss(capture, capture.since - stall.start)

    def begin_requested(self, request: Request, reply: Reply, now: int) -> None:
        if self._mode is DetailMode.OFF:
            refusal = "it runs with --detail off"
        elif len(self._open) >= MOST_AT_ONCE:
            refusal = TOO_MANY
        elif request.peer_of and not self.triggers.allows(protocol.PEER, now):
            refusal = "it made a capture for a peer less than --trigger-interval ago"
        else:
            cause = protocol.PEER if request.peer_of else protocol.REQUEST
            since = now - (request.last_ns if self._streaming else min(request.last_ns, RECORDER_SPAN_NS))
            capture = self._begin(request.id, cause, since, now + request.next_ns)
            capture.name, capture.reply = request.peer_of, reply
            reply(Answer(self._host, protocol.STARTED).encode())
            return
        reply(Answer(self._host, protocol.REFUSED, reason=refusal).encode())

    def _begin(self, id: str, cause: str, since: int, until: int) -> _Capture:
        earliest, offset, holes_ns = self._position, self._clock_offset, 0
        if self._streaming:
            earliest = self._began
        elif held := self.tape.claim(since):
            earliest, offset = held[0].start, held[0].window.clock_offset
            holes_ns = self._position - earliest - sum(kept.end - kept.start for kept in held)
        since = max(since, earliest)
        capture = _Capture(id, cause, since, until, offset, suppressed=self.triggers.take_suppressed(cause))
        self._miss(capture, holes_ns)
        self._open = [*self._open, capture]
        self._wake()
        return capture

    def _miss(self, capture: _Capture, ns: int) -> None:
        capture.missing_ns += max(0, ns)
        self.missing_ns += max(0, ns)

    def _deliver(self, kept: KeptSlice, sliced: Slice | None) -> None:
        if sliced:
            self._shipper.ship(
                detail_rows(self._builders, sliced), Retention.CAPTURE, kept.window.clock_offset
            )
            return
        for capture in self._open:
            self._miss(capture, min(kept.end, capture.until) - max(kept.start, capture.since))

    def _complete(self, shipped_up_to: int) -> None:
        for capture in [capture for capture in self._open if capture.until <= shipped_up_to]:
            self._open = [each for each in self._open if each is not capture]
            self.captures[capture.cause] += 1
            start, length = capture.since + capture.clock_offset, max(0, capture.until - capture.since)
            self._shipper.ship([self._row(capture, start, length)], Retention.CAPTURE, capture.clock_offset)
            why = f"{capture.cause} {capture.name}".strip()
            log.info("Capture %s (%s) shipped %.1f s of detail", capture.id, why, length / 1e9)
            if capture.reply:
                answer = Answer(self._host, protocol.SHIPPED, start, start + length, capture.missing_ns)
                capture.reply(answer.encode())

    def _row(self, capture: _Capture, start: int, length: int) -> Rows:
        row = {
            "time": start,
            "id": capture.id,
            "duration_ns": length,
            "missing_ns": capture.missing_ns,
            "cause": capture.cause,
            "name": capture.name,
            "suppressed": min(capture.suppressed, 2**31),
            "streamed": self._streaming,
        }
        if stall := capture.stall:
            row |= {
                "tid": stall.tid,
                "stall_ns": stall.ns,
                "stall_offset_ns": stall.start - capture.since,
                "peers": [{"address": address} for address in stall.peers[:MOST_PEERS]],
            }
        return Rows.from_records(CAPTURE_SPANS, [row])

    def _has_credit(self) -> bool:
        """Whether the collector has lately left CPU time unused, which compressing may have."""
        (wall_before, used_before) = self._credited_at
        wall, used = self._credited_at = time.monotonic_ns(), time.process_time_ns()
        credit = self._credit_ns + (wall - wall_before) * self._cpu_percent // 100 - (used - used_before)
        self._credit_ns = max(-_MOST_DEBT_NS, min(credit, _MOST_CREDIT_NS))
        return self._credit_ns > 0
