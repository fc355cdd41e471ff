"""The request_windows table, from the sums that the requests probe keeps in the kernel."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from stallscope.collector.core.slices import Window
from stallscope.collector.probes import Session
from stallscope.collector.stalls.endpoints import Endpoints
from stallscope.collector.stalls.facts import LISTENER_KEY, address_text
from stallscope.collector.stalls.lookups import Lookups
from stallscope.schemas.histogram import BUCKETS, bucket_of, lower_bound
from stallscope.schemas.rows import Array, Rows, printable
from stallscope.schemas.tables.stalls import REQUEST_WINDOWS

FIRST_BUCKET, BUCKET_COUNT = 40, 128  # from 1 µs to over an hour
MOST_ROWS = 128  # in a window; those with the most requests
BUSY_SHIFT = 11  # of the slots in busy.h
TICK_NS = round(time.clock_getres(6) * 1e9)  # CLOCK_MONOTONIC_COARSE moves by the kernel's ticks
_LONGEST_UNTIMED = int(bucket_of(np.array([TICK_NS]))[0])
# `struct endpoint` of requests.bpf.c.
ENDPOINT = np.dtype(
    [
        *((name, "<u8") for name in ("service", "sum", "longest")),
        ("address", "V16"),
        ("comm", "S16"),
        ("cgroups", "<u4", 2),
        *((name, "<u4") for name in ("pid", "name")),
        ("port", "<u2"),
        *((name, "u1") for name in ("is_server", "is_inet")),
        ("unused", "<u4"),
        ("buckets", "<u4", BUCKET_COUNT),
    ]
)


class RequestSums:
    def __init__(self, session: Session, endpoints: Endpoints, lookups: Lookups) -> None:
        self._session, self._endpoints, self._lookups = session, endpoints, lookups
        slots = np.frombuffer(session.keeper.map("busy_sockets", 64 << BUSY_SHIFT), np.uint64).reshape(-1, 8)
        self._busy_services, self._untimed = slots[:, 0], slots[:, 1]
        self._untimed_before = self._untimed.copy()

    def rows(self, window: Window) -> Iterable[Rows]:
        """Also adds them to what is usual."""
        sums = np.frombuffer(
            self._session.keeper.call("probes.take_sums", "request_period", "endpoints"), ENDPOINT
        )
        places = defaultdict(list)
        for place, service in enumerate(sums["service"].tolist()):
            places[service].append(place)
        records = [self._record(window, service, sums[found]) for service, found in places.items()]
        records.sort(key=lambda record: -record["count"])
        self._session.context.losses["requests", "map_full"] += sum(
            row["count"] for row in records[MOST_ROWS:]
        )
        return [Rows.from_records(REQUEST_WINDOWS, records[:MOST_ROWS])] if records else ()

    def _take_untimed(self, service: int) -> int:
        slots = np.flatnonzero(self._busy_services == np.uint64(service))
        before, self._untimed_before[slots] = self._untimed_before[slots], self._untimed[slots]
        return int((self._untimed_before[slots] - before).sum())

    def _record(self, window: Window, service: int, each_cpu: Array) -> dict[str, Any]:
        first, counts = each_cpu[0], np.zeros(BUCKETS, np.int64)
        counts[FIRST_BUCKET : FIRST_BUCKET + BUCKET_COUNT] = each_cpu["buckets"].sum(axis=0)
        untimed = spread_over(counts, self._take_untimed(service))
        counts += untimed
        buckets = np.flatnonzero(counts).tolist()
        untimed_ns = sum(int(untimed[b]) * (lower_bound(b) + lower_bound(b + 1)) // 2 for b in buckets)
        comm = printable(first["comm"])
        cgroup = self._session.context.host.cgroup_path(*first["cgroups"].tolist())
        port, name, pid = (int(first[field]) for field in ("port", "name", "pid"))
        self._endpoints.add(service, counts, window.end, (comm, cgroup, pid) if first["is_server"] else None)
        if first["is_server"] and (port or name):
            self._endpoints.add_server(LISTENER_KEY | (port or name), pid)
        if first["is_inet"]:
            endpoint = f":{port}" if self._lookups.redact else address_text(bytes(first["address"]), port)
        else:
            endpoint = "" if self._lookups.redact else self._lookups.text(name)
        return {
            "time": window.time,
            "window_ns": window.length,
            "service": service,
            "pid": pid,
            "comm": comm,
            "cgroup": cgroup,
            "role": "server" if first["is_server"] else "client",
            "endpoint": endpoint,
            "count": min(int(counts.sum()), 2**32 - 1),
            "total_ns": int(each_cpu["sum"].sum()) + untimed_ns,
            "longest_ns": int(each_cpu["longest"].max()),
            "lengths": [{"bucket": bucket, "count": int(counts[bucket])} for bucket in buckets],
        }


def spread_over(counts: Array, untimed: int) -> Array:
    """Requests that were only counted, in the proportions of the timed ones that were as short. They sum."""
    short = counts * (np.arange(len(counts)) <= _LONGEST_UNTIMED)
    so_far = (short if short.any() else np.arange(len(counts)) == _LONGEST_UNTIMED).cumsum()
    shares: Array = np.diff(so_far * untimed // so_far[-1], prepend=0)
    return shares
