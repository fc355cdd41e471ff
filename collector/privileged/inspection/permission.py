"""Whose memory --inspect lets the keeper read, and threads' ids across pid namespaces."""

from __future__ import annotations

import os
from contextlib import suppress
from fnmatch import fnmatchcase


def status_of(tid: object, field: bytes) -> list[int]:
    with open(f"/proc/{tid}/status", "rb") as lines:
        return next([*map(int, line.split()[1:])] for line in lines if line.startswith(field + b":"))


def may_inspect(who: str, tid: int) -> bool:
    if who in ("all", "off"):
        return who == "all"
    with suppress(OSError):
        if who.startswith("pid:"):
            (pid,) = status_of(tid, b"Tgid")
            while pid and pid != int(who[4:]):
                (pid,) = status_of(pid, b"PPid")
            return pid != 0
        # As for --cgroup: one stands for those below it, and with no leading slash may be at any depth.
        glob = (who if who.startswith(("/", "*")) else f"*/{who}").rstrip("/")
        with open(f"/proc/{tid}/cgroup", errors="surrogateescape") as lines:
            return any(fnmatchcase(line.rstrip("\n").split(":", 2)[2] + "/", f"{glob}/*") for line in lines)
    return False


def on_host(waiter: int, owner: int) -> int:
    """A lock holds its owner's tid as the process sees it, which in a container is not the host's."""
    with suppress(OSError):
        if len(status_of(waiter, b"NSpid")) == 1:
            return owner
        for tid in os.listdir(f"/proc/{waiter}/task"):
            if status_of(tid, b"NSpid")[-1] == owner:
                return int(tid)
    return 0
