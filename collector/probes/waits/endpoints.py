"""The request_windows table, from the sums that the requests probe keeps in the kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from stallscope.collector.core.slices import Window
from stallscope.collector.probes import Session
from stallscope.collector.stalls.endpoints import Endpoints
from stallscope.collector.stalls.facts import LISTENER_KEY, address_text
from stallscope.collector.stalls.lookups import Lookups
from stallscope.schemas.histogram import BUCKETS
from stallscope.schemas.rows import Rows, printable
from stallscope.schemas.tables.stalls import REQUEST_WINDOWS

FIRST_BUCKET, BUCKET_COUNT = 40, 128  # from 1 µs to over an hour
MOST_ROWS = 128  # in a window; those with the most requests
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


def request_rows(session: Session, window: Window, endpoints: Endpoints, lookups: Lookups) -> Iterable[Rows]:
    """Also adds them to what is usual."""
    sums = np.frombuffer(session.keeper.call("probes.take_sums", "request_period", "endpoints"), ENDPOINT)
    places = defaultdict(list)
    for place, service in enumerate(sums["service"].tolist()):
        places[service].append(place)
    records = []
    for service, found in places.items():
        each_cpu, counts = sums[found], np.zeros(BUCKETS, np.int64)
        first = each_cpu[0]
        counts[FIRST_BUCKET : FIRST_BUCKET + BUCKET_COUNT] = each_cpu["buckets"].sum(axis=0)
        comm, cgroup = printable(first["comm"]), session.context.host.cgroup_path(*first["cgroups"].tolist())
        port, name, pid = (int(first[field]) for field in ("port", "name", "pid"))
        endpoints.add(service, counts, window.end, (comm, cgroup, pid) if first["is_server"] else None)
        if first["is_server"] and (port or name):
            endpoints.add_server(LISTENER_KEY | (port or name), pid)
        if first["is_inet"]:
            endpoint = f":{port}" if lookups.redact else address_text(bytes(first["address"]), port)
        else:
            endpoint = "" if lookups.redact else lookups.text(name)
        buckets = np.flatnonzero(counts).tolist()
        records.append(
            {
                "time": window.time,
                "window_ns": window.length,
                "service": service,
                "pid": pid,
                "comm": comm,
                "cgroup": cgroup,
                "role": "server" if first["is_server"] else "client",
                "endpoint": endpoint,
                "count": min(int(counts.sum()), 2**32 - 1),
                "total_ns": int(each_cpu["sum"].sum()),
                "longest_ns": int(each_cpu["longest"].max()),
                "lengths": [{"bucket": bucket, "count": int(counts[bucket])} for bucket in buckets],
            }
        )
    records.sort(key=lambda record: -int(str(record["count"])))
    session.context.losses["requests", "map_full"] += sum(
        int(str(row["count"])) for row in records[MOST_ROWS:]
    )
    return [Rows.from_records(REQUEST_WINDOWS, records[:MOST_ROWS])] if records else ()
