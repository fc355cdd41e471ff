"""The words in which a stall is recorded, and the rules that the collector and `why` share."""

from __future__ import annotations

import enum

# The rule for a stall.
OF_WANTED = 0.25  # of the time that a thread ran or lost
OF_ELAPSED = 0.05  # of the time that it was observed
LONG_STALL = 500 * 10**6


class Evidence(enum.StrEnum):
    """How it is known that a sleeping thread had work to do."""

    NONE = ""
    CALL = "call"
    REQUEST = "request"
    RHYTHM = "rhythm"
    STACK = "stack"


class Resource(enum.StrEnum):
    NONE = ""
    FILE_LOCK = "file_lock"
    FUTEX = "futex"
    SOCKET = "socket"
    PIPE = "pipe"
    DISK = "disk"
    MEMORY = "memory"
    STOPPED = "stopped"
    KERNEL_LOCK = "kernel_lock"
    OTHER = "other"


class Doing(enum.StrEnum):
    """What a step of a chain was doing."""

    # Waiting for the next step, if that is known.
    LOCKING = "locking"  # the call says that it wanted a lock
    WAITING = "waiting"  # on a futex, for a signal or in the kernel, until the next step woke it
    REQUESTING = "requesting"
    WRITING = "writing"
    READING = "reading"
    CONNECTING = "connecting"
    AWAITING = "awaiting"  # the exit or the output of a process whose other output it has not read
    # Waiting for nobody.
    COMPUTING = "computing"
    NAPPING = "napping"
    IDLE = "idle"
    PARENTING = "parenting"  # waiting for a child to exit
    ASLEEP = "asleep"  # for nothing that is known
    UNKNOWN = "unknown"
    # Held up. A further step, whose doing is CAUSING, says by whom.
    STARVED = "starved"
    THROTTLED = "throttled"
    INTERRUPTED = "interrupted"
    BLOCKED = "blocked"
    RECLAIMING = "reclaiming"
    STOPPED = "stopped"
    CAUSING = "causing"
    DEADLOCKED = "deadlocked"  # it is an earlier step again
    REMOTE = "remote"  # it is on another host
    PROMPT = "prompt"  # and answered in good time, as `why` finds


ON_CPU = (
    Doing.COMPUTING,
    Doing.STARVED,
    Doing.THROTTLED,
    Doing.INTERRUPTED,
    Doing.RECLAIMING,
)  # or wanting one

# The reasons of stack_windows for which a thread waits for a disk, or for memory.
DISK_REASONS = (
    "block I/O",
    "block I/O throttling",
    "block queue full",
    "direct I/O drain",
    "journal",
    "page lock",
    "page read",
    "page writeback",
)
DIRTY_THROTTLING = "dirty page throttling"
MEMORY_RESOURCES = {
    "memory reclaim": "reclaim",
    "memory compaction": "compaction",
    "swap": "swap-in",
    DIRTY_THROTTLING: "dirty throttling",
}
CGROUP_LIMIT = "the limit of "  # before a cgroup's path
# Blocks that a thread chose.
CHOSEN_REASONS = ("child process", "timer", "idle kernel thread")
# Whoever ends one of these cuts it short; the sleeper was not waiting for them.
NAPS = ("nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend", "rt_sigtimedwait")
FOR_CHILDREN = ("wait4", "waitid")

UNUSUAL_TIMES = 8  # the usual, from which a request or a sleep is far longer
SLOW_DISK_NS = 10 * 10**6  # for a request


def is_filled(own_ns: int, others_ns: int, blocked_ns: int) -> bool:
    """Whether others' requests, by their time in flight, account for a wait for a disk."""
    return others_ns > 0 and others_ns >= max(own_ns, blocked_ns)


def is_slow(flight_ns: int, requests: int) -> bool:
    return requests > 0 and flight_ns >= SLOW_DISK_NS * requests


def is_at_limit(reason: str, frames: str) -> bool:
    """Whether a block in reclaim was for a cgroup's limit, and not for the host's memory."""
    return reason == "memory reclaim" and ("mem_cgroup" in frames or "over_high" in frames)
