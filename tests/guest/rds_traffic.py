"""Send or receive RDS messages, and print as JSON exactly what happened per (local, peer, TOS).

Both ends print `ready` on standard error once bound, and stop cleanly on SIGINT or SIGTERM.
"""

import argparse
import ctypes
import errno
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

SOL_RDS = 276
SO_RDS_TRANSPORT = 8
TRANSPORTS = {"ib": 0, "tcp": 2}
SIOCRDSSETTOS, SIOCRDSGETTOS = 0x89E0, 0x89E1
RDS6_INFO_SEND_MESSAGES = 10012
QUEUED_MESSAGE = struct.Struct("!44xH4x")  # struct rds6_info_message, of which only the local port
MAX_MESSAGE = 1 << 20

# Python's AF_RDS takes no IPv6 address, and its retries after a signal would hide calls from the count.
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def family(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def pack_address(address: str, port: int) -> bytes:
    head = struct.pack("=H", family(address)) + struct.pack("!H", port)
    packed = socket.inet_pton(family(address), address)
    return head + (packed + bytes(8) if len(packed) == 4 else bytes(4) + packed + bytes(4))


def unpack_address(name: bytes) -> str:
    (kind,) = struct.unpack_from("=H", name)
    return socket.inet_ntop(kind, name[4:8] if kind == socket.AF_INET else name[8:24])


def bind(local: str, port: int, transport: str) -> socket.socket:
    sock = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
    sock.setsockopt(SOL_RDS, SO_RDS_TRANSPORT, TRANSPORTS[transport])
    name = pack_address(local, port)
    checked(libc.bind(sock.fileno(), name, len(name)))
    return sock


def set_tos(sock: socket.socket, tos: int) -> int:
    """Return the TOS that the kernel kept, which over TCP is always 0."""
    fcntl.ioctl(sock, SIOCRDSSETTOS, bytes([tos]))
    return fcntl.ioctl(sock, SIOCRDSGETTOS, bytes(1))[0]


def queued(sock: socket.socket) -> int:
    """How many of this socket's messages have not yet been handed to the transport."""
    name, size = ctypes.create_string_buffer(28), ctypes.c_int(28)
    checked(libc.getsockname(sock.fileno(), name, ctypes.byref(size)))
    (port,) = struct.unpack_from("!H", name, 2)
    size.value = 4096
    while True:
        table = ctypes.create_string_buffer(size.value)
        if libc.getsockopt(sock.fileno(), SOL_RDS, RDS6_INFO_SEND_MESSAGES, table, ctypes.byref(size)) >= 0:
            return list(QUEUED_MESSAGE.iter_unpack(table.raw[: size.value])).count((port,))
        if ctypes.get_errno() != errno.ENOSPC:
            checked(-1)


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[tuple[str, str, int], dict] = {}
        self.messages = 0

    def add(self, local: str, peer: str, tos: int, result: int) -> None:
        """Count a call that returned a size, or minus an errno."""
        with self._lock:
            key = (local, peer, tos)
            if key not in self._rows:
                self._rows[key] = {"messages": 0, "bytes": 0, "errors": Counter()}
            row = self._rows[key]
            if result < 0:
                row["errors"][errno.errorcode[-result]] += 1
            else:
                row["messages"] += 1
                row["bytes"] += result
                self.messages += 1

    def rows(self) -> list[dict]:
        return [
            {"local": local, "peer": peer, "tos": tos, **row}
            for (local, peer, tos), row in sorted(self._rows.items())
        ]


def run_threads(jobs: list[Callable[[], None]], duration: float | None, stop: threading.Event) -> None:
    """Run the jobs until they end, the time is up or a signal arrives."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    signal.signal(signal.SIGUSR1, lambda *_: None)
    print("ready", file=sys.stderr, flush=True)
    deadline = time.monotonic() + (duration or float("inf"))
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive() and not stop.is_set():
            thread.join(0.1)
            if time.monotonic() >= deadline:
                stop.set()
    for thread in threads:
        thread.join(0.5)
        while thread.is_alive():
            # Only a signal frees a send that is blocked on a full queue. It counts as EINTR.
            signal.pthread_kill(thread.ident, signal.SIGUSR1)
            thread.join(0.1)


def send(options: argparse.Namespace) -> dict:
    tally, stop = Tally(), threading.Event()
    flags = socket.MSG_DONTWAIT if options.nonblocking else 0

    def stream(sock: socket.socket, peer: str, tos: int, count: float) -> None:
        # The receiver cannot ask for a message's TOS, so the payload carries it.
        payload = bytes([tos]) * options.size
        name = None if options.connect else pack_address(peer, options.port)
        arguments = (sock.fileno(), payload, ctypes.c_size_t(len(payload)), flags, name, len(name or b""))
        calls, due = 0, time.monotonic()
        while calls < count and not stop.is_set():
            result = libc.sendto(*arguments)
            tally.add(options.local, peer, tos, result if result >= 0 else -ctypes.get_errno())
            calls += 1
            if options.rate:
                # Catch up on jitter, but make no burst of a long stall.
                due = max(due + options.threads / options.rate, time.monotonic() - 0.1)
                stop.wait(due - time.monotonic())

    sockets, jobs = [], []
    for wanted in options.tos or [0]:
        sock = bind(options.local, 0, options.transport)
        sockets.append(sock)
        tos = set_tos(sock, wanted)
        if options.connect:
            name = pack_address(options.peer[0], options.port)
            checked(libc.connect(sock.fileno(), name, len(name)))
        for peer in options.peer:
            for index in range(options.threads):
                count = len(range(index, options.count, options.threads)) if options.count else float("inf")
                jobs.append(partial(stream, sock, peer, tos, count))
    run_threads(jobs, options.duration, stop)

    # sendmsg only queues, and closing a socket discards its queue.
    deadline = time.monotonic() + options.linger
    while (unsent := sum(map(queued, sockets))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return {"connections": tally.rows(), "unsent": unsent}


def receive(options: argparse.Namespace) -> dict:
    tally, stop = Tally(), threading.Event()
    sockets = {bind(local, options.port, options.transport): local for local in options.local}

    def drain() -> None:
        data, name = ctypes.create_string_buffer(MAX_MESSAGE), ctypes.create_string_buffer(28)
        while not options.count or tally.messages < options.count:
            stopping = stop.is_set()
            ready, _, _ = select.select(list(sockets), [], [], 0 if stopping else 0.2)
            received = False
            for sock in ready:
                name_size = ctypes.byref(ctypes.c_int(len(name)))
                limit = ctypes.c_size_t(MAX_MESSAGE)
                size = libc.recvfrom(sock.fileno(), data, limit, socket.MSG_DONTWAIT, name, name_size)
                if size >= 0:
                    received = True
                    tally.add(sockets[sock], unpack_address(name.raw), data[0][0] if size else 0, size)
            if stopping and not received:
                return

    run_threads([drain] * options.threads, options.duration, stop)
    return {"connections": tally.rows()}


def address(text: str) -> str:
    try:
        return socket.inet_ntop(family(text), socket.inet_pton(family(text), text))
    except OSError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an IP address") from None


def between(kind: type, low: float, high: float = float("inf")) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return kind(text)

    return number


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    roles = parser.add_subparsers(dest="role", required=True)
    sender = roles.add_parser("send", help="one socket per TOS, shared by the threads of every peer")
    receiver = roles.add_parser("receive", help="takes every TOS; empty messages count under TOS 0")
    for role in (sender, receiver):
        role.add_argument("--transport", choices=TRANSPORTS, default="ib")
        role.add_argument("--port", type=between(int, 1, 65535), default=4000, help="the receiver's port")
        role.add_argument("--duration", type=between(float, 0.001), help="stop after this many seconds")
    add = sender.add_argument
    add("--local", type=address, required=True)
    add("--peer", type=address, action="append", required=True, help="repeatable; twice gets twice as much")
    add("--tos", type=between(int, 0, 255), action="append", help="repeatable; default 0")
    add("--count", type=between(int, 1), help="calls per peer and TOS, failed ones included")
    add("--rate", type=between(float, 0.001), help="calls a second per peer and TOS; default unlimited")
    add("--size", type=between(int, 0), default=256, help="bytes per message; default %(default)s")
    add("--threads", type=between(int, 1), default=1, help="threads that split each peer's calls")
    add("--connect", action="store_true", help="connect the socket, and send with no address")
    add("--nonblocking", action="store_true", help="fail instead of waiting when the queue is full")
    add("--linger", type=between(float, 0), default=10, help="most seconds to wait for the queue to empty")
    receiver.add_argument("--local", type=address, action="append", required=True, help="repeatable")
    receiver.add_argument("--threads", type=between(int, 1), default=1, help="that share the sockets")
    receiver.add_argument("--count", type=between(int, 1), help="stop after this many messages in all")
    options = parser.parse_args()
    if options.role == "send" and options.connect and len(set(options.peer)) > 1:
        parser.error("--connect takes one peer")
    return options


def main() -> None:
    options = parse()
    try:
        report = send(options) if options.role == "send" else receive(options)
    except OSError as error:
        sys.exit(f"cannot use RDS over {options.transport} on {options.local}: {error.strerror}")
    print(json.dumps(report))


if __name__ == "__main__":
    main()
