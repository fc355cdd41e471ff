"""Captures from start to end. All of this runs in the loop that drains the rings, in short steps."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from stallscope.collector.core.accountant import Accountant
from stallscope.collector.core.slices import Slice
from stallscope.collector.pipeline import Shipper
from stallscope.collector.recorder.requests import MOST_AT_ONCE, TOO_MANY, Reply, Requests
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.recorder.tape import KeptSlice, Tape
from stallscope.collector.recorder.triggers import ThreadStalls, Triggers
from stallscope.collector.row_builder import Context, Detail, RowBuilder, Stall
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
_STEP_S = 0.02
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
    """Give `on_detail` to the pipeline. While `rings_half_full`, it leaves the loop free to drain them."""

    def __init__(
        self,
        settings: Settings,
        own: RecorderSettings,
        requests: Requests,
        shipper: Shipper,
        context: Context,
        builders: Sequence[RowBuilder],
        rings_half_full: Callable[[], bool],
    ) -> None:
        self._host, self._mode, self._cpu_percent = settings.host, settings.detail, own.cpu_percent
        self._shipper = shipper
        self._thread_stalls, self._builders = ThreadStalls(context.threads, own.thresholds_ns), builders
        self._requests, self._rings_half_full = requests, rings_half_full
        self._streaming = settings.detail is DetailMode.ALWAYS
        self._began: int | None = None  # where the first slice did
        self._position = self._clock_offset = 0  # how far time is accounted, and that window's offset
        self._finishing = False
        self._open: list[_Capture] = []
        self._credit_ns, self._credited_at = 0, (time.monotonic_ns(), time.thread_time_ns())
        self.tape = Tape(own.limit_bytes, self._deliver)
        self.triggers = Triggers(own.thresholds_ns, own.interval_ns)
        self.captures: Counter[str] = Counter()
        self.missing_ns = 0

    def fileno(self) -> int:
        return self._requests.fileno()

    def step(self, accountant: Accountant, now: int, watermark: int) -> int:
        """Does a little of what is due, and returns when it next has work."""
        self._position, self._clock_offset = accountant.position, accountant.window.clock_offset
        for request, reply in self._requests.take():
            self._begin_requested(request, reply, now)
        if self._mode is DetailMode.OFF:
            return NEVER
        self._consider(self._probes_stalls(), accountant.position)
        for until in self.cuts_due(accountant.position, watermark):
            accountant.advance(until, all_the_way=True)
        self._earn_credit()
        if not self._open:
            return (
                now if self._credit_ns > 0 and not self._rings_half_full() and self.tape.pack_one() else NEVER
            )
        deadline = time.monotonic() + _STEP_S
        while not self._rings_half_full() and time.monotonic() < deadline and self.tape.deliver_oldest():
            pass
        owed = self.tape.oldest_owed()
        self._complete(owed.start if owed else accountant.position)
        return now if owed else min((capture.until + _SETTLE_NS for capture in self._open), default=NEVER)

    def cuts_due(self, position: int, watermark: int) -> list[int]:
        """The ends of captures up to which the next step will have time accounted."""
        ends = sorted(capture.until for capture in self._open)
        return [until for until in ends if position < until <= watermark - _SETTLE_NS]

    def finish(self, end: int) -> None:
        """After the last slice: captures that are under way end here."""
        self._finishing = True
        while self.tape.deliver_oldest():
            pass
        for capture in self._open:
            capture.until = min(capture.until, end)
        self._complete(end)

    def on_detail(self, sliced: Slice, details: list[Detail]) -> None:
        self._position, self._clock_offset = sliced.start, sliced.window.clock_offset
        if self._began is None:
            self._began = sliced.start
        self._consider(self._thread_stalls.new_in(sliced), sliced.end)
        self._consider(self._probes_stalls(), sliced.end)
        kept = KeptSlice(sliced.start, sliced.end, sliced.window.clock_offset, details)
        kept.owed = any(capture.since < kept.end and kept.start < capture.until for capture in self._open)
        if self._streaming:
            retention = Retention.CAPTURE if kept.owed else Retention.DETAIL
            self._shipper.ship(kept.tables(), retention, kept.clock_offset)
        else:
            self.tape.add(kept)

    def _probes_stalls(self) -> list[Stall]:
        thresholds_ns = self.triggers.thresholds_ns
        return [stall for builder in self._builders for stall in builder.stalls(thresholds_ns)]

    def _consider(self, stalls: Iterable[Stall], now: int) -> None:
        for stall in stalls:
            if self.triggers.fires(stall, now):
                until = max(now, stall.start + stall.ns) + AFTER_TRIGGER_NS
                capture = self._begin(protocol.new_id(), stall.cause, now - RECORDER_SPAN_NS, until)
                capture.name, capture.stall = stall.name, stall

    def _begin_requested(self, request: Request, reply: Reply, now: int) -> None:
        if self._mode is DetailMode.OFF:
            refusal = "it runs with --detail off"
        elif len(self._open) >= MOST_AT_ONCE:
            refusal = TOO_MANY
        elif request.peer_of and not self.triggers.allows(protocol.PEER, now):
            refusal = "it made a capture for a peer less than --trigger-interval ago"
        else:
            cause = protocol.PEER if request.peer_of else protocol.REQUEST
            capture = self._begin(request.id, cause, now - request.last_ns, now + request.next_ns)
            capture.name, capture.reply = request.peer_of, reply
            reply(Answer(self._host, protocol.STARTED).encode())
            return
        reply(Answer(self._host, protocol.REFUSED, reason=refusal).encode())

    def _begin(self, id: str, cause: str, since: int, until: int) -> _Capture:
        earliest, offset = self._position, self._clock_offset
        if self._streaming:
            earliest = earliest if self._began is None else self._began
        elif first := self.tape.claim(since):
            earliest, offset = first.start, first.clock_offset
        since = max(since, earliest)
        capture = _Capture(id, cause, since, until, offset, suppressed=self.triggers.take_suppressed(cause))
        self._open.append(capture)
        return capture

    def _deliver(self, kept: KeptSlice) -> None:
        if self._finishing or not self._rings_half_full():
            self._shipper.ship(kept.tables(), Retention.CAPTURE, kept.clock_offset)
            return
        # It is about to be overwritten, and shipping it now would cost the summaries events.
        self.missing_ns += kept.end - kept.start
        for capture in self._open:
            capture.missing_ns += max(0, min(kept.end, capture.until) - max(kept.start, capture.since))

    def _complete(self, shipped_up_to: int) -> None:
        for capture in [capture for capture in self._open if capture.until <= shipped_up_to]:
            self._open.remove(capture)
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

    def _earn_credit(self) -> None:
        """The CPU time that the loop has left unused lately, which packing may have."""
        (wall_before, used_before) = self._credited_at
        wall, used = self._credited_at = time.monotonic_ns(), time.thread_time_ns()
        credit = self._credit_ns + (wall - wall_before) * self._cpu_percent // 100 - (used - used_before)
        self._credit_ns = max(-_MOST_DEBT_NS, min(credit, _MOST_CREDIT_NS))
