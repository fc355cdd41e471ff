"""The streams and their consumers at the broker: making them, and reading their state."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from stallscope.schemas.columns import Tier
from stallscope.transport.broker import CONSUMER, REJECTED_STREAM, REJECTED_SUBJECT, STREAMS, BrokerError
from stallscope.transport.connection import Connection, NoStream, NotFound, Refused
from stallscope.transport.subjects import PREFIX

log = logging.getLogger(__name__)

DEFAULT_STREAM_BYTES = 2**30
REJECTED_DAYS = 30

_FIXES = {
    10047: "Lower --stream-bytes, or raise the server's max_file_store",
    10023: "Lower --stream-bytes or --replicas, or bring up the missing servers",
    10005: "Lower --stream-bytes or --replicas, or bring up the missing servers",
    10074: "--replicas needs a NATS cluster",
}


@dataclass(frozen=True)
class StreamOptions:
    """None leaves an existing stream as it is, and gives a new one the default."""

    replicas: int | None = None
    max_bytes: int | None = None
    # How long an aggregator may be silent before the batches that it holds go to another.
    ack_wait_s: float = 10.0


async def ensure_streams(connection: Connection, options: StreamOptions) -> None:
    try:
        for tier, name in STREAMS.items():
            # A work queue deletes what is acknowledged, so a stream holds just what is not yet stored.
            queue = {"subjects": [f"{PREFIX}.{tier.value}.*"], "retention": "workqueue", "discard": "new"}
            await _ensure_stream(connection, name, queue, options)
            if not await connection.find(f"CONSUMER.INFO.{name}.{CONSUMER}", NotFound.CONSUMER):
                await create_consumer(connection, name, options)
        # This one discards its oldest: refusing would let bad batches block good ones.
        rejected = {
            "subjects": [REJECTED_SUBJECT],
            "discard": "old",
            "max_age": REJECTED_DAYS * 86400 * 10**9,
        }
        await _ensure_stream(connection, REJECTED_STREAM, rejected, options)
    except NoStream:
        raise BrokerError(
            "JetStream does not answer", "Turn it on in nats-server; a cluster needs most of its nodes up"
        ) from None
    except Refused as refusal:
        raise BrokerError(refusal.cause, _FIXES.get(refusal.code or 0, "")) from None


async def _ensure_stream(
    connection: Connection, name: str, config: dict[str, Any], options: StreamOptions
) -> None:
    asked = {"num_replicas": options.replicas, "max_bytes": options.max_bytes}
    asked = {key: value for key, value in asked.items() if value is not None}
    if not (info := await connection.find(f"STREAM.INFO.{name}", NotFound.STREAM)):
        defaults = {"name": name, "storage": "file", "num_replicas": 1, "max_bytes": DEFAULT_STREAM_BYTES}
        await connection.api(f"STREAM.CREATE.{name}", **(defaults | config | asked))
        return
    if name != REJECTED_STREAM and info["state"]["bytes"] > (options.max_bytes or float("inf")):
        # The server would meet the new limit by deleting batches.
        log.warning("%s holds more than --stream-bytes, so it keeps its limit for now", name)
        del asked["max_bytes"]
    if info["config"] | asked != info["config"]:
        await connection.api(f"STREAM.UPDATE.{name}", **(info["config"] | asked))


async def create_consumer(connection: Connection, stream: str, options: StreamOptions) -> None:
    config = {
        "durable_name": CONSUMER,
        "deliver_policy": "all",
        "ack_policy": "explicit",
        "ack_wait": int(options.ack_wait_s * 1e9),
        "max_deliver": -1,
        "max_ack_pending": -1,  # each aggregator bounds what it takes
    }
    await connection.api(f"CONSUMER.DURABLE.CREATE.{stream}.{CONSUMER}", stream_name=stream, config=config)


async def stream_state(connection: Connection, tier: Tier) -> dict[str, Any]:
    return dict((await connection.api(f"STREAM.INFO.{STREAMS[tier]}"))["state"])


async def until_consumed(connection: Connection) -> None:
    """Returns once every batch that the streams hold now has been acknowledged."""
    newest = {tier: (await stream_state(connection, tier))["last_seq"] for tier in Tier}
    for tier, last in newest.items():
        while (state := await stream_state(connection, tier))["messages"] and state["first_seq"] <= last:
            await asyncio.sleep(0.03)
