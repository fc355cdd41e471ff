"""Connections to NATS, and the loop that replaces them for ever.

The client library's own reconnection is off. It gives up on some errors and replays buffered
messages after others; starting afresh leaves one path to get right.
"""

from __future__ import annotations

import asyncio

# Name resolution loads these late, when a collector may no longer be allowed to read them.
import concurrent.futures.thread  # noqa: F401
import encodings.idna  # noqa: F401
import enum
import json
import logging
import os
import random
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from stallscope.common.logs import ProblemLog
from stallscope.transport.broker import BrokerError, BrokerSettings, inbox_prefix

log = logging.getLogger(__name__)
T = TypeVar("T")

REQUEST_TIMEOUT_S = 5.0
FAILURES = (BrokerError, nats.errors.Error, OSError)
_SLOWEST_LINK_BYTES_PER_S = 10_000
# Before it, a leader that comes back can keep a message of its own in place of one that the cluster took.
_SOUND_CLUSTERS_FROM = (2, 10, 23)

# Python 3.11 warns of this at the ordinary end of every TLS connection.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))


class Denied(BrokerError):
    def __init__(self, subject: str) -> None:
        super().__init__(
            f"These credentials may not publish to {subject}",
            "Use the ones that `stallscope nats-config` wrote for this host name or role",
        )


class WrongCredentials(BrokerError):
    pass


class NoStream(BrokerError):
    """The server is there, but JetStream does not answer on the subject."""

    def __init__(self) -> None:
        super().__init__(
            "The broker has no stream for stallscope yet, or its cluster has no leader",
            "`stallscope aggregate` makes the streams, on a nats-server with JetStream",
        )


class Refused(BrokerError):
    """JetStream answered with an error."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"The broker refused: {error.get('description')}")
        self.code = error.get("err_code")


class NotFound(enum.IntEnum):
    """JetStream's error codes."""

    CONSUMER = 10014
    MESSAGE = 10037
    STREAM = 10059


class _Client(Client):
    @property
    def is_clustered(self) -> bool:
        return "cluster" in self._server_info

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        try:
            await super()._close(status, do_cbs)
        except OSError:
            # It gave up at sending what was left, before it ended its tasks or told us.
            self._status = Client.DISCONNECTED
            await super()._close(status, do_cbs)

    async def _process_headers(self, headers: bytes) -> dict[str, str] | None:
        # Publishers write these bytes. One bad message would end the reader at every redelivery.
        try:
            return await super()._process_headers(headers)
        except (ValueError, IndexError):
            return None


class Connection:
    """One connection to one server. Once lost, it stays lost."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.client = _Client()
        self._lost = asyncio.Event()
        self._last_error: BaseException | None = None
        self._denials: dict[asyncio.Future[Msg], str] = {}

    async def open(self, settings: BrokerSettings, tls: ssl.SSLContext | None, name: str) -> None:
        try:
            async with asyncio.timeout(2 * REQUEST_TIMEOUT_S):
                await self.client.connect(
                    self.url,
                    name=name,
                    user=settings.user,
                    password=settings.password,
                    tls=tls,
                    inbox_prefix=inbox_prefix(settings.user),
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    connect_timeout=3,
                    ping_interval=20,
                    error_cb=self._on_error,
                    closed_cb=self._on_closed,
                )
        except (*FAILURES, ValueError) as error:
            raise _unreachable(self.url, self._last_error or error) from None

    async def close(self) -> None:
        with suppress(*FAILURES):
            async with asyncio.timeout(1):
                await self.client.close()

    async def request(
        self, subject: str, payload: bytes = b"", headers: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """A publication to a stream, or a call of JetStream's API; its answer."""
        denial: asyncio.Future[Msg] = asyncio.Future()
        self._denials[denial] = subject
        limit_s = REQUEST_TIMEOUT_S + len(payload) / _SLOWEST_LINK_BYTES_PER_S
        try:
            asking = self.client.request(subject, payload, 2 * limit_s, headers=headers)
            answer = await first_of(asking, denial, self._time_out(limit_s))
        except nats.errors.NoRespondersError:
            raise NoStream from None
        finally:
            del self._denials[denial]
        try:
            parsed = dict(json.loads(answer.data))
        except (ValueError, TypeError):
            raise BrokerError(f"Something other than JetStream answers on {subject}") from None
        if "error" in parsed:
            raise Refused(parsed["error"])
        return parsed

    async def _time_out(self, limit_s: float) -> Msg:
        """Tells a slow link from a silent stream: a ping comes back once the request has got through."""
        await asyncio.sleep(1)
        await self.client.flush(int(limit_s))
        await asyncio.sleep(REQUEST_TIMEOUT_S - 1)
        raise NoStream

    async def api(self, call: str, **arguments: Any) -> dict[str, Any]:
        return await self.request(f"$JS.API.{call}", json.dumps(arguments).encode() if arguments else b"")

    async def find(self, call: str, absent: NotFound, **arguments: Any) -> dict[str, Any] | None:
        """As `api`, but None if what it asks about does not exist."""
        try:
            return await self.api(call, **arguments)
        except Refused as refusal:
            if refusal.code != absent:
                raise
            return None

    def unsound_cluster(self) -> BrokerError | None:
        """Says so, if this server can lose what it has acknowledged."""
        version = self.client.connected_server_version
        numbers = version.major, version.minor, version.patch
        if not self.client.is_clustered or numbers >= _SOUND_CLUSTERS_FROM:
            return None
        has, needs = (".".join(map(str, each)) for each in (numbers, _SOUND_CLUSTERS_FROM))
        return BrokerError(
            f"{self.url} runs nats-server {has}, whose clusters can lose a batch when a leader crashes",
            f"Upgrade every node to {needs} or later, or use one server",
        )

    async def until_lost(self) -> None:
        await self._lost.wait()
        raise BrokerError(f"The connection to {self.url} was lost")

    async def _on_error(self, error: Exception) -> None:
        self._last_error = error
        # A denied request gets no answer, only this error.
        if "permissions violation" in (text := str(error).lower()):
            for denial, subject in self._denials.items():
                if f'"{subject.lower()}"' in text and not denial.done():
                    denial.set_exception(Denied(subject))

    async def _on_closed(self) -> None:
        self._lost.set()


def _unreachable(url: str, error: BaseException) -> BrokerError:
    kind, fix = BrokerError, "Check --nats, and that nats-server runs there"
    if isinstance(error, ssl.SSLCertVerificationError):
        cause, fix = error.verify_message.rstrip("."), "Check --nats-ca, and the names in its certificate"
    elif isinstance(error, ssl.SSLError):
        cause, fix = f"TLS failed ({error.reason})", "Check --nats-cert and --nats-key"
    elif isinstance(error, nats.errors.SecureConnWantedError):
        cause, fix = "it does not offer TLS", "Give the server a certificate"
    elif "authorization violation" in str(error).lower():
        kind, cause, fix = (
            WrongCredentials,
            "it refused the credentials",
            "Check --nats-user and its password",
        )
    elif isinstance(error, OSError) and (error.errno or 0) > 0:
        cause = os.strerror(error.errno or 0)
    else:
        cause = str(error).removeprefix("nats: ") or "no answer"
    return kind(f"Cannot use the broker at {url}: {cause}", fix)


def _as_broker_error(error: BaseException) -> BrokerError:
    if isinstance(error, BrokerError):
        return error
    if isinstance(error, TimeoutError):
        return BrokerError("The broker did not answer in time")
    return BrokerError(f"The connection to the broker failed: {str(error).removeprefix('nats: ')}")


@asynccontextmanager
async def connected(
    settings: BrokerSettings, tls: ssl.SSLContext | None, name: str
) -> AsyncIterator[Connection]:
    """A connection to any one of the servers. Every failure of it comes out as a BrokerError."""
    problems = []
    for url in random.sample(settings.urls, len(settings.urls)):
        connection = Connection(url)
        try:
            try:
                await connection.open(settings, tls, name)
            except BrokerError as problem:
                problems.append(problem)
                continue
            yield connection
            return
        except FAILURES as error:
            raise _as_broker_error(error) from None
        finally:
            await connection.close()
    raise min(problems, key=str)


async def first_of(*jobs: Coroutine[Any, Any, T] | asyncio.Future[T]) -> T:
    """The outcome of whichever job ends first. The others are cancelled."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        # Python 3.11's wait_for, which the client uses, can swallow a cancellation.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=2)
        for task in tasks:
            if not task.cancelled():
                task.exception()


def backoff() -> Iterator[float]:
    """Growing waits between attempts, spread so that a fleet does not return all at once."""
    pause = 0.1
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, 4)


async def stay_connected(
    settings: BrokerSettings,
    tls: ssl.SSLContext | None,
    name: str,
    work: Callable[[Connection], Awaitable[None]],
    problems: ProblemLog,
) -> None:
    """Runs `work` on one connection after another, until cancelled."""
    waits = backoff()
    while True:
        began = time.monotonic()
        try:
            async with connected(settings, tls, name) as connection:
                await first_of(asyncio.ensure_future(work(connection)), connection.until_lost())
        except BrokerError as problem:
            problems.report(problem)
        except Exception as error:  # a daemon that nobody watches must not stop delivering
            problems.report(f"Unexpected {error!r}")
            log.debug("It came from here", exc_info=True)
        if time.monotonic() - began > 3:
            waits = backoff()
        await asyncio.sleep(next(waits))
