"""What the RDS probe's iterators write, and the rows that it makes. rds.h has the same layouts."""

from __future__ import annotations

import enum
import errno
import ipaddress
import struct
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from stallscope.schemas.columns import NULL_U64
from stallscope.schemas.rows import Rows, printable
from stallscope.schemas.tables.rds import RDS_WINDOWS, STAGES

# The kernel keeps the buckets from 256 ns to 18 minutes; the outer two take what lies beyond.
FIRST_BUCKET, BUCKET_COUNT = 32, 128
TOP_SENDERS = 8
MOST_WORKERS = 16

_COUNTS = (
    *STAGES,
    *("bytes", "send_errors", "send_ns", "cqe_timed", "cqe_wait_ns", "reconnects", "retransmits"),
)
_SAMPLES = ("stuck_ns", "queued", "unacked", "connected")
CONNECTION = np.dtype(
    [
        ("key", "V34"),
        ("padding", "V6"),
        *((name, "<u8") for name in _COUNTS),
        ("send_times", "<u4", BUCKET_COUNT),
        ("stuck_ns", "<u8"),
        *((name, "<u4") for name in ("queued", "unacked", "transport", "connected")),
    ]
)
TALLY = struct.Struct("<34sHIQQ16s")  # the connection's key, kind, item, count, bytes, comm

_TRANSPORTS = {ord("i"): "ib", ord("t"): "tcp", ord("l"): "loop"}
# The kernel's own codes for a call that a signal cut short. Its caller sees EINTR, or calls again.
_INTERRUPTED = (512, 513, 514, 516)


class TallyKind(enum.IntEnum):
    SENDER = 1
    ERROR = 2
    WORKER = 3
    BLOCKED = 4
    CONGESTED = 5


@dataclass
class _Tallies:
    senders: dict[int, tuple[int, int, bytes]] = field(default_factory=dict)  # count, bytes and comm by pid
    errors: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    workers: set[int] = field(default_factory=set)
    blocked: int = 0
    congested: int = 0

    def add(self, kind: int, item: int, count: int, size: int, comm: bytes) -> None:
        if kind == TallyKind.WORKER:
            self.workers.add(item)
        elif kind == TallyKind.ERROR:
            self.errors["EINTR" if item in _INTERRUPTED else errno.errorcode.get(item, f"E{item}")] += count
        else:
            earlier = self.senders.get(item, (0, 0))
            self.senders[item] = earlier[0] + count, earlier[1] + size, comm
            self.blocked += kind != TallyKind.SENDER
            self.congested += kind == TallyKind.CONGESTED

    def top_senders(self) -> list[tuple[int, str, int, int]]:
        ranked = sorted(self.senders.items(), key=lambda sender: (-sender[1][0], sender[0]))
        top = [(pid, printable(comm), count, size) for pid, (count, size, comm) in ranked[:TOP_SENDERS]]
        if rest := [sender for _, sender in ranked[TOP_SENDERS:]]:
            top.append((0, "", sum(sender[0] for sender in rest), sum(sender[1] for sender in rest)))
        return top


@lru_cache(maxsize=4096)
def address_text(packed: bytes) -> str:
    address = ipaddress.IPv6Address(packed)
    return str(address.ipv4_mapped or address)


def window_rows(
    time: int, window_ns: int, connections: bytes, tallies: bytes, unmeasured_ib: Collection[str] = ()
) -> Rows:
    """`unmeasured_ib` names the columns that are null for connections over IB."""
    records = _once_each(np.frombuffer(connections, CONNECTION))
    keys: list[bytes] = records["key"].tolist()
    by_key = {key: _Tallies() for key in keys}
    for key, *tally in TALLY.iter_unpack(tallies):
        if key in by_key:
            by_key[key].add(*tally)
    found = list(by_key.values())

    columns: dict[str, Any] = {name: records[name].copy() for name in (*_COUNTS, *_SAMPLES)}
    over_ib = np.array([key[33] for key in keys], bool)
    for name in unmeasured_ib:
        columns[name][over_ib] = NULL_U64
    row, bucket = np.nonzero(records["send_times"])
    columns |= {
        "time": np.full(len(keys), time),
        "window_ns": window_ns,
        "local": [address_text(key[:16]) for key in keys],
        "peer": [address_text(key[16:32]) for key in keys],
        "tos": [key[32] for key in keys],
        "transport": [
            "ib" if key[33] else _TRANSPORTS.get(letter, "")
            for key, letter in zip(keys, records["transport"].tolist(), strict=True)
        ],
        "blocked_senders": [each.blocked for each in found],
        "congested_senders": [each.congested for each in found],
        "send_times": np.bincount(row, minlength=len(keys)),
        "send_times.bucket": bucket + FIRST_BUCKET,
        "send_times.count": records["send_times"][row, bucket],
    }
    nested: dict[str, list[list[tuple[Any, ...]]]] = {
        "senders": [each.top_senders() for each in found],
        "errors": [[error for error in sorted(each.errors.items()) if error[1]] for each in found],
        "workers": [[(tid,) for tid in sorted(each.workers)[:MOST_WORKERS]] for each in found],
    }
    for group in RDS_WINDOWS.nested:
        if lists := nested.get(group.name):
            columns[group.name] = [len(items) for items in lists]
            for index, column in enumerate(group.columns):
                columns[f"{group.name}.{column.name}"] = [item[index] for items in lists for item in items]
    return Rows(RDS_WINDOWS, columns)


def _once_each(records: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A walk of a changing map can meet an entry twice, and the store would keep only one of the rows."""
    _, first, which = np.unique(records["key"], return_index=True, return_inverse=True)
    if len(first) == len(records):
        return records
    merged = records[first]
    for name in (*_COUNTS, "send_times"):
        merged[name] = 0
        np.add.at(merged[name], which, records[name])
    return merged
