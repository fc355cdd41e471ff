"""The Unix socket on which an embedded store's holder answers other processes.

One request to a connection. Each message is two lengths, a JSON header and a body. A client that hangs up
cancels its query.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import select
import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas.bookkeeping import STATE
from stallscope.schemas.limits import Limits
from stallscope.schemas.migrations import stored_tables
from stallscope.store.callers import Caller
from stallscope.store.connection import Engine
from stallscope.store.errors import EngineError, QueryFailed, StoreUnavailable
from stallscope.store.operations import OPERATIONS
from stallscope.store.read_only import refuse_outfile

log = logging.getLogger(__name__)

_MAGIC = b"SSQ1"
_LENGTHS = struct.Struct("<4sIQ")
_MAX_MESSAGE_BYTES = 2**31
_STALLED_CLIENT_SECONDS = 30
_STALLED_HOLDER_SECONDS = 600
REPORT_QUERIES_AT_ONCE = 4
# So many more may be slow ones, which have given up their turns.
SLOW_QUERIES_AT_ONCE, _SLOW_AFTER_SECONDS = 4, 2
_ENGINE_ERRORS = {kind.__name__: kind for kind in (StoreUnavailable, QueryFailed)}


class HolderGone(Exception):
    """Nobody listens on the socket, or the holder exited before it answered."""


def ask_holder(address: str, header: dict[str, Any], body: bytes, caller: Caller) -> bytes:
    limits = caller.limits
    with socket.socket(socket.AF_UNIX) as peer:
        try:
            peer.connect(address)
            peer.settimeout(_STALLED_HOLDER_SECONDS + (limits.seconds if limits else 0))
            with caller.on_cancel(lambda: _hang_up(peer)):
                _send(peer, {**header, "limits": limits and asdict(limits)}, body)
                answer, result = _receive(peer)
        except (FileNotFoundError, ConnectionError) as error:
            raise HolderGone from error
        except TimeoutError as error:
            raise StoreUnavailable(
                "The process that holds the store does not answer", "Restart it"
            ) from error
    if "error" in answer:
        if kind := _ENGINE_ERRORS.get(answer["error"]):
            raise kind(answer["cause"], answer["fix"], answer["name"])
        other = UsageError if answer["error"] == UsageError.__name__ else StallscopeError
        raise other(answer["cause"], answer["fix"])
    return result


def perform(engine: Engine, header: dict[str, Any], body: bytes, caller: Caller) -> bytes:
    """Carry out one request, whether it came from this process or another."""
    match header:
        case {"do": "select", "limited": bool(limited)}:
            return engine.select(body.decode(), caller, limit_result=limited)
        case {"do": "insert", "table": str(table)} if table in _insertable_tables():
            engine.insert(table, [body])
        case {"do": str(operation), "arguments": dict(arguments)} if operation in OPERATIONS:
            return (OPERATIONS[operation](engine, **arguments) or "").encode()
        case {"do": "ping"}:
            pass
        case _:
            raise StallscopeError(
                "The process that holds the store does not know this request", "Restart it after an upgrade"
            )
    return b""


def _insertable_tables() -> set[str]:
    return {table.name for table in stored_tables()} - {STATE.name}


class SocketServer(socketserver.ThreadingUnixStreamServer):
    request_queue_size = 128

    def __init__(self, address: str, engine: Engine) -> None:
        self._address = address
        self._engine = engine
        self._stopping = False
        self._lock = threading.Lock()
        self._readers: set[socket.socket] = set()
        self._report_slots = threading.Semaphore(REPORT_QUERIES_AT_ONCE)
        self._slow_slots = threading.Semaphore(SLOW_QUERIES_AT_ONCE)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(address)  # left by a holder that was killed
        super().__init__(address, socketserver.BaseRequestHandler)
        self._thread = threading.Thread(target=self._accept, name="store socket", daemon=True)
        self._thread.start()

    def server_bind(self) -> None:
        # Linux gives the file the socket's own mode, so it is private from the start.
        os.fchmod(self.socket.fileno(), 0o600)
        super().server_bind()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(_STALLED_CLIENT_SECONDS)
        with contextlib.suppress(OSError):
            _send(request, *self._answer(request, *_receive(request)))

    def stop(self) -> None:
        """Finish the writes under way, and take no more. A reader is cut off, and takes the store over."""
        with self._lock:
            self._stopping = True
            for peer in self._readers:
                _hang_up(peer)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._address)
        self.socket.shutdown(socket.SHUT_RDWR)  # wakes the accepting thread, which so needs no polling
        self._thread.join()
        self.server_close()

    def _accept(self) -> None:
        while not self._stopping:
            self.handle_request()

    def _answer(
        self, peer: socket.socket, header: dict[str, Any], body: bytes
    ) -> tuple[dict[str, Any], bytes]:
        try:
            if header.get("do") != "select":
                return {}, perform(self._engine, header, body, Caller())
            caller = Caller(Limits(**header["limits"]) if header.get("limits") else None)
            with self._cancel_on_hang_up(peer, caller), self._slot(caller):
                refuse_outfile(self._engine, body.decode())
                return {}, perform(self._engine, header, body, caller)
        except StallscopeError as error:
            failure = error
        except Exception as error:
            log.warning("A request on the store's socket failed: %r", error)
            failure = StallscopeError(f"The process that holds the store failed: {error!r}")
        name = failure.name if isinstance(failure, EngineError) else ""
        answer = {"error": type(failure).__name__, "cause": failure.cause, "fix": failure.fix, "name": name}
        return answer, b""

    @contextlib.contextmanager
    def _cancel_on_hang_up(self, peer: socket.socket, caller: Caller) -> Iterator[None]:
        def watch() -> None:
            poller = select.poll()
            poller.register(peer, select.POLLRDHUP)
            poller.poll()
            caller.cancel()

        watcher = threading.Thread(target=watch, name="store client", daemon=True)
        watcher.start()
        try:
            with self._lock:
                self._readers.add(peer)
                if self._stopping:
                    _hang_up(peer)
            yield
        finally:
            with self._lock:
                self._readers.discard(peer)
            _hang_up(peer, socket.SHUT_RD)  # wakes the watcher, and leaves the way open for the answer
            watcher.join()

    @contextlib.contextmanager
    def _slot(self, caller: Caller) -> Iterator[None]:
        """Bounds the memory and the threads that reports can take from the holder's own work."""
        if caller.limits is None:
            yield
            return
        while not self._report_slots.acquire(timeout=0.1):
            caller.check()
        held = [self._report_slots]

        def step_aside() -> None:
            if self._slow_slots.acquire(blocking=False):
                held.pop().release()
                held.append(self._slow_slots)

        timer = threading.Timer(_SLOW_AFTER_SECONDS, step_aside)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            held.pop().release()


def _hang_up(peer: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with contextlib.suppress(OSError):
        peer.shutdown(how)


def _send(peer: socket.socket, header: dict[str, Any], body: bytes) -> None:
    text = json.dumps(header).encode()
    peer.sendall(_LENGTHS.pack(_MAGIC, len(text), len(body)) + text, socket.MSG_NOSIGNAL)
    if body:
        peer.sendall(body, socket.MSG_NOSIGNAL)


def _receive(peer: socket.socket) -> tuple[dict[str, Any], bytes]:
    with peer.makefile("rb") as stream:

        def read(size: int) -> bytes:
            if len(content := stream.read(size)) < size:
                raise ConnectionError("the message is cut short")
            return content

        magic, header_size, body_size = _LENGTHS.unpack(read(_LENGTHS.size))
        if magic != _MAGIC or header_size + body_size > _MAX_MESSAGE_BYTES:
            raise ConnectionError("this is not a store message")
        try:
            return dict(json.loads(read(header_size))), read(body_size)
        except (ValueError, TypeError) as error:
            raise ConnectionError("the header is malformed") from error
