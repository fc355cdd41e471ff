"""The aggregator's loop: pull, insert, acknowledge, and come back from any failure."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

from nats.aio.msg import Msg

from stallscope.aggregator.captures import CaptureFollower
from stallscope.aggregator.roller import Roller
from stallscope.aggregator.writer import Writer
from stallscope.common.errors import StallscopeError
from stallscope.common.logs import ProblemLog
from stallscope.common.metrics import Metric
from stallscope.schemas.columns import Tier
from stallscope.store import Store
from stallscope.transport.broker import CAPTURE_SUBJECT, BrokerError, BrokerSettings
from stallscope.transport.connection import FAILURES, Connection, backoff, connected, first_of, stay_connected
from stallscope.transport.consumer import Consumer, Watchdog
from stallscope.transport.rejected import set_aside
from stallscope.transport.streams import StreamOptions, ensure_streams, until_consumed

log = logging.getLogger(__name__)

_NAME = "stallscope aggregate"


class Ingest:
    """`run` takes one thread; the other methods are for any other.

    `coalesce_s` is how long batches gather for one insert, unless there are already enough.
    """

    def __init__(
        self,
        settings: BrokerSettings,
        store: Store,
        options: StreamOptions | None = None,
        coalesce_s: float = 1.0,
    ) -> None:
        self._settings, self._tls = settings, settings.tls_context()
        self._options, self._coalesce_s = options or StreamOptions(), coalesce_s
        self._writer = Writer(store, CaptureFollower(store, self.request_capture).on_stored)
        self._roller = Roller(store)
        self._writer_thread = ThreadPoolExecutor(1, "insert")
        self._watchdogs = {tier: Watchdog(tier, self._options) for tier in Tier}
        self._link = ProblemLog("Trying again", "Consuming again")
        self._outage = ProblemLog("Batches wait at the broker", "The store takes batches again")
        self._rejections = ProblemLog("See `stallscope rejected list`", "")
        self._rejected = self._insert_failures = 0
        self._live: tuple[asyncio.AbstractEventLoop, Connection] | None = None

    @property
    def problem(self) -> str | None:
        """Why nothing is being stored, if that is so."""
        return self._link.problem or self._outage.problem

    def run(self, stop: threading.Event, ready: Callable[[], None]) -> None:
        """Consumes until `stop` is set. `ready` is called once, when it first does."""

        async def until_stopped() -> None:
            while not stop.is_set():
                await asyncio.sleep(0.1)

        work = partial(self._work, cache(ready))
        consuming = stay_connected(self._settings, self._tls, _NAME, work, self._link)
        with self._roller.running(), self._writer_thread:
            asyncio.run(first_of(consuming, until_stopped()))

    def wait_until_stored(self, wait_s: float) -> bool:
        """Waits until all that the broker has taken so far is stored or set aside; False if it is not."""

        async def drained() -> bool:
            while True:
                with suppress(BrokerError):
                    async with connected(self._settings, self._tls, _NAME) as connection:
                        await until_consumed(connection)
                    return True
                await asyncio.sleep(0.1)

        return asyncio.run(first_of(drained(), asyncio.sleep(wait_s, False)))

    def request_capture(self, payload: bytes) -> bool:
        """Publishes a request to every collector, and ignores their answers. False if not connected."""
        if not (live := self._live):
            return False
        loop, connection = live
        request = connection.client.publish(CAPTURE_SUBJECT, payload, reply=connection.client.new_inbox())
        try:
            asyncio.run_coroutine_threadsafe(request, loop)
        except RuntimeError:  # stopped meanwhile
            request.close()
            return False
        return True

    def metrics(self) -> list[Metric]:
        writer, watchdogs = self._writer, self._watchdogs.items()
        backlog = {tier.value: watchdog.backlog for tier, watchdog in watchdogs}
        backlog_bytes = {tier.value: watchdog.backlog_bytes for tier, watchdog in watchdogs}
        restarts = {tier.value: watchdog.restarts for tier, watchdog in watchdogs}
        return [
            Metric("broker_connected", "gauge", "1 while connected", self._live is not None),
            Metric("store_available", "gauge", "0 while inserts fail", not self._outage.problem),
            Metric("stored_batches_total", "counter", "Batches inserted", writer.batches, "tier"),
            Metric("stored_rows_total", "counter", "Rows inserted", writer.rows, "tier"),
            Metric("stored_bytes_total", "counter", "Their size as sent", writer.bytes, "tier"),
            Metric("insert_seconds_total", "counter", "Time spent in inserts", writer.insert_s),
            Metric("insert_failures_total", "counter", "Inserts to be tried again", self._insert_failures),
            Metric("rejected_batches_total", "counter", "Batches set aside", self._rejected),
            Metric("ingest_lag_seconds", "gauge", "Broker to store, last insert", dict(writer.lag_s), "tier"),
            Metric("backlog_batches", "gauge", "Batches at the broker", backlog, "tier"),
            Metric("backlog_bytes", "gauge", "Space that they take", backlog_bytes, "tier"),
            Metric("consumer_restarts_total", "counter", "Stopped consumers replaced", restarts, "tier"),
            *self._roller.metrics(),
        ]

    async def _work(self, ready: Callable[[], None], connection: Connection) -> None:
        await ensure_streams(connection, self._options)
        if unsound := connection.unsound_cluster():
            log.warning("%s. %s", unsound.cause, unsound.fix)
        consumers = {
            tier: Consumer(connection, tier, self._coalesce_s, self._options.ack_wait_s) for tier in Tier
        }
        self._link.clear()
        self._live = asyncio.get_running_loop(), connection
        ready()
        try:
            await first_of(
                *(consumer.run(partial(self._store_group, connection)) for consumer in consumers.values()),
                *(self._watchdogs[tier].watch(connection, consumers[tier]) for tier in Tier),
            )
        finally:
            self._live = None
            with suppress(*FAILURES):
                for consumer in consumers.values():
                    await consumer.release()

    async def _store_group(self, connection: Connection, messages: list[Msg]) -> None:
        loop, waiting, waits = asyncio.get_running_loop(), deque(messages), backoff()
        began = time.monotonic()
        while waiting:
            try:
                rejections = await loop.run_in_executor(self._writer_thread, self._writer.write_some, waiting)
            except (StallscopeError, OSError) as error:
                self._insert_failures += 1
                self._outage.report(error)
                await asyncio.sleep(next(waits))
                continue
            self._outage.clear()
            for message, reason in rejections:
                await set_aside(connection, message, reason)
                self._rejected += 1
                self._rejections.report("Batches that cannot be stored are being set aside")
                log.debug("Set aside a batch from %s: %s", message.subject, reason)
        log.debug("Handled %d batches in %.3f s", len(messages), time.monotonic() - began)
