"""What a collector says about itself, and the one list of ways to lose data."""

from __future__ import annotations

import enum
from typing import NamedTuple

from stallscope.schemas.columns import Column, Nested, Table, Tier
from stallscope.schemas.tables.sched import WINDOW_NS


class ProbeState(enum.IntEnum):
    ACTIVE = 0
    UNAVAILABLE = 1
    OFF = 2


# How an active probe's reason begins if it lists what an imported trace did not record.
TRACE_LACKS = "the trace did not record "


class ProbeStatus(NamedTuple):
    """A probe's stored state. Batch format 1 has one text for all that is said of it, read only here."""

    state: str = "not recorded"
    reason: str = ""

    @property
    def active(self) -> bool:
        return self.state == "active"

    @property
    def settings(self) -> str:
        """An active probe's come first, before a semicolon and its limits."""
        return self.reason.partition(";")[0]

    @property
    def lacks_events(self) -> bool:
        return self.reason.startswith(TRACE_LACKS)


# Each loss is counted under the probe that it touches, or under "collector".
LOSSES = {
    "ring_full": "events dropped because a CPU's ring was full",
    "late": "events that arrived after their time had been accounted",
    "unreported": "events that the kernel never reported, seen from the next one not fitting",
    "corrupt": "records that were damaged, and were dropped",
    "recursion": "probe runs that the kernel skipped because the probe was already running",
    "map_full": "updates dropped because a map in the kernel was full",
    "shed": "events skipped because the collector could not keep up",
    "stack_rate": "stacks not taken because of the rate cap; their time is kept",
    "stack_store": "stacks that could not be taken or stored; their time is kept",
    "fact_full": "long waits whose resource is not known, because their ring was full",
    "stall_bound": "stalls that have no record, because a window had too many",
    "unwinder": "times that the unwinder crashed or overran, so user stacks may be missing",
    "pool_bound": "thread pools that have no row, because a window had too many",
    "trace_gap": "events that an imported trace says it lost",
    "unreadable_line": "lines of an imported trace that could not be read",
    "spool_summary": "summary batches dropped because the spool was full",
    "spool_detail": "detail batches dropped because the spool was full",
}

HEALTH = Table(
    "health",
    Tier.SUMMARY,
    "One row for every window that a collector observed, so also the host's coverage.",
    key=(),
    columns=(
        WINDOW_NS,
        Column("kernel", "Text", "the kernel's release"),
        Column("machine", "Text", "the CPU architecture"),
        Column("cpus", "UInt16", "CPUs online"),
        Column("version", "Text", "the version of stallscope"),
        Column("source", "Text", "live, or the format of the imported trace"),
        Column("detail", "Text", "the detail mode: always, triggered or off"),
        Column("last", "Bool", "whether the run ended cleanly with this window"),
        Column("events", "UInt64", "events accounted"),
        Column("detail_batches", "UInt64", "detail batches that the run had made before this row"),
    ),
    nested=(
        Nested(
            "probes",
            "each probe's state",
            (
                Column("name", "Text", "the probe"),
                Column("state", ProbeState, "active, unavailable or off"),
                Column("reason", "Text", "why it is unavailable, or how an active one is set or limited"),
            ),
        ),
        Nested(
            "losses",
            "what was lost in the window",
            (
                Column("probe", "Text", "the probe whose data it touches, or collector"),
                Column("name", "Text", "how it was lost"),
                Column("count", "UInt64", "how many"),
            ),
        ),
        Nested(
            "labels",
            "the collector's labels",
            (Column("name", "Text", "the label"), Column("value", "Text", "its value")),
        ),
    ),
)
