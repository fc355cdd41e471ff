"""Applications' thread pools. docs/workqueues.md says how they are found."""

from __future__ import annotations

import enum

from stallscope.schemas.columns import Column, Nested, Table, Tier
from stallscope.schemas.tables.sched import WINDOW_NS
from stallscope.schemas.tables.stacks import USER_STACK


class FoundBy(enum.StrEnum):
    STACK = "stack"  # its workers' stacks show a wait for work
    SHARING = "sharing"  # they sleep on one futex or descriptor
    IO_URING = "io_uring"


_THREAD = Column("thread", "UInt64", "the worker's id within its run")

THREAD_POOL_WINDOWS = Table(
    "thread_pool_windows",
    Tier.SUMMARY,
    "One pool of a process's threads in one window. Its four times sum to its workers' lives.",
    key=("pool_id",),
    since=4,
    columns=(
        WINDOW_NS,
        Column("pool_id", "UInt64", "its number within its run"),
        Column("pid", "UInt32", "its process"),
        Column("comm", "Text", "that process's name"),
        Column("cgroup", "Text", "that process's cgroup path"),
        Column("pool", "Text", "its threads' name; empty for those that each wait for work of their own"),
        Column("found_by", "Text", "stack, sharing or io_uring"),
        Column("syscall", "Text", "the system call in which they wait for work"),
        Column("sleep_kinds", "UInt8", "a bit for each `sleep_kind` of thread_intervals in which they do"),
        Column("threads", "UInt32", "the most at once"),
        Column("most_busy", "UInt32", "the most that were not parked at once, for 16 ms or more"),
        Column("running_ns", "UInt64", "their time on a CPU, or waiting for one"),
        Column("blocked_ns", "UInt64", "in any sleep but a wait for work"),
        Column("parked_ns", "UInt64", "waiting for work"),
        Column("unknown_ns", "UInt64", "not observed"),
        Column("observed", "Bool", "false if that was too much to say whether a worker was free"),
        Column("wakeups", "UInt32", "times that a parked worker was woken and got a CPU"),
        Column("wakeup_ns", "UInt64", "the summed times from those wake-ups until it ran"),
        Column("max_wakeup_ns", "UInt64", "the longest"),
    ),
    nested=(
        Nested(
            "workers",
            "those that were alive in the window",
            (
                _THREAD,
                Column("tid", "UInt32", "its tid"),
                Column("comm", "Text", "its name"),
                Column("parked_ns", "UInt64", "its time waiting for work"),
                Column("started", "Bool", "whether it was seen to start, and is in no earlier row"),
                Column("started_offset_ns", "Int64", "if so when, after `time`; it may be negative"),
                Column("ended", "Bool", "whether it exited in the window"),
                Column("ended_offset_ns", "Int64", "if so when, after `time`"),
            ),
        ),
        Nested(
            "blocks",
            "some of the long sleeps that only their stacks told from waits for work",
            (_THREAD, Column("offset_ns", "Int64", "when it began, after `time`; it may be negative")),
        ),
        Nested(
            "saturations",
            "the spans in which no worker was free; one that goes on has a piece in each window",
            (
                Column("offset_ns", "Int64", "when the piece began, after `time`; it may be negative"),
                Column("ns", "UInt64", "its length"),
                Column("earlier_ns", "UInt64", "the length of the span's earlier pieces"),
                Column("ongoing", "Bool", "whether it went on past the window"),
                Column(
                    "percent", "UInt8", "of the workers that were looked at, those that did the following"
                ),
                Column("doing", "Text", "as in stall_windows; empty if none was looked at"),
                Column("syscall", "Text", "the system call that they slept in"),
                Column("resource", "Text", "what they waited on, or why they were blocked"),
                Column("holder", "Text", "the name at the end of their chain, if that is no worker"),
                Column("holder_pid", "UInt32", "its process"),
                *USER_STACK,
            ),
        ),
    ),
)
