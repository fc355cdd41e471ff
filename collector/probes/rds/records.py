"""What the RDS probe's drain writes of a connection, and the rows that it makes. rds.h has the layout."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from stallscope.collector.core.slices import Window
from stallscope.collector.probes.rds import tallies
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.tables.rds import RDS_WINDOWS, STAGES, Drop

# Of each histogram, the first bucket that the kernel keeps and how many.
HISTOGRAMS = {
    "send_times": (32, 128),  # 256 ns to 18 minutes
    "rdma_times": (40, 96),  # 1 µs to 17 s
    "gaps": (75, 64),  # 459 µs to 30 s
}
_COUNTS = (
    *STAGES,
    *("bytes", "send_errors", "send_ns", "cqe_timed", "cqe_wait_ns", "reconnects", "retransmits", "gap_ns"),
    *("arrived_msg", "arrived_bytes", "recv_msg", "recv_bytes", "unread_timed", "unread_ns"),
    *("rdma_reads", "rdma_writes", "rdma_read_bytes", "rdma_write_bytes", "rdma_failures"),
)
_SAMPLES = ("stuck_ns", "queued", "unacked", "connected", "longest_gap_ns")
CONNECTION = np.dtype(
    [
        ("key", "V34"),
        ("padding", "V6"),
        *((name, "<u8") for name in _COUNTS),
        ("drops", "<u8", len(Drop)),
        *((name, "<u4", buckets) for name, (_, buckets) in HISTOGRAMS.items()),
        ("stuck_ns", "<u8"),
        *((name, "<u4") for name in ("queued", "unacked", "transport", "connected")),
        *((name, "<u8") for name in ("index", "longest_unread_ns", "longest_gap_ns")),
        ("longest_gap_start", "<i8"),
    ]
)
_TRANSPORTS = {ord("i"): "ib", ord("t"): "tcp", ord("l"): "loop"}


@lru_cache(maxsize=4096)
def address_text(packed: bytes) -> str:
    address = ipaddress.IPv6Address(packed)
    return str(address.ipv4_mapped or address)


def window_rows(
    window: Window,
    connections: bytes,
    packed_tallies: bytes,
    unmeasured: Mapping[str, Collection[str]],
    irq_name: Callable[[int], str],
) -> Rows:
    """`unmeasured` names, for each transport, the columns that are null."""
    records = _once_each(np.frombuffer(connections, CONNECTION))
    keys: list[bytes] = records["key"].tolist()
    by_index = tallies.by_connection(packed_tallies)
    found = [by_index[index] for index in records["index"].tolist()]
    transports = [
        "ib" if key[33] else _TRANSPORTS.get(letter, "")
        for key, letter in zip(keys, records["transport"].tolist(), strict=True)
    ]
    figures = [each.figures() for each in found]
    measured = {name: records[name].copy() for name in (*_COUNTS, *_SAMPLES)}
    measured |= {
        name: np.array([each[name] for each in figures], "u8") for name in tallies.Tallies().figures()
    }
    measured["longest_unread_ns"] = np.maximum(measured["longest_unread_ns"], records["longest_unread_ns"])
    drops = records["drops"].copy()
    if "rdma_failures" in unmeasured["ib"]:  # with no completions seen, every transfer would seem lost
        drops[:, Drop.FAILED_RDMA] = 0
    measured["drops"] = drops.sum(axis=1)
    for transport, names in unmeasured.items():
        over_it = np.array([(each or "tcp") == transport for each in transports], bool)
        for name in names:
            measured[name][over_it] = RDS_WINDOWS.fields[name].default
    columns: dict[str, Any] = {
        **measured,
        "time": np.full(len(keys), window.time),
        "window_ns": window.end - window.start,
        "local": [address_text(key[:16]) for key in keys],
        "peer": [address_text(key[16:32]) for key in keys],
        "tos": [key[32] for key in keys],
        "transport": transports,
        "longest_gap_offset_ns": (records["longest_gap_start"] - window.start)
        * (records["longest_gap_ns"] > 0),
        **_sparse("drop_reasons", "reason", drops, 0),
    }
    for name, (first, _) in HISTOGRAMS.items():
        columns |= _sparse(name, "bucket", records[name], first)
    lists = [each.lists(irq_name) for each in found]
    for group in (group for group in RDS_WINDOWS.nested if group.name not in columns):
        columns[group.name] = [len(each[group.name]) for each in lists]
        for at, column in enumerate(group.columns):
            columns[f"{group.name}.{column.name}"] = [item[at] for each in lists for item in each[group.name]]
    return Rows(RDS_WINDOWS, columns)


def _sparse(group: str, key: str, counts: Array, first: int) -> dict[str, Array]:
    row, place = np.nonzero(counts)
    lengths = np.bincount(row, minlength=len(counts))
    return {group: lengths, f"{group}.{key}": place + first, f"{group}.count": counts[row, place]}


def _once_each(records: Array) -> Array:
    """A walk of a changing map can meet an entry twice, and the store would keep only one of the rows."""
    _, first, which = np.unique(records["key"], return_index=True, return_inverse=True)
    if len(first) == len(records):
        return records
    merged = records[first]
    for name in (*_COUNTS, "drops", *HISTOGRAMS):
        merged[name] = 0
        np.add.at(merged[name], which, records[name])
    return merged
