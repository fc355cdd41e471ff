"""A connection's counts by process, thread, errno or CPU, as its nested lists. tallies.h has the layout."""

from __future__ import annotations

import enum
import errno
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stallscope.schemas.columns import NULL_U32
from stallscope.schemas.rows import printable

TALLY = struct.Struct("<IHHQQQ16s")  # kind and item, place, the connection's index, count, amount, pid, comm
ITEM_BITS = 28
TOP_PROCESSES = 8
MOST_LISTED = 16  # workers, handlers, and senders and readers that were slow

# The kernel's own codes for a call that a signal cut short. Its caller sees EINTR, or calls again.
_INTERRUPTED = (512, 513, 514, 516)

Listed = list[tuple[Any, ...]]


class Kind(enum.IntEnum):
    # The item is a pid, and the amount bytes.
    SENDER = 0
    RECEIVER = 1
    ERROR = 2  # an errno
    WORKER = 3  # a tid
    # The item is a tid, the place a port, and the amount time. The first two are found at a window's end.
    BLOCKED = 4
    CONGESTED = 5
    WAS_BLOCKED = 6
    WAS_CONGESTED = 7
    UNREAD = 8
    UNREAD_BY_STOPPED = 9
    READ_LATE = 10
    # The place is a CPU, and the item a kernel thread's tid, 0, or an IRQ. Pairs are in the order of `side`.
    SENT_IN_THREAD = 11
    RECEIVED_IN_THREAD = 12
    SENT_AFTER_IRQ = 13
    RECEIVED_AFTER_IRQ = 14


class Tally(NamedTuple):
    kind: int
    item: int
    place: int
    times: int
    amount: int
    pid: int
    comm: bytes


_CONGESTED = (Kind.CONGESTED, Kind.WAS_CONGESTED)
_WAITS = (Kind.BLOCKED, Kind.WAS_BLOCKED, *_CONGESTED)
_AFTER_IRQ = (Kind.SENT_AFTER_IRQ, Kind.RECEIVED_AFTER_IRQ)


class Tallies:
    def __init__(self) -> None:
        self._by_kind: defaultdict[int, list[Tally]] = defaultdict(list)

    def add(self, tally: Tally) -> None:
        self._by_kind[tally.kind].append(tally)

    def _of(self, *kinds: Kind) -> list[Tally]:
        return [tally for kind in kinds for tally in self._by_kind.get(kind, ())]

    def figures(self) -> dict[str, int]:
        unread = self._of(Kind.UNREAD, Kind.UNREAD_BY_STOPPED)
        return {
            "blocked_senders": len(self._of(Kind.BLOCKED, Kind.CONGESTED)),
            "congested_senders": len(self._of(Kind.CONGESTED)),
            "blocked_ns": sum(tally.amount for tally in self._of(*_WAITS)),
            "congested_ns": sum(tally.amount for tally in self._of(*_CONGESTED)),
            "longest_unread_ns": max((tally.amount for tally in unread), default=0),
        }

    def lists(self, irq_name: Callable[[int], str]) -> dict[str, Listed]:
        blocked = [
            tally._replace(item=tally.pid, amount=0) for tally in self._of(Kind.BLOCKED, Kind.CONGESTED)
        ]
        return {
            "senders": _top_processes([*self._of(Kind.SENDER), *blocked]),
            "receivers": _top_processes(self._of(Kind.RECEIVER)),
            "errors": self._errors(),
            "workers": [
                (tid,) for tid in sorted({each.item for each in self._of(Kind.WORKER)})[:MOST_LISTED]
            ],
            "blocked": self._blocked(),
            "unread": self._unread(),
            "handlers": self._handlers(irq_name),
        }

    def _errors(self) -> Listed:
        errors: Counter[str] = Counter()
        for each in self._of(Kind.ERROR):
            name = "EINTR" if each.item in _INTERRUPTED else errno.errorcode.get(each.item, f"E{each.item}")
            errors[name] += each.times
        return sorted((+errors).items())

    def _blocked(self) -> Listed:
        waited: Counter[tuple[int, int, int, bool]] = Counter()
        for each in self._of(*_WAITS):
            waited[each.pid, each.item, each.place, each.kind in _CONGESTED] += each.amount
        return [(*who, ns) for who, ns in waited.most_common(MOST_LISTED)]

    def _unread(self) -> Listed:
        found = [
            (
                *(each.pid, each.item, printable(each.comm), each.place),
                each.kind == Kind.UNREAD_BY_STOPPED,
                each.amount // max(1, each.times),
            )
            for each in self._of(Kind.UNREAD, Kind.UNREAD_BY_STOPPED, Kind.READ_LATE)
            if each.amount
        ]
        return sorted(found, key=lambda each: -each[-1])[:MOST_LISTED]

    def _handlers(self, irq_name: Callable[[int], str]) -> Listed:
        found = []
        for each in self._of(Kind.SENT_IN_THREAD, Kind.RECEIVED_IN_THREAD, *_AFTER_IRQ):
            side = "send" if each.kind in (Kind.SENT_IN_THREAD, Kind.SENT_AFTER_IRQ) else "receive"
            if each.kind in _AFTER_IRQ:
                found.append((side, each.place, each.item, 0, irq_name(each.item), each.times))
            else:
                name = printable(each.comm) if each.item else ""
                found.append((side, each.place, NULL_U32, each.item, name, each.times))
        return sorted(found, key=lambda each: -each[-1])[:MOST_LISTED]


def by_connection(packed: bytes) -> defaultdict[int, Tallies]:
    """By the connection's index."""
    sums: dict[tuple[int, int, int], tuple[int, int, int, bytes]] = {}
    for word, place, index, times, amount, pid, comm in TALLY.iter_unpack(packed):
        earlier = sums.get((word, place, index), (0, 0))  # the kernel may hold one in two places
        sums[word, place, index] = earlier[0] + times, earlier[1] + amount, pid, comm
    found: defaultdict[int, Tallies] = defaultdict(Tallies)
    for (word, place, index), (times, amount, pid, comm) in sums.items():
        kind, item = divmod(word, 1 << ITEM_BITS)
        found[index].add(Tally(kind, item, place, times, amount, pid, comm))
    return found


def _top_processes(tallies: Iterable[Tally]) -> Listed:
    sums: dict[int, tuple[int, int, bytes]] = {}
    for each in tallies:
        count, size, _ = sums.get(each.item, (0, 0, b""))
        sums[each.item] = count + each.times, size + each.amount, each.comm
    ranked = sorted(sums.items(), key=lambda process: (-process[1][0], process[0]))
    top: Listed = [(pid, printable(comm), count, size) for pid, (count, size, comm) in ranked[:TOP_PROCESSES]]
    if rest := [process for _, process in ranked[TOP_PROCESSES:]]:
        top.append((0, "", sum(process[0] for process in rest), sum(process[1] for process in rest)))
    return top
