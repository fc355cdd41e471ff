"""The kernel stacks in which threads left the CPU.

Every row holds its own frames. A batch sends each distinct text once and the store keeps a dictionary
of them, so this is cheap, and no lost batch, expiry or late capture can part a row from its frames.

A thread's blocked time by reason. While the probe is active, this sums to its `blocked_ns`:

    SELECT reason, sum(blocked_ns) FROM stack_windows WHERE host = ... AND run = ... AND thread = ...
    GROUP BY reason

The reason and frames of one interval. A piece has the same key as its piece of thread_intervals:

    SELECT i.time, s.reason, splitByChar(';', s.frames) FROM thread_intervals AS i
    LEFT JOIN stack_intervals AS s USING (host, run, thread, time)

Where a stack is missing, `stack` is 0, `frames` is empty and `reason` is one of `NoStack`.
"""

from __future__ import annotations

import enum

from stallscope.schemas.columns import Column, Lifetime, Table, Tier
from stallscope.schemas.tables.sched import THREAD, WINDOW_NS

FRAME_SEPARATOR = ";"


class StackState(enum.IntEnum):
    """How a thread left the CPU."""

    BLOCKED = 0
    SLEEP = 1
    PREEMPTED = 2


class NoStack(enum.StrEnum):
    RATE = "no stack: rate cap"
    STORE = "no stack: not stored"
    UNSEEN = "no stack: began unobserved"
    UNWANTED = "no stack: not in --stacks"


USER_STACK = (
    Column("user_frames", "Text", "the program's functions, innermost first, joined by semicolons", since=4),
    Column("user_locations", "Text", "for each of those, its file and offset, and its source line", since=4),
)
_STACK = (
    Column("state", StackState, "how it left the CPU: blocked, sleep or preempted"),
    Column("syscall", "Text", "the system call that it was in; empty if in none, ? if not recorded"),
    Column("stack", "UInt64", "a hash of `frames`, so the same on every host and boot; 0 if there is none"),
    Column("reason", "Text", "what it waited for, judged from the frames; or `no stack: ` and why"),
    Column("frames", "Text", "kernel functions, innermost first, joined by semicolons"),
    Column("sites", "Text", "the same frames as `symbol+offset [module]`"),
    *USER_STACK,
)

STACK_WINDOWS = Table(
    "stack_windows",
    Tier.SUMMARY,
    "The time that one thread spent off the CPU in one stack in one window.",
    key=("thread", "state", "syscall", "variant"),
    lifetime=Lifetime.THREAD,
    columns=(
        WINDOW_NS,
        *THREAD,
        *_STACK,
        Column(
            "variant",
            "UInt64",
            "a hash of `sites`, `reason` and the user stack, which tells rows of one stack apart",
        ),
        Column("count", "UInt32", "times it left the CPU here in the window"),
        Column("blocked_ns", "UInt64", "in uninterruptible sleep"),
        Column("sleep_ns", "UInt64", "in any other sleep"),
        Column("wait_ns", "UInt64", "runnable: after the preemption, or from the wake-up until it ran"),
        Column("longest_ns", "UInt64", "the longest absence that reaches into the window, from its start"),
    ),
)

STACK_INTERVALS = Table(
    "stack_intervals",
    Tier.DETAIL,
    "The stack of one piece of thread_intervals. The pieces of one absence from the CPU, which include "
    "the wait after its wake-up, share `time` less `earlier_ns`.",
    key=("thread",),
    grouped_by=("thread",),
    columns=(
        *THREAD,
        Column("duration_ns", "UInt64", "the length of this piece; never 0"),
        Column("earlier_ns", "UInt64", "how long the thread had been off the CPU before this piece"),
        Column("woken", "Bool", "whether this piece is the wait for a CPU after the wake-up"),
        Column("ended", "Bool", "whether the thread got a CPU at the end of this piece"),
        *_STACK,
    ),
)
