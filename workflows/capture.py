"""Asks the fleet for a capture, and gathers the answers."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo

from nats.aio.msg import Msg

from stallscope.analysis.captures.result import Answers, HostAnswer
from stallscope.common import times, units
from stallscope.common.globs import is_glob
from stallscope.common.text import counted, listed
from stallscope.transport.broker import CAPTURE_SUBJECT, BrokerError, BrokerSettings
from stallscope.transport.capture import REFUSED, SHIPPED, STARTED, Answer, Request, matches
from stallscope.transport.connection import Connection, Denied, connected, first_of

SHIPPING_WAIT_S = 60
MOST_HOSTS = 100_000


async def ask(
    broker: BrokerSettings, request: Request, wait_s: float, progress: Callable[[str], None]
) -> list[Answer]:
    """Each host's last answer. Hosts have `wait_s` to start, and those that did are then waited for."""
    answers: dict[str, Answer] = {}
    heard = asyncio.Event()

    async def note(message: Msg) -> None:
        answer = Answer.decode(message.data)
        if answer and request.concerns(answer.host) and (answer.host in answers or len(answers) < MOST_HOSTS):
            answers[answer.host] = answer
            heard.set()

    async def until(done: Callable[[], bool], limit_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(limit_s):
                while not done():
                    heard.clear()
                    await heard.wait()

    def under_way() -> int:
        return sum(answer.state == STARTED for answer in answers.values())

    async def gather(connection: Connection) -> None:
        inbox = connection.client.new_inbox()
        await connection.client.subscribe(inbox, cb=note)
        await connection.client.publish(CAPTURE_SUBJECT, request.encode(), reply=inbox)
        ends = time.monotonic() + request.next_ns / 1e9
        for _ in range(2):  # the client can send its first ping ahead of the request
            await connection.client.flush()
        if "permissions violation" in str(connection.client.last_error).lower():
            raise Denied(CAPTURE_SUBJECT)
        # Only with plain names is it known when all have answered.
        named = None if not request.hosts or any(map(is_glob, request.hosts)) else set(request.hosts)
        await until(lambda: named is not None and named <= answers.keys(), wait_s)
        await connection.client.flush()  # on a busy machine, answers may have come and not been read
        if under_way() and (left_s := ends - time.monotonic()) > 1:
            progress(f"Capturing on {counted(under_way(), 'host')} for {left_s:.0f} s more")
        await until(lambda: not under_way(), ends + SHIPPING_WAIT_S - time.monotonic())

    try:
        async with connected(broker, broker.tls_context(), "stallscope capture") as connection:
            await first_of(gather(connection), connection.until_lost())
    except BrokerError as error:
        if not answers:
            raise
        progress(f"warning: {error.cause}")  # the hosts go on without us
    return [answers[host] for host in sorted(answers)]


def capture_report(request: Request, answers: list[Answer], zone: tzinfo) -> Answers:
    warnings = [
        f"No host that matches {pattern!r} answered"
        for pattern in request.hosts
        if answers and not any(matches(answer.host, pattern) for answer in answers)
    ]
    shipped = [answer for answer in answers if answer.state == SHIPPED]
    asked_ns = request.last_ns + request.next_ns
    shortfalls = {
        f"had less than {units.duration(asked_ns)}: newly started, or short of --recorder-bytes": [
            answer for answer in shipped if answer.until - answer.since < asked_ns
        ],
        "lacks some of that span, for want of time or memory": [
            answer for answer in shipped if answer.missing_ns
        ],
        "started but did not say that it finished; see `stallscope captures`": [
            answer for answer in answers if answer.state == STARTED
        ],
    }
    warnings += [f"{listed(a.host for a in found)} {what}" for what, found in shortfalls.items() if found]
    return Answers([_row(request, answer, zone) for answer in answers], warnings=warnings, zone=str(zone))


def _row(request: Request, answer: Answer, zone: tzinfo) -> HostAnswer:
    shipped = answer.state == SHIPPED
    return {
        "host": answer.host,
        "id": request.id,
        "state": answer.state,
        "since": times.iso_time(answer.since, zone) if shipped else None,
        "until": times.iso_time(answer.until, zone) if shipped else None,
        "duration_ns": answer.until - answer.since if shipped else None,
        "missing_ns": answer.missing_ns if shipped else None,
        "reason": answer.reason if answer.state == REFUSED else None,
    }
