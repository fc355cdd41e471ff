"""Loading probes and reading their maps. Keys travel as hexadecimal."""

from __future__ import annotations

from .. import bpf
from ..keeper import Keeper


def share(keeper: Keeper, name: str) -> bpf.Map:
    return keeper.maps[name]


def iterate(keeper: Keeper, probe: str, target: str) -> bytes:
    return bpf.iterate(keeper.links[probe, f"iterator:{target}"])


def misses(keeper: Keeper) -> dict[str, int]:
    totals: dict[str, int] = {}
    for (probe, _), program in keeper.programs.items():
        totals[probe] = totals.get(probe, 0) + int(bpf.descriptor_info(program).get("recursion_misses", 0))
    return totals


def items(keeper: Keeper, name: str) -> bytes:
    return b"".join(key + value for key, value in keeper.maps[name].items())


def lookup(keeper: Keeper, name: str, keys: list[str]) -> bytes:
    """Like `items`, for those of the keys that the map has."""
    found = ((key, keeper.maps[name].lookup(key)) for key in map(bytes.fromhex, keys))
    return b"".join(key + value for key, value in found if value is not None)


OPERATIONS = {
    "load": Keeper.load,
    "extend": Keeper.extend,
    "share": share,
    "iterate": iterate,
    "misses": misses,
    "items": items,
    "lookup": lookup,
}
