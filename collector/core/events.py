"""The event: one fixed-size record, the same from live probes and from imported traces.

SWITCH      `tid` leaves in the TaskState `flags`, in system call `arg`, with stack `ref` and `prio`;
            `other` follows, with `other_prio`. `group` is its scheduling group, or a SleepKey if it sleeps
RUNNING     `other` is seen on the CPU, with `other_prio`; `flags` may be IF_UNKNOWN
WAKEUP      `tid` is queued on CPU `arg` with `group` and `prio`, by the task `other` or the interrupt `ref`;
            `flags` is NEW after a fork. With both, `other` sent the packet that the softirq `ref` received
MIGRATE     `tid` moves to CPU `arg`
FOUND       the census finds `tid` in the TaskState `flags` on `cpu`, in system call `arg`, with `prio`;
            `other` is the kernel's count of its switches
IRQ_ENTER   the interrupt `ref` begins
IRQ_EXIT    it ends; `flags` is 1 if it was handled
THROTTLE    `group` is throttled on CPU `arg` (`flags` 1), or is no longer (0)
IDENTITY    `words` are the pid, a mark of its birth and two cgroup ids of `tid`, each 0 if not known;
            `flags` are NEW, KERNEL, USER and WHOLE_PROCESS
NAME        `text` is the comm of `tid`; `flags` may be NO_FAMILY, as after an exec
FAMILY      `tid` is in a process that was forked from the process `other`, and runs the same program
SWAP_TIDS   the thread `other` execs, and swaps tids with its leader `tid`
FORGET      an imported trace does not say what `tid` does from here to its next event
CHECK       from here to the time `wide[0]`, a census lists at least every thread that is not asleep. It is
            fed with that census, and after all other events up to that time
WAKING      the task `other` or the interrupt `ref` begins to wake `tid`. The next WAKEUP of `tid`, which may
            be on another CPU, takes these two from it in place of its own

Notes say what was found out by other means. One that comes late counts from where the accounting stands.

STACK_READ  from the time `wide[1]` to here, `tid` was blocked with the stack `ref`
WORK_SITE   the workqueue site `site` runs the function that `words[0]` stands for
WORK_ANSWER the item `wide[0]` that was queued at the time `wide[1]` is still pending (`flags` 1) or is not

native/event.h has the same. `tid` is always a thread id, or 0 for the idle task and for none.
Kinds from 32 up belong to other probes. An imported trace may give UNKNOWN_TID as who is on a CPU, and NO_CPU
as where a thread is queued.
"""

from __future__ import annotations

import enum

import numpy as np

from stallscope.schemas.rows import Array

EVENT = np.dtype(
    [
        ("time", "<i8"),  # monotonic ns
        ("cpu", "<u2"),  # in the ring, the sequence stamp
        ("kind", "u1"),
        ("flags", "u1"),
        ("tid", "<u4"),
        ("other", "<u4"),
        ("ref", "<u4"),
        ("group", "<u2"),
        ("arg", "<u2"),
        ("prio", "<i2"),
        ("other_prio", "<i2"),
    ]
)
# The last 16 bytes, as the kinds that don't use the named fields see them.
PAYLOAD = np.dtype(
    {"names": ["words", "wide", "text"], "formats": [("<u4", 4), ("<u8", 2), "S16"], "offsets": [16, 16, 16]}
)


class Kind(enum.IntEnum):
    # Up to WAKEUP, `other` is a thread id.
    SWITCH = 1
    RUNNING = 2
    WAKEUP = 3
    MIGRATE = 4
    FOUND = 5
    IRQ_ENTER = 6
    IRQ_EXIT = 7
    THROTTLE = 8
    IDENTITY = 9
    NAME = 10
    SWAP_TIDS = 11
    FORGET = 12
    CHECK = 13
    WAKING = 14
    FAMILY = 15
    STACK_READ = 16
    WORK_SITE = 17
    WORK_ANSWER = 18


class Flag(enum.IntEnum):
    NEW = 1
    KERNEL = 2
    WHOLE_PROCESS = 4
    IF_UNKNOWN = 8
    USER = 16  # an imported thread is not the kernel's, whatever its name
    NO_FAMILY = 32


class SleepKey(enum.IntEnum):
    MUTEX = 0x100
    TIMED = 0x200  # above 8 bits of a hash of the futex's address
    FOR_WORK = 0x400  # of a worker of io_uring that has none


class TaskState(enum.IntEnum):
    R = 0  # also preempted after setting a sleep state
    S = 1
    D = 2
    I = 3  # noqa: E741
    T = 4
    TRACED = 5
    P = 6
    X = 7  # its last switch, whether it leaves a zombie or not


TASK_STATE_LETTERS = ("", "S", "D", "I", "T", "t", "P", "X")


class Layer(enum.IntEnum):
    """An interrupt is `layer << LAYER_SHIFT | number`. A higher layer can nest in a lower one."""

    SOFTIRQ = 1
    VECTOR = 2
    DEVICE = 3


LAYER_SHIFT = 24
SYSCALL_NONE = 0xFFFF
SYSCALL_UNKNOWN = 0xFFFE
NO_CPU = 0xFFFF
NO_PRIO = 0x7FFF
UNKNOWN_TID = 0xFFFFFFFF


def take(records: Array, indexes: Array) -> Array:
    return _opaque(records).take(indexes).view(records.dtype)


def join(parts: list[Array]) -> Array:
    return np.concatenate([_opaque(part) for part in parts]).view(parts[0].dtype)


def _opaque(records: Array) -> Array:
    # numpy copies a structured array field by field, several times slower than whole records.
    return records.view(f"V{records.itemsize}")


def enum_constants(**prefixes: type[enum.IntEnum]) -> dict[str, int]:
    """Each member as the C macro PREFIX_NAME."""
    return {f"{prefix}_{item.name}": item.value for prefix, items in prefixes.items() for item in items}


def c_constants() -> dict[str, int]:
    return {
        **enum_constants(EVENT=Kind, FLAG=Flag, STATE=TaskState, LAYER=Layer, SLEEP_KEY=SleepKey),
        "EVENT_BYTES": EVENT.itemsize,
        "LAYER_SHIFT": LAYER_SHIFT,
        "SYSCALL_NONE": SYSCALL_NONE,
        "SYSCALL_UNKNOWN": SYSCALL_UNKNOWN,
    }
