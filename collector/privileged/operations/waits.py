"""Runs the iterators of the waits and requests probes."""

from __future__ import annotations

import struct

from .. import bpf
from ..inspection.permission import may_inspect, on_host
from ..keeper import Keeper

MOST_WANTED = 16
_ONLY = bytes(4)
_LOOKS = (("waits", "list_sleepers"), ("requests", "task_file"))


def _run(keeper: Keeper, probe: str, iterator: str) -> bytes:
    link = keeper.links.get((probe, f"iterator:{iterator}"))
    return b"" if link is None else bpf.iterate(link)


def _ask(keeper: Keeper, iterator: str, keys: list[int]) -> bytes:
    if len(keys) > MOST_WANTED or not all(0 <= key < 2**64 for key in keys):
        raise ValueError("too many keys, or one out of range")
    keeper.maps["wanted"].update(_ONLY, struct.pack(f"={len(keys)}Q", *keys))
    return _run(keeper, "waits", iterator)


def look(keeper: Keeper, fact_bytes: int, given_up_before: int) -> bytes:
    """Facts of the waits that go on. A polled lock that was given up on is listed a last time."""
    refusals, facts = keeper.maps["refusals"], [_run(keeper, *each) for each in _LOOKS]
    for tid in refusals.listed():
        if refusal := refusals.lookup(tid):
            facts.append(refusal[:fact_bytes])
            if struct.unpack_from("=8xq", refusal)[0] < given_up_before:
                refusals.delete(tid)
    return b"".join(facts)


def owners(keeper: Keeper, keys: list[int]) -> bytes:
    """Pairs of a key and a process that has it open."""
    return _ask(keeper, "task_file", keys)


def mutex_owners(keeper: Keeper, tids: list[int]) -> bytes:
    """Pairs of a thread that --inspect allows, and the owner of the mutex that it sleeps on."""
    allowed = [tid for tid in tids if may_inspect(keeper.option("waits", "inspect"), int(tid))]
    pairs = b""
    for first in range(0, len(allowed), MOST_WANTED):
        found = _ask(keeper, "list_mutex_owners", allowed[first : first + MOST_WANTED])
        for tid, owner in struct.iter_unpack("=QQ", found):
            pairs += struct.pack("=QQ", tid, owner and on_host(tid, owner))
    return pairs


OPERATIONS = {"look": look, "owners": owners, "mutex_owners": mutex_owners}
