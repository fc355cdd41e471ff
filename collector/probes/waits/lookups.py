"""Answers the questions of stalls/lookups.py through the keeper."""

from __future__ import annotations

import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.privileged.operations.waits import MOST_WANTED
from stallscope.collector.stalls.endpoints import Endpoints
from stallscope.collector.stalls.facts import AWAITING_KEY
from stallscope.collector.stalls.lookups import Lookups
from stallscope.schemas.rows import printable

NAME_BYTES = 768
_MOST_KEPT = 1024
_OWNERS_LAST_NS, _WAITERS_LAST_NS = 30 * 10**9, 2 * 10**9
# Looking through all open files may take this share of the time, and so much at once.
_SEARCH_SHARE, _MOST_CREDIT_NS = 0.002, 200 * 10**6


def parse_path(text: bytes) -> str:
    """Its parts come last first, and end with `/` unless the path was too long to keep whole."""
    parts = text.partition(b"\0\0")[0].split(b"\0")[::-1]
    whole = parts[0] == b"/"
    return printable(b"/".join([b"" if whole else b"...", *parts[whole:]])) if any(parts) else ""


def parse_text(text: bytes) -> str:
    """An abstract socket's name begins with a NUL, which is written as @."""
    abstract = text[:1] == b"\0" and text[1:2] not in (b"", b"\0")
    return printable(b"@" + text[1:] if abstract else text)


class KernelLookups(Lookups):
    def __init__(self, keeper: KeeperClient, endpoints: Endpoints, redact: bool) -> None:
        self._keeper, self._endpoints, self.redact = keeper, endpoints, redact
        self._names: dict[int, bytes] = {}
        self._owners: dict[int, tuple[int, list[int]]] = {}  # with when they were found
        self._credit_ns, self._credited_at = _MOST_CREDIT_NS, time.monotonic_ns()

    def _name(self, name: int) -> bytes:
        """The kernel keeps only the latest few hundred."""
        if name and (
            found := self._keeper.call("probes.lookup", "fact_names", struct.pack("=I", name).hex())
        ):
            if len(self._names) >= _MOST_KEPT:
                self._names.clear()
            self._names[name] = found.rstrip(b"\0") + b"\0\0"
        return self._names.get(name, b"")

    def path(self, name: int) -> str:
        return "" if self.redact else parse_path(self._name(name))

    def text(self, name: int) -> str:
        return parse_text(self._names.get(name) or self._name(name))

    def owners(self, key: int) -> Sequence[int]:
        self.find_owners([key])
        return self._owners.get(key, (0, []))[1]

    def find_owners(self, keys: Iterable[int]) -> None:
        """An answer is kept for a while, and after that until there is a better one."""
        now = time.monotonic_ns()
        stale = [
            key for key in keys if self._owners.get(key, (-_OWNERS_LAST_NS,))[0] <= now - _OWNERS_LAST_NS
        ]
        self._credit_ns = min(
            _MOST_CREDIT_NS, self._credit_ns + int((now - self._credited_at) * _SEARCH_SHARE)
        )
        self._credited_at = now
        if not (wanted := list(dict.fromkeys(filter(None, stale)))[:MOST_WANTED]) or self._credit_ns <= 0:
            return
        found = defaultdict(list)
        for key, pid in struct.iter_unpack("=QQ", self._keeper.call("waits.owners", wanted)):
            found[key].append(pid)
        self._credit_ns -= time.monotonic_ns() - now
        for key in wanted:
            earlier = self._owners.pop(key, (0, []))[1]
            # Who waits changes sooner than who has a file open.
            age_ns = _OWNERS_LAST_NS - _WAITERS_LAST_NS if key >> 32 << 32 == AWAITING_KEY else 0
            self._owners[key] = now - age_ns, list(dict.fromkeys(found[key])) or earlier
        for key in list(self._owners)[:-_MOST_KEPT]:
            del self._owners[key]

    def usual_ns(self, service: int) -> int:
        return self._endpoints.usual_ns(service)

    def server(self, listener: int) -> int:
        return self._endpoints.server(listener)

    def servers_named(self, comm: str, cgroup: str) -> Sequence[int]:
        return self._endpoints.servers_named(comm, cgroup)

    def memory_cgroup(self, pid: int) -> str:
        """On cgroup v1 it may differ from the one that names the thread."""
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/cgroup").read_bytes().splitlines():
                _, controllers, path = line.split(b":", 2)
                if b"memory" in controllers.split(b","):
                    return printable(path)
        return ""
