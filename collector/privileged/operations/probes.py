"""Loading probes and reading their maps."""

from __future__ import annotations

import struct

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


def take_sums(keeper: Keeper, period: str, sums: str) -> bytes:
    """Has a probe begin a new period, and takes the sums of earlier ones. A key begins with its period."""
    periods, table = keeper.maps[period], keeper.maps[sums]
    now = struct.pack("=I", (struct.unpack("=I", periods.lookup(bytes(4)) or bytes(4))[0] + 1) % 2**32)
    periods.update(bytes(4), now)
    taken = []
    for key in table.listed():
        if not key.startswith(now):
            taken.append(table.lookup(key) or b"")
            table.delete(key)
    return b"".join(taken)


OPERATIONS = {
    "load": Keeper.load,
    "extend": Keeper.extend,
    "share": share,
    "iterate": iterate,
    "misses": misses,
    "lookup": lookup,
    "take_sums": take_sums,
}
