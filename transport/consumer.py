"""One tier's messages, pulled in groups and acknowledged once they are handled."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from nats.aio.msg import Msg

from stallscope.schemas.columns import Tier
from stallscope.transport.broker import CONSUMER, STREAMS
from stallscope.transport.connection import Connection, first_of
from stallscope.transport.streams import StreamOptions, create_consumer, stream_state

log = logging.getLogger(__name__)

GROUP_MESSAGES = 2000
GROUP_BYTES = 8 * 2**20


class Consumer:
    """Holds at most two groups: the one being stored and the one being pulled."""

    def __init__(self, connection: Connection, tier: Tier, coalesce_s: float, ack_wait_s: float) -> None:
        self._client = connection.client
        self._next = f"$JS.API.CONSUMER.MSG.NEXT.{STREAMS[tier]}.{CONSUMER}"
        self._coalesce_s, self._ack_wait_s = coalesce_s, ack_wait_s
        self._inbox = self._client.new_inbox()
        self._storing: list[Msg] = []
        self._storing_since = 0.0
        self._arrived: list[Msg] = []
        self._arrived_bytes = 0
        self._pull_ended = asyncio.Event()

    @property
    def is_waiting_for_store(self) -> bool:
        return bool(self._storing) and time.monotonic() - self._storing_since > self._ack_wait_s / 5

    async def run(self, handle: Callable[[list[Msg]], Awaitable[None]]) -> None:
        await self._client.subscribe(self._inbox, cb=self._on_message)
        await first_of(self._consume(handle), self._extend_ack_deadlines())

    async def _consume(self, handle: Callable[[list[Msg]], Awaitable[None]]) -> None:
        while True:
            self._storing, self._arrived, self._arrived_bytes = self._arrived, [], 0
            self._storing_since = time.monotonic()
            deadline = await self._pull()
            if self._storing:
                await handle(self._storing)
                for message in self._storing:
                    await message.ack()
                self._storing = []
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._pull_ended.wait()

    async def _pull(self) -> float:
        # The library's fetch has no byte limit, and returns at the first message instead of coalescing.
        self._pull_ended.clear()
        limits = {
            "batch": GROUP_MESSAGES,
            "max_bytes": self._byte_limit,
            "expires": int(self._coalesce_s * 1e9),
        }
        await self._client.publish(self._next, json.dumps(limits).encode(), reply=self._inbox)
        return asyncio.get_running_loop().time() + self._coalesce_s

    @property
    def _byte_limit(self) -> int:
        """Never so low that the largest message could not be delivered."""
        return max(GROUP_BYTES, self._client.max_payload + 4096)

    async def _on_message(self, message: Msg) -> None:
        if message.reply:
            self._arrived.append(message)
            self._arrived_bytes += len(message.data)
            if len(self._arrived) >= GROUP_MESSAGES or self._arrived_bytes >= GROUP_BYTES:
                self._pull_ended.set()
        # The server's word that the next message would pass the byte limit. Other statuses wait out
        # the deadline, so that a missing consumer causes no busy loop.
        elif "MaxBytes" in (message.headers or {}).get("Description", ""):
            self._pull_ended.set()

    async def _extend_ack_deadlines(self) -> None:
        """Tells the broker that messages held for long, as when the store is down, are not abandoned."""
        held_before: set[str] = set()
        while True:
            await asyncio.sleep(self._ack_wait_s / 4)
            held = [*self._storing, *self._arrived]
            for message in held:
                if message.reply in held_before and not message.is_acked:
                    await message.in_progress()
            held_before = {message.reply for message in held}
            del held

    async def release(self) -> None:
        """Hands back what was pulled and not stored, so that another aggregator gets it at once."""
        for message in (*self._storing, *self._arrived):
            if not message.is_acked:
                await message.nak()


class Watchdog:
    """Notices that a stream's oldest batch is going nowhere, and replaces the consumer.

    A consumer's saved position can be wrong after a server's crash. Replacing it is always safe: the
    new one is given whatever the stream still holds, and that is what nobody has acknowledged.
    """

    def __init__(self, tier: Tier, options: StreamOptions) -> None:
        self.tier = tier
        self.backlog = self.backlog_bytes = self.restarts = 0
        self._options = options

    async def watch(self, connection: Connection, ours: Consumer) -> None:
        stream, ack_wait_s = STREAMS[self.tier], self._options.ack_wait_s
        oldest, since = None, time.monotonic()
        while True:
            # Either call fails if its subject is gone, and the next connection then makes it again.
            consumer = await connection.api(f"CONSUMER.INFO.{stream}.{CONSUMER}")
            state = await stream_state(connection, self.tier)
            self.backlog, self.backlog_bytes = state["messages"], state["bytes"]
            if not self.backlog or state["first_seq"] != oldest or ours.is_waiting_for_store:
                oldest, since = state["first_seq"] if self.backlog else None, time.monotonic()
            idle = not consumer["num_pending"] and not consumer["num_ack_pending"]
            if time.monotonic() - since > ack_wait_s * (0.3 if idle else 3):
                log.warning("The consumer of %s has stopped; replacing it", stream)
                await connection.api(f"CONSUMER.DELETE.{stream}.{CONSUMER}")
                await create_consumer(connection, stream, self._options)
                self.restarts += 1
                oldest = None
            await asyncio.sleep(ack_wait_s / 5)
