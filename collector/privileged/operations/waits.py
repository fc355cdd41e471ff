"""Runs the iterators of the waits and requests probes. Only here is it decided whose memory is read."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from fnmatch import fnmatchcase

from .. import bpf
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
            pairs += struct.pack("=QQ", tid, owner and _on_host(tid, owner))
    return pairs


def _status(tid: object, field: bytes) -> list[int]:
    with open(f"/proc/{tid}/status", "rb") as lines:
        return next([*map(int, line.split()[1:])] for line in lines if line.startswith(field + b":"))


def may_inspect(who: str, tid: int) -> bool:
    if who in ("all", "off"):
        return who == "all"
    with suppress(OSError):
        if who.startswith("pid:"):
            (pid,) = _status(tid, b"Tgid")
            while pid and pid != int(who[4:]):
                (pid,) = _status(pid, b"PPid")
            return pid != 0
        # As for --cgroup: one stands for those below it, and with no leading slash may be at any depth.
        glob = (who if who.startswith(("/", "*")) else f"*/{who}").rstrip("/")
        with open(f"/proc/{tid}/cgroup", errors="surrogateescape") as lines:
            return any(fnmatchcase(line.rstrip("\n").split(":", 2)[2] + "/", f"{glob}/*") for line in lines)
    return False


def _on_host(waiter: int, owner: int) -> int:
    """A mutex holds its owner's tid as the process sees it, which in a container is not the host's."""
    with suppress(OSError):
        if len(_status(waiter, b"NSpid")) == 1:
            return owner
        for tid in os.listdir(f"/proc/{waiter}/task"):
            if _status(tid, b"NSpid")[-1] == owner:
                return int(tid)
    return 0


OPERATIONS = {"look": look, "owners": owners, "mutex_owners": mutex_owners}
