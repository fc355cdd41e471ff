"""A fleet's top rows in two passes: a narrow one finds their hosts, and the full query reads only those.

The first pass groups by one integer, which is several times faster than by the columns that it stands
for. From the top, its bits are the host's place among the scope's, a hash of the rest, and a kind.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from stallscope.analysis.shared.scope import Scope

_HOST_BITS = 20
_KIND_BITS = 3
_HOST_SHIFT = 64 - _HOST_BITS
_FEWEST_HOSTS_PER_ROW = 2

_PLACE = "transform(toString(host), {ranked_hosts:Array(String)}, {host_places:Array(UInt32)}, toUInt32(0))"
HOST_PLACE = f"bitShiftLeft(toUInt64({_PLACE}), {_HOST_SHIFT})"
KEY_HOST = f"bitShiftRight(key, {_HOST_SHIFT})"
KEY_KIND = f"bitAnd(key, {2**_KIND_BITS - 1})"


def is_worthwhile(scope: Scope) -> bool:
    return 0 < scope.selection.top * _FEWEST_HOSTS_PER_ROW < len(scope.host_names) < 2**_HOST_BITS


def group_key(place: str, kind: str, hashed: str) -> str:
    """Two groups of one host and kind share a key once in 2^41 pairs. No time is miscounted by that."""
    middle = f"bitShiftLeft(bitShiftRight({hashed}, {_HOST_BITS + _KIND_BITS}), {_KIND_BITS})"
    return f"{place} + {middle} + toUInt8({kind})"


def with_places(scope: Scope) -> Scope:
    """The scope in which HOST_PLACE can be used."""
    places = {"ranked_hosts": scope.host_names, "host_places": range(len(scope.host_names))}
    return replace(scope, bound={**scope.bound, **places})


def only(scope: Scope, hosts: Iterable[str]) -> Scope:
    return replace(scope, selection=replace(scope.selection, hosts=sorted(set(hosts))))
