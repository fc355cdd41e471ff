"""The record: one line of any scheduler trace, parsed but not yet seen beside its neighbours.

SWITCH      `tid` leaves in the state `flags` with `prio`; `other` follows with `other_prio`
WAKING      a wake-up of `tid` begins; it last ran on CPU `arg`
WAKEUP      `tid` is queued on CPU `arg`
WAKEUP_NEW  the same, for the first time
MIGRATE     `tid` moves from CPU `ref` to CPU `arg`
NEW_TASK    `tid` is created; FORK says the same
RENAME      `tid` is now called `name`
EXEC        the thread `other` execs, and is `tid` from now on
IRQ_ENTER   the interrupt `ref` begins, with the handler `other_name`
IRQ_EXIT    it ends; `flags` is 1 if it was handled
SET_PRIO    `tid` goes from `other_prio` to `prio` by priority inheritance; `flags` is 1 if that is a loan
WORK_*      the item `wide` with the function `other_name` is queued on the workqueue `ref`, and so on;
            `wide` is 0 if the kernel hid the address
LOST        `ref` events of this CPU are missing up to the time `wide`

KTR has these too:

FOUND       `tid` is in the state `flags`, which it was not seen to enter
SEEN        `other` is on the CPU, and was not seen to arrive
FORGET      what `tid` does from now on is not known
OFF_CPU     half a switch: `tid` leaves in the state `flags`
ON_CPU      the other half: `tid` arrives
LOAD        the run queue of CPU `arg` has changed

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
MOST_NAMES = 1_000_000
NO_TID = -1

# What a line says of where its event happened, and of the event. Parsers cache both as bytes.
_HEAD = [("cpu", "<u2"), ("context", "<u2"), ("current", "<i4"), ("current_name", "<u4"), ("pid", "<u4")]
_BODY = [
    *[("kind", "u1"), ("flags", "u1"), ("arg", "<u2"), ("prio", "<i2"), ("other_prio", "<i2")],
    *[("tid", "<u4"), ("other", "<u4"), ("name", "<u4"), ("other_name", "<u4")],
    *[("ref", "<u8"), ("wide", "<u8")],
]
RECORD = np.dtype([("time", "<i8"), ("order", "<i8"), *_HEAD, *_BODY])  # `order` settles ties in time
_pack_head, _pack_body = struct.Struct("<HHiII").pack, struct.Struct("<BBHhhIIIIQQ").pack

(
    UNREADABLE,
    SKIPPED,  # an event of the type `name` that is not read
    SWITCH,
    WAKING,
    WAKEUP,
    WAKEUP_NEW,
    MIGRATE,
    NEW_TASK,
    FORK,
    RENAME,
    EXEC,
    IRQ_ENTER,
    IRQ_EXIT,
    SET_PRIO,
    WORK_QUEUE,
    WORK_ACTIVATE,
    WORK_START,
    WORK_END,
    LOST,
    FOUND,
    SEEN,
    FORGET,
    OFF_CPU,
    ON_CPU,
    LOAD,
) = range(25)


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
