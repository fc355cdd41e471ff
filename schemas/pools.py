"""Worker pools: their numbers in events, and their names in rows."""

from __future__ import annotations

import enum
import re

from stallscope.schemas.columns import NULL_U16

NO_POOL = NULL_U16


class PoolBit(enum.IntEnum):
    """A pool is its CPU, or its id if unbound, with these."""

    NUMBER = (1 << 13) - 1  # a mask
    HIGH = 1 << 13
    UNBOUND = 1 << 14
    BH = 1 << 15


_WORKER_NAME = re.compile(r"kworker/(u?)([0-9]{1,4}):[0-9]+(H?)")


def pool_name(pool: int) -> str:
    if pool == NO_POOL:
        return ""
    prefix = "u" if pool & PoolBit.UNBOUND else "bh" if pool & PoolBit.BH else "cpu"
    return f"{prefix}{pool & PoolBit.NUMBER}{'H' if pool & PoolBit.HIGH else ''}"


def pool_of_worker(comm: str) -> int:
    """The kernel names a worker after its pool."""
    if not (found := _WORKER_NAME.match(comm)):
        return NO_POOL
    return int(found[2]) & PoolBit.NUMBER | PoolBit.UNBOUND * bool(found[1]) | PoolBit.HIGH * bool(found[3])
