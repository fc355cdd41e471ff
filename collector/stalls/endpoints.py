"""What is usual for each service's requests, from the windows so far."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stallscope.schemas.histogram import lower_bound
from stallscope.schemas.rows import Array

_FEWEST = 6  # requests, from which a service has a usual time
_USUAL_SHARE = 0.25  # low, so that it holds while most requests are slow
_HALF_LIFE_NS = 300 * 10**9
_MOST_KEPT, _MOST_NAMED = 1024, 16


@dataclass
class _Endpoint:
    counts: Array  # by bucket; older requests count for less
    at: int
    server: tuple[str, str, int] | None  # its comm and cgroup, and one of its pids


class Endpoints:
    def __init__(self) -> None:
        self._endpoints: dict[int, _Endpoint] = {}  # the least recent first
        self._servers: dict[int, int] = {}

    def add(self, service: int, counts: Array, time: int, server: tuple[str, str, int] | None) -> None:
        counts = counts.astype(np.float32)
        if earlier := self._endpoints.pop(service, None):
            counts += earlier.counts * 0.5 ** ((time - earlier.at) / _HALF_LIFE_NS)
        self._endpoints[service] = _Endpoint(counts, time, server)
        if len(self._endpoints) > _MOST_KEPT:
            del self._endpoints[next(iter(self._endpoints))]

    def add_server(self, listener: int, pid: int) -> None:
        if len(self._servers) > _MOST_KEPT:
            self._servers.clear()
        self._servers[listener] = pid

    def usual_ns(self, service: int) -> int:
        if not (endpoint := self._endpoints.get(service)):
            return 0
        so_far = endpoint.counts.cumsum()
        return (
            lower_bound(int(so_far.searchsorted(_USUAL_SHARE * so_far[-1])) + 1)
            if so_far[-1] >= _FEWEST
            else 0
        )

    def server(self, listener: int) -> int:
        return self._servers.get(listener, 0)

    def servers_named(self, comm: str, cgroup: str) -> list[int]:
        servers = (endpoint.server for endpoint in self._endpoints.values() if endpoint.server)
        return [pid for *name, pid in servers if name == [comm, cgroup]][-_MOST_NAMED:]
