"""Which connections a report is about, and which host is at their other end."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from stallscope.analysis.shared.scope import Scope, moment
from stallscope.common import times
from stallscope.common.errors import UsageError

KEY = ("host", "local", "peer", "tos", "transport")
_ADDRESSES_LAST = times.HOUR  # collectors repeat them more often than this


@dataclass(frozen=True)
class Lanes:
    locals: Sequence[str] = ()  # networks; one address is the smallest
    peers: Sequence[str] = ()
    tos: Sequence[int] = ()

    @classmethod
    def parse(cls, locals: Iterable[str], peers: Iterable[str], tos: Iterable[str]) -> Lanes:
        return cls(
            [_network("--local", text) for text in locals],
            [_network("--peer", text) for text in peers],
            [_tos(text) for text in tos],
        )

    def __bool__(self) -> bool:
        return bool(self.locals or self.peers or self.tos)

    def bind(self, scope: Scope) -> Scope:
        """The scope in which `condition` can be used."""
        given = {"local_networks": self.locals, "peer_networks": self.peers, "lanes": self.tos}
        return replace(scope, bound={**scope.bound, **given})

    def condition(self, scope: Scope) -> str:
        """For the selected rows of rds_windows."""
        conditions = [scope.windows]
        for column, networks in (("local", self.locals), ("peer", self.peers)):
            if networks:
                within = f"isIPAddressInRange(toString({column}), network)"
                conditions.append(f"arrayExists(network -> {within}, {{{column}_networks:Array(String)}})")
        if self.tos:
            conditions.append("tos IN {lanes:Array(UInt8)}")
        return " AND ".join(conditions)


ALL_LANES = Lanes()


def _network(flag: str, text: str) -> str:
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        network = None
    if network is None or "%" in text:
        raise UsageError(
            f"{flag} {text!r} is not an IP address or network",
            "Write it as in 10.8.0.1, 10.8.0.0/24 or fd00:8::1",
        )
    if network.version == 6 and (mapped := ipaddress.IPv6Address(network.network_address).ipv4_mapped):
        return f"{mapped}/{network.prefixlen - 96}"  # as it is stored
    return str(network)


def _tos(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 3 and int(text) <= 255):
        raise UsageError(f"--tos {text!r} is not a type of service", "Give a whole number from 0 to 255")
    return int(text)


class Owners:
    """Which host has an address, among all hosts, selected or not."""

    def __init__(self, scope: Scope) -> None:
        rows = scope.query(
            f"""SELECT DISTINCT host, address FROM rds_addresses
                WHERE time >= {moment("earliest")} AND time < {moment("until")}
                UNION DISTINCT
                SELECT DISTINCT host, local AS address FROM rds_windows WHERE {scope.overlaps()}""",
            earliest=max(0, scope.start - _ADDRESSES_LAST),
        )
        self._selected = set(scope.host_names)
        self._hosts: defaultdict[str, set[str]] = defaultdict(set)
        for row in rows:
            self._hosts[row["address"]].add(row["host"])
        self._hosts.pop("::", None)  # of sends that failed for want of an address

    def of(self, address: str, seen_from: str | None = None) -> str | None:
        """None if no host has it, or several do: clusters often reuse one private network."""
        hosts = self._hosts.get(address, set())
        if seen_from in hosts:
            return seen_from
        if address.startswith("127.") or address == "::1":
            return seen_from
        hosts = hosts & self._selected - {seen_from} or hosts
        return next(iter(hosts)) if len(hosts) == 1 else None
