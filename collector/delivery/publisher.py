"""The sink of `collect --nats`: batches go to the spool, and a thread sends them on."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from nats.aio.msg import Msg

from stallscope.collector.delivery.spool import Entry, Spool
from stallscope.common.logs import ProblemLog
from stallscope.common.metrics import Metric
from stallscope.schemas.batch import BadBatch, Encoded, decode
from stallscope.schemas.columns import Tier
from stallscope.transport.broker import CAPTURE_SUBJECT, SENT_HEADER, BrokerError, BrokerSettings
from stallscope.transport.connection import (
    FAILURES,
    Connection,
    Denied,
    NoStream,
    backoff,
    first_of,
    stay_connected,
)
from stallscope.transport.subjects import subject

log = logging.getLogger(__name__)

# Called on the publisher's thread, so it must not block. `reply` may be called later, from any thread.
CaptureHandler = Callable[[bytes, Callable[[bytes], None]], None]

CLOSE_WAIT_S = 5.0
_MEANWHILE = "Batches wait in the spool"


class NatsSink:
    def __init__(
        self,
        settings: BrokerSettings,
        host: str,
        spool: Path,
        spool_bytes: int,
        on_capture: CaptureHandler | None = None,
    ) -> None:
        self._settings, self._host, self._on_capture = settings, host, on_capture
        self._tls = settings.tls_context()  # now, while the files may still be read
        self._spool = Spool(spool, spool_bytes)
        self._link = ProblemLog(_MEANWHILE, "Connected to the broker")
        self._refusal = {
            tier: ProblemLog(_MEANWHILE, f"The broker takes {tier.value} batches again") for tier in Tier
        }
        self._published = dict.fromkeys(Tier, 0)
        self._published_bytes = dict.fromkeys(Tier, 0)
        self._connection: Connection | None = None
        self._ever_connected = threading.Event()
        self._progress = threading.Condition()
        self._spooled = {tier: asyncio.Event() for tier in Tier}
        self._stop = asyncio.Event()
        self._replies: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)

    def give_spool_to(self, uid: int, gid: int) -> None:
        self._spool.give_to(uid, gid)

    def start(self, wait_s: float) -> str | None:
        """Starts publishing. Says why, if the broker was not reached in `wait_s`; attempts go on."""
        self._loop = asyncio.new_event_loop()
        self._thread.start()
        if self._ever_connected.wait(wait_s):
            return None
        return self._link.problem or f"No answer yet from the broker at {', '.join(self._settings.urls)}"

    def put(self, batch: Encoded) -> None:
        self._spool.put(batch.header.tier, batch.payload)
        self._on_loop(self._spooled[batch.header.tier].set)

    def take_losses(self) -> Counter[str]:
        return self._spool.take_losses()

    def pending(self) -> int:
        """Batches that the broker has not yet acknowledged."""
        return sum(map(self._spool.count, Tier))

    def flush(self, wait_s: float) -> bool:
        """Waits until the broker has acknowledged every batch; False if it has not in that time."""
        with self._progress:
            return self._progress.wait_for(lambda: not self.pending(), wait_s)

    def close(self) -> None:
        if self._thread.is_alive():
            with self._progress:
                self._progress.wait_for(lambda: not self._can_deliver_more(), CLOSE_WAIT_S)
            self._on_loop(self._stop.set)
            self._thread.join(CLOSE_WAIT_S)
        if left := self.pending():
            log.warning("%d batches stay in the spool, to be sent at the next start", left)
        self._spool.close()

    def metrics(self) -> list[Metric]:
        def by_tier(values: dict[Tier, int]) -> dict[str, int]:
            return {tier.value: value for tier, value in values.items()}

        spool = self._spool
        waiting = by_tier({tier: spool.count(tier) for tier in Tier})
        published, sizes = by_tier(self._published), by_tier(self._published_bytes)
        return [
            Metric("broker_connected", "gauge", "1 while connected", self._connection is not None),
            Metric("published_batches_total", "counter", "Batches acknowledged", published, "tier"),
            Metric("published_bytes_total", "counter", "Bytes acknowledged", sizes, "tier"),
            Metric("spool_batches", "gauge", "Batches waiting", waiting, "tier"),
            Metric("spool_bytes", "gauge", "Space that they take", by_tier(spool.bytes), "tier"),
            Metric("spool_limit_bytes", "gauge", "The spool's bound", spool.limit_bytes),
            Metric("spool_dropped_batches_total", "counter", "Batches lost", by_tier(spool.dropped), "tier"),
        ]

    def _can_deliver_more(self) -> bool:
        if self._link.problem:
            return False
        return any(self._spool.count(tier) and not self._refusal[tier].problem for tier in Tier)

    def _on_loop(self, call: Callable[[], None]) -> None:
        if self._loop:
            with suppress(RuntimeError):  # closed already
                self._loop.call_soon_threadsafe(call)

    def _run(self) -> None:
        assert self._loop
        name = f"stallscope collect {self._host}"
        publishing = stay_connected(self._settings, self._tls, name, self._work, self._link)
        try:
            self._loop.run_until_complete(first_of(publishing, self._stop.wait()))
        finally:
            self._loop.close()

    async def _work(self, connection: Connection) -> None:
        if self._on_capture:
            await connection.client.subscribe(CAPTURE_SUBJECT, cb=self._on_request, pending_msgs_limit=64)
            await connection.client.flush()
        self._connection = connection
        self._link.clear()
        self._ever_connected.set()
        try:
            await first_of(self._send_replies(connection), *(self._send(connection, tier) for tier in Tier))
        finally:
            self._connection = None

    async def _send(self, connection: Connection, tier: Tier) -> None:
        waits = backoff()
        while True:
            self._spooled[tier].clear()
            if not (oldest := self._spool.begin_sending(tier)):
                await self._spooled[tier].wait()
                continue
            acknowledged = False
            try:
                await self._publish(connection, *oldest)
                acknowledged = True
                self._published[tier] += 1
                self._published_bytes[tier] += len(oldest[1])
                self._refusal[tier].clear()
                waits = backoff()
            except BrokerError as refusal:
                self._refusal[tier].report(refusal)
                if isinstance(refusal, NoStream) and len(self._settings.urls) > 1:
                    return  # this server may be cut off from its cluster, so try another
            finally:
                with self._progress:
                    self._spool.settle(oldest[0], acknowledged)
                    self._progress.notify_all()
            del oldest  # up to a megabyte, which an idle collector should not hold
            if not acknowledged:
                await asyncio.sleep(next(waits))

    async def _publish(self, connection: Connection, entry: Entry, payload: bytes) -> None:
        async def publish_as(host: str) -> None:
            # No Nats-Msg-Id: the store counts a repeated batch once, whenever it comes.
            headers = {SENT_HEADER: str(time.time_ns())}
            await connection.request(subject(entry.tier, host), payload, headers)

        if len(payload) + 128 > connection.client.max_payload:
            raise BrokerError("A batch exceeds the broker's max_payload", "Set that to 1MB or more")
        if self._spool.is_inherited(entry):
            # The host may have had another name then. If it may no longer use that one, the batch
            # goes under today's, and the aggregator sets it aside where an operator sees it.
            with suppress(BadBatch, Denied):
                return await publish_as(decode(payload).header.host)
        await publish_as(self._host)

    async def _on_request(self, request: Msg) -> None:
        # A host can have the broker's acknowledgement of its batch sent to any subject, this one too.
        # Only a real request has an inbox to answer to.
        if not self._on_capture or not request.reply:
            return

        def reply(answer: bytes) -> None:
            self._on_loop(partial(self._replies.put_nowait, (request.reply, answer)))

        try:
            self._on_capture(request.data, reply)
        except Exception as error:
            log.warning("A capture request failed: %s", error)

    async def _send_replies(self, connection: Connection) -> None:
        while True:
            inbox, answer = await self._replies.get()
            with suppress(*FAILURES):
                await connection.client.publish(inbox, answer)
