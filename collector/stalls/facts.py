"""A fact: what a probe found out about one long wait. probes/waits/facts.h has the same layout.

Of a sleep that has just ended or goes on, at the time `end`, with `tid` and `syscall`:

FILE_LOCK     on the inode `object` at the path `name`; the process `other` holds it. If others can inherit
              it, that is through the file `peer`
MUTEX, FUTEX  on the address `object`; the collector fills in a mutex's owner as `other`
PIPE_*        on the pipe whose inode is `object`; a writer's parent is `other`
SOCKET_*, CONNECT   on the socket `object`, whose other end is `peer`; with its addresses, or its path `name`
FILE          in I/O on the path `name`
EVENTS, NAP   in an epoll that has no socket; in a select or poll of nothing
TRACED        stopped by the process `other`
FROZEN        by a cgroup's freezer

From `start` to `end`, of which it `lost` a part:

LOCK_POLLED   `tid` was refused a file lock `count` times. The rest is as for FILE_LOCK
REQUEST       `count` requests that `tid` sent were open. The socket has had `answers`, in `usual` time
SERVED        the same for a server. `other` read it at `read_at`, and then answered `meanwhile` others.
              `tid` answered it
RECLAIM, LIMIT_RECLAIM, COMPACTION   `tid` worked to get memory

And at `end`:

SIGNAL        the thread `other` sent the stopping signal `count` to `pid`
FREEZE        the thread `other` froze the cgroup `name`
"""

from __future__ import annotations

import enum
import ipaddress
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from stallscope.schemas.rows import Array

FACT = np.dtype(
    [
        *((name, "<i8") for name in ("start", "end", "lost", "read_at", "usual")),
        *((name, "<u8") for name in ("object", "peer", "service")),
        *(
            (name, "<u4")
            for name in ("tid", "pid", "other", "name", "count", "answers", "meanwhile", "sequence")
        ),
        *((name, "u1") for name in ("kind", "flags")),
        *((name, "<u2") for name in ("syscall", "port", "peer_port")),
        *((name, "V16") for name in ("address", "peer_address")),
    ]
)
LISTENER_KEY = 1 << 62  # above a port, or the `name` of a Unix socket's path
DATAGRAM_KEY = 1 << 32  # with that, for a UDP port
AWAITING_KEY = 1 << 61  # above a pid. Its "owners" are the threads that wait to read what that writes
RETRY_WITHIN_NS = 1100 * 10**6  # for a polled lock: some programs look once a second
_BUSY_AFTER, _TWO_TICKS_NS = 256, 20 * 10**6  # as in requests/busy.h, and at the slowest tick
USUAL_AFTER = 4  # answers, from which a socket has a usual time of its own


class Kind(enum.IntEnum):
    # Of a sleep. If there are several, the lowest counts.
    TRACED = 1
    FROZEN = 2
    FILE_LOCK = 3
    MUTEX = 4
    PIPE_WRITE = 5
    SOCKET_WRITE = 6
    CONNECT = 7
    FUTEX = 8
    PIPE_READ = 9
    SOCKET_READ = 10
    FILE = 11
    EVENTS = 12
    NAP = 13

    LOCK_POLLED = 16
    REQUEST = 17
    SERVED = 18
    RECLAIM = 19
    LIMIT_RECLAIM = 20
    COMPACTION = 21
    SIGNAL = 22
    FREEZE = 23


RECLAIMS = (Kind.RECLAIM, Kind.LIMIT_RECLAIM, Kind.COMPACTION)


class Mark(enum.IntEnum):
    ONGOING = 1
    INET = 2
    SIGNALLED = 4  # so its waker need not be its holder
    UNANSWERED = 8  # the socket was closed
    UNACKNOWLEDGED = 16  # by the other host's kernel
    STREAM = 32  # much of the socket's traffic is no request and no answer
    DATAGRAM = 64


class Fact(NamedTuple):
    start: int
    end: int
    lost: int
    read_at: int
    usual: int
    object: int
    peer: int
    service: int
    tid: int
    pid: int
    other: int
    name: int
    count: int  # type: ignore[assignment]
    answers: int
    meanwhile: int
    sequence: int
    kind: int
    flags: int
    syscall: int
    port: int
    peer_port: int
    address: bytes
    peer_address: bytes

    def was_read_by(self, time: int) -> bool:
        """On a busy socket, `read_at` may be late by two ticks."""
        return time >= self.read_at - _TWO_TICKS_NS * (self.answers >= _BUSY_AFTER)

    def has(self, mark: Mark) -> bool:
        return bool(self.flags & mark.value)

    @property
    def is_local(self) -> bool:
        """Whether its addresses show that the socket's other end is on this host."""
        return (
            not self.has(Mark.INET) or self.address == self.peer_address or _ip(self.peer_address).is_loopback
        )

    @property
    def listener(self) -> int:
        """Of a client's socket."""
        return LISTENER_KEY | DATAGRAM_KEY * self.has(Mark.DATAGRAM) | (self.peer_port or self.name)


def each(facts: Array) -> Iterator[Fact]:
    return map(Fact._make, facts.tolist())


def of_kinds(facts: Array, kinds: Collection[Kind]) -> Array:
    found: Array = facts[
        np.left_shift(1, facts["kind"], dtype=np.int64) & sum(1 << kind for kind in kinds) != 0
    ]
    return found


def _ip(address: bytes) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    whole = ipaddress.IPv6Address(address)
    return whole.ipv4_mapped or whole


def address_text(address: bytes, port: int) -> str:
    ip = _ip(address)
    return f"{ip}:{port}" if ip.version == 4 else f"[{ip}]:{port}"
