"""Stalls that a collector resolved, and services' requests. docs/why.md has the rules."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Lifetime, Nested, Table, Tier
from stallscope.schemas.histogram import histogram
from stallscope.schemas.tables.sched import THREAD, WINDOW_NS
from stallscope.schemas.tables.stacks import USER_STACK

_RESOURCE = (
    Column("resource_kind", "Text", "what sort of thing it waited on; empty for a CPU"),
    Column("resource", "Text", "its path, addresses or name; empty if not known, or with --redact"),
)

STALL_WINDOWS = Table(
    "stall_windows",
    Tier.SUMMARY,
    "One long wait or episode, as far as it had got by a window's end. Its latest row is the whole of it.",
    key=("stall",),
    lifetime=Lifetime.HISTORY,
    since=3,
    columns=(
        WINDOW_NS,
        Column("stall", "UInt64", "its number within its run", rising=True),
        *THREAD,
        Column("began_offset_ns", "Int64", "when it began, after `time`; negative if before"),
        Column("span_ns", "UInt64", "from there to its end, or to the window's"),
        Column("lost_ns", "UInt64", "the part of that in which the thread or its request waited"),
        Column("waits", "UInt32", "how many waits or requests that was"),
        Column("ongoing", "Bool", "whether it went on past the window"),
        Column("stalled", "Bool", "false if it may have been idleness, or has no culprit"),
        Column("evidence", "Text", "call, request, rhythm or stack; empty if there is none, or for a CPU"),
        *_RESOURCE,
        Column("role", "Text", "client or server, if it is of a request"),
        Column("usual_ns", "UInt64", "the usual length of such a request; 0 if not known"),
        Column(
            "connection", "UInt64", "a hash of the TCP connection on which the chain leaves the host; or 0"
        ),
        Column("sequence", "UInt32", "where on that connection the request ends"),
        Column("served_connection", "UInt64", "the same hash, for a request that came from another host"),
        Column("served_sequence", "UInt32", "where on that connection the request ends"),
        Column("kind", "Text", "the culprit's kind"),
        Column("name", "Text", "the culprit's name"),
        Column("relation", "Text", "what the culprit is to the thread"),
        Column("culprit_pid", "UInt32", "the culprit's process; 0 if it is none"),
        Column("culprit_tid", "UInt32", "the culprit's thread; 0 if it is none, or not known"),
        Column("culprit_cgroup", "Text", "the culprit's cgroup"),
        Column("nice", "UInt8", "the thread's nice value, if it is over 0 and known; else 0", since=6),
    ),
    nested=(
        Nested(
            "steps",
            "the thread, and then each that the one before waited for",
            (
                *THREAD[1:],
                Column("doing", "Text", "what it was doing for most of that time"),
                Column("syscall", "Text", "the system call that it slept in"),
                *_RESOURCE,
                Column("reason", "Text", "why it was blocked, or the interrupt that took its CPU"),
                Column("percent", "UInt8", "for the last, its share of the CPU or disk that it took"),
                Column("unread", "Bool", "whether it had yet to read the request"),
                Column("workers", "UInt16", "if it is one of a pool that was all busy, how many those were"),
                *USER_STACK,
                Column("process", "Text", "its process's name; empty if not known", since=6),
            ),
        ),
    ),
)

REQUEST_WINDOWS = Table(
    "request_windows",
    Tier.SUMMARY,
    "The requests that one program had answered at one endpoint in one window, as client or as server.",
    key=("service",),
    since=3,
    columns=(
        WINDOW_NS,
        Column("service", "UInt64", "a hash of the name, cgroup, role and endpoint"),
        Column("pid", "UInt32", "one of its processes"),
        Column("comm", "Text", "their name"),
        Column("cgroup", "Text", "their cgroup path"),
        Column("role", "Text", "client or server"),
        Column("endpoint", "Text", "the server's address and port, or its Unix socket's path"),
        Column("count", "UInt32", "requests that were answered"),
        Column("total_ns", "UInt64", "their summed lengths"),
        Column("longest_ns", "UInt64", "the longest"),
    ),
    nested=(histogram("lengths", "those requests by length"),),
)
