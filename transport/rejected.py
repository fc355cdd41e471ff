"""Batches that could not be stored, kept at the broker with the reason until they are replayed."""

from __future__ import annotations

import base64
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

from nats.aio.msg import Msg

from stallscope.common.errors import UsageError
from stallscope.transport.broker import REJECTED_STREAM, REJECTED_SUBJECT, BrokerError, BrokerSettings
from stallscope.transport.connection import Connection, NotFound, connected
from stallscope.transport.subjects import parse_subject

_SUBJECT, _REASON, _BYTES = "Stallscope-Subject", "Stallscope-Reason", "Stallscope-Bytes"
_NAME = "stallscope rejected"
_HEADER_ROOM = 16384


@dataclass(frozen=True)
class Rejected:
    id: int
    time: datetime
    subject: str
    reason: str
    size: int
    payload: bytes  # shorter than `size` if the message left no room for the reason


async def set_aside(connection: Connection, message: Msg, reason: str) -> None:
    origin = message.metadata
    headers = {
        # If the message comes again because its acknowledgement was lost, it is still listed once.
        "Nats-Msg-Id": f"{origin.stream}-{origin.sequence.stream}-{origin.timestamp.timestamp()}",
        _SUBJECT: message.subject,
        _REASON: quote(reason[:500], safe=" ", errors="replace"),
        _BYTES: str(len(message.data)),
    }
    # Passing the server's limit would close the connection, at every redelivery.
    payload = message.data[: connection.client.max_payload - _HEADER_ROOM]
    await connection.request(REJECTED_SUBJECT, payload, headers)


async def _ids(connection: Connection) -> tuple[range, int]:
    """The range that the ids lie in, and how many there are."""
    if not (info := await connection.find(f"STREAM.INFO.{REJECTED_STREAM}", NotFound.STREAM)):
        raise BrokerError("No aggregator has used this broker yet", "Check --nats")
    first, last, count = (info["state"][name] for name in ("first_seq", "last_seq", "messages"))
    return range(first, last + 1) if count else range(0), count


async def _read(connection: Connection, ids: Sequence[int]) -> AsyncIterator[Rejected]:
    """Those of the ids that exist."""
    for number in ids:
        found = await connection.find(f"STREAM.MSG.GET.{REJECTED_STREAM}", NotFound.MESSAGE, seq=number)
        if not found:
            continue
        stored = found["message"]
        lines = base64.b64decode(stored.get("hdrs", "")).decode(errors="replace").split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines if ": " in line)
        if _SUBJECT in headers:
            yield Rejected(
                number,
                datetime.fromisoformat(stored["time"]),
                headers[_SUBJECT],
                unquote(headers[_REASON]),
                int(headers[_BYTES]),
                base64.b64decode(stored.get("data", "")),
            )


async def list_rejected(settings: BrokerSettings, top: int) -> tuple[list[dict[str, Any]], int]:
    """The newest `top` (0 is all) as plain rows, and how many there are."""
    rows = []
    async with connected(settings, settings.tls_context(), _NAME) as connection:
        ids, total = await _ids(connection)
        async for batch in _read(connection, ids[::-1]):
            tier, host = parse_subject(batch.subject)
            origin = {"id": batch.id, "time": batch.time.isoformat(), "host": host, "tier": tier}
            rows.append({**origin, "bytes": batch.size, "reason": batch.reason})
            if len(rows) == top:
                break
    return rows, total


async def replay_rejected(settings: BrokerSettings, ids: Sequence[int]) -> tuple[int, int]:
    """Puts these, or else all, back in their streams. Returns how many, and how many were not whole."""
    replayed = cut = 0
    async with connected(settings, settings.tls_context(), _NAME) as connection:
        known, _ = await _ids(connection)
        found = {batch.id async for batch in _read(connection, [each for each in ids if each in known])}
        if missing := set(ids) - found:
            raise UsageError(f"No batch is set aside as {min(missing)}", "See `stallscope rejected list`")
        async for batch in _read(connection, ids or known):
            if len(batch.payload) < batch.size:
                cut += 1
                continue
            await connection.request(batch.subject, batch.payload)
            await connection.api(f"STREAM.MSG.DELETE.{REJECTED_STREAM}", seq=batch.id, no_erase=True)
            replayed += 1
    return replayed, cut
