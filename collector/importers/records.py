"""The record: one line of any scheduler trace, parsed but not yet seen beside its neighbours.

`name` and `other_name` are codes in `Names`, and 0 where the line gives none.
"""

from __future__ import annotations

import enum
import struct
import zlib

import numpy as np

from stallscope.collector.core.events import NO_CPU, NO_PRIO
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Array

# Linux's own limits are 2**22 and 8,192.
TID_LIMIT = 1 << 23
CPU_LIMIT = 8192
ANY_CPU = 1 << 16  # the length of a table that any CPU field can index
MOST_NAMES = 1_000_000
NO_TID = -1

# What a line says of where its event happened, and of the event. A parser may cache both as bytes.
_HEAD = [("cpu", "<u2"), ("context", "<u2"), ("current", "<i4"), ("current_name", "<u4"), ("pid", "<u4")]
_BODY = [
    *[("kind", "u1"), ("flags", "u1"), ("arg", "<u2"), ("prio", "<i2"), ("other_prio", "<i2")],
    *[("tid", "<u4"), ("other", "<u4"), ("name", "<u4"), ("other_name", "<u4")],
    *[("ref", "<u8"), ("wide", "<u8")],
]
RECORD = np.dtype([("time", "<i8"), ("order", "<i8"), *_HEAD, *_BODY])  # `order` settles ties in time
_pack_head, _pack_body = struct.Struct("<HHiII").pack, struct.Struct("<BBHhhIIIIQQ").pack

# Kinds of record. A trace's digest covers these numbers, so they never change.
UNREADABLE = 0
SKIPPED = 1  # an event of the type `name` that is not read
SWITCH = 2  # `tid` leaves in the state `flags` with `prio`; `other` follows with `other_prio`
WAKING = 3  # a wake-up of `tid` begins; it last ran on CPU `arg`
WAKEUP = 4  # `tid` is queued on CPU `arg`
WAKEUP_NEW = 5  # the same, for the first time
MIGRATE = 6  # `tid` moves from CPU `ref` to CPU `arg`
NEW_TASK, FORK = 7, 8  # `tid` is created
RENAME = 9  # `tid` is now called `name`
EXEC = 10  # the thread `other` execs, and is `tid` from now on
IRQ_ENTER = 11  # the interrupt `ref` begins, with the handler `other_name`
IRQ_EXIT = 12  # it ends; `flags` is 1 if it was handled
SET_PRIO = 13  # `tid` goes from `other_prio` to `prio` by priority inheritance; `flags` is 1 for a loan
# Of the item `wide` (0 if its address is hidden), with the function `other_name`, on the workqueue `ref`.
WORK_QUEUE, WORK_ACTIVATE, WORK_START, WORK_END = range(14, 18)
LOST = 18  # `ref` events of this CPU are missing up to the time `wide`
# Only KTR has these.
FOUND = 19  # `tid` is in the state `flags`, which it was not seen to enter
SEEN = 20  # `other` is on the CPU, and was not seen to arrive
FORGET = 21  # what `tid` does from now on is not known
OFF_CPU = 22  # half a context switch: `tid` leaves in the state `flags`
ON_CPU = 23  # the other half: `tid` arrives
LOAD = 24  # the run queue of CPU `arg` has changed


class IrqContext(enum.IntEnum):
    """What the CPU was executing, by the line's flags."""

    UNKNOWN = 0
    TASK = 1
    SOFTIRQ = 2
    HARD_IRQ = 3


def head(cpu: int, current: int, name: int = 0, pid: int = 0, context: int = IrqContext.UNKNOWN) -> bytes:
    if cpu >= CPU_LIMIT or current >= TID_LIMIT or pid >= TID_LIMIT:
        return NO_HEAD
    return _pack_head(cpu, context, current, name, pid)


def body(
    kind: int,
    tid: int = 0,
    name: int = 0,
    prio: int = NO_PRIO,
    flags: int = 0,
    other: int = 0,
    other_name: int = 0,
    other_prio: int = NO_PRIO,
    arg: int = 0,
    ref: int = 0,
    wide: int = 0,
) -> bytes:
    if tid >= TID_LIMIT or other >= TID_LIMIT or CPU_LIMIT <= arg != NO_CPU:
        return NO_BODY
    return _pack_body(kind, flags, arg, prio, other_prio, tid, other, name, other_name, ref, wide)


NO_HEAD = _pack_head(NO_CPU, 0, NO_TID, 0, 0)
NO_BODY = body(UNREADABLE)


def assemble(times: Array, heads: list[bytes], bodies: list[bytes]) -> Array:
    words = np.zeros((len(times), RECORD.itemsize // 8), "<i8")
    words[:, 0] = times
    words[:, 2:4] = np.frombuffer(b"".join(heads), "<i8").reshape(-1, 2)
    words[:, 4:] = np.frombuffer(b"".join(bodies), "<i8").reshape(-1, 5)
    return words.reshape(-1).view(RECORD)


class Names(dict[bytes, int]):
    """Gives each name a code made from its text, so that codes don't depend on the order of the lines."""

    def __init__(self) -> None:
        self.text: dict[int, bytes] = {0: b""}

    def __missing__(self, name: bytes) -> int:
        if len(self) >= MOST_NAMES:
            raise StallscopeError(f"The trace has over {MOST_NAMES:,} different names", "Import it in parts")
        code = zlib.crc32(name)
        while code in self.text:
            code = (code + 1) % 2**32
        self[name], self.text[code] = code, name[:256]
        return code
