"""Which connections a report is about, and which host is at their other end."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stallscope.analysis.shared.queries import Queries, parts_of, unless
from stallscope.analysis.shared.scope import Scope
from stallscope.common.errors import UsageError

SQL, PARTS = Queries(__package__), parts_of(__package__)
KEY = ("host", "local", "peer", "tos", "transport")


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

    def bind(self, scope: Scope) -> Scope:
        """The scope in which this package's queries can be run."""
        unused = unless(local_within=self.locals, peer_within=self.peers, tos_listed=self.tos)
        return scope.binding(
            **PARTS | unused, local_networks=self.locals, peer_networks=self.peers, tos_values=self.tos
        )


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
