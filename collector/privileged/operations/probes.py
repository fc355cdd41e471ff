"""Loading probes and reading their maps."""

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
        totals[probe] = totals.get(probe, 0) + bpf.recursion_misses(program)
    return totals


def lookup(keeper: Keeper, name: str, key: str) -> bytes:
    """The key is in hexadecimal. Empty if the map does not have it."""
    return keeper.maps[name].lookup(bytes.fromhex(key)) or b""


OPERATIONS = {
    "load": Keeper.load,
    "extend": Keeper.extend,
    "share": share,
    "iterate": iterate,
    "misses": misses,
    "lookup": lookup,
}
