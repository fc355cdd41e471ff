"""Which tables are rolled up, by what, and how each column merges. A column with no rule is summed.

A rollup has its table's columns, so the same queries read both. Rules are ClickHouse aggregates of the
column `{0}`. Inside a nested group they name its columns `its_NAME`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from stallscope.schemas.columns import Table
from stallscope.schemas.tables.disk import DISK_WINDOWS
from stallscope.schemas.tables.health import HEALTH
from stallscope.schemas.tables.rds import RDS_WINDOWS
from stallscope.schemas.tables.sched import CPU_WINDOWS, THREAD_WINDOWS
from stallscope.schemas.tables.stacks import STACK_WINDOWS
from stallscope.schemas.tables.stalls import REQUEST_WINDOWS
from stallscope.schemas.tables.workqueues import WORK_WINDOWS
from stallscope.schemas.waits import LONG_STALL, OF_ELAPSED, OF_WANTED

FINE, HOURLY = 5, 60  # the grains, in minutes
MOST_THIEVES = 16  # tasks in one row; the rest are folded
MOST_IDS = 1000
MANY_ROWS = 500_000  # from so many in its range, a report reads rollups

SUM, LEAST, MOST, ANY = "sum({0})", "min({0})", "max({0})", "any({0})"
ONLY = "if(min({0}) = max({0}), min({0}), 0)"
WHOLE_PERIOD = "any(period_ns)"  # where several rows share a window, their lengths have no sum
_DISTINCT = f"arraySlice(arraySort(groupUniqArrayArray({{0}})), 1, {MOST_IDS})"


def name_id(comm: str, cgroup: str) -> str:
    """Stands for a thread's id in a rollup. No thread's has the top bit. Each text is hashed only once."""
    return f"bitOr(cityHash64({comm}) + 3 * cityHash64({cgroup}), 0x8000000000000000)"


def _when(longest: str) -> str:
    return f"argMax(toUnixTimestamp64Nano(time) + {{0}} - begins, {longest})"


@dataclass(frozen=True)
class Added:
    """A column that only rollups store."""

    name: str
    type: str
    meaning: str
    of_row: str  # what it is for one window's row
    rule: str = SUM


@dataclass(frozen=True)
class Group:
    """How a nested group's records merge. A histogram needs none."""

    key: tuple[str, ...]  # expressions
    rules: Mapping[str, str]
    by: str = ""  # the column by which the largest come first
    most: int = 0


@dataclass(frozen=True)
class Rollup:
    table: Table
    key: tuple[str, ...]  # columns, or whole nested groups
    rules: Mapping[str, str] = field(default_factory=dict)
    groups: Mapping[str, Group] = field(default_factory=dict)
    more: tuple[Added, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)  # for `of_row`

    @property
    def name(self) -> str:
        return f"{self.table.name}_rollup"

    @property
    def history(self) -> str:
        """The view that has its rows and its table's together."""
        return f"{self.table.name}_history"

    @property
    def added(self) -> tuple[Added, ...]:
        return (*_OF_ALL, *self.more)


_OF_ALL = (
    Added("rows", "UInt64", "the windows' rows that it stands for; 0 once all are hidden", "1"),
    Added("longest_window_ns", "UInt64", "the longest of those windows", "window_ns", MOST),
    Added(
        "windows",
        "Array(UInt32)",
        "when they start, in microseconds after `time`; empty in an hour's rollup",
        f"[toUInt32(intDiv(toUnixTimestamp64Nano(time) % {FINE * 60 * 10**9}, 1000))]",
        f"arraySort(groupUniqArrayArrayIf({{0}}, period_ns = {FINE * 60 * 10**9}))",
    ),
)
_IRQS = Group(
    ("its_kind", "ifNull(its_irq, 0xffffffff)", "its_name"),
    {"kind": ANY, "irq": ANY, "name": ANY, "min_ns": "minIf({0}, its_count > 0)", "max_ns": MOST},
)
_TIDS = Added("tids", "Array(UInt32)", f"its threads' tids, up to {MOST_IDS}", "[tid]", _DISTINCT)
_BY_NAME = {"window_ns": WHOLE_PERIOD, "thread": ANY, "pid": ONLY, "tid": ONLY}
# The condition `same_program` of the reports. A rollup has lost the pids, so it keeps this as `related`.
_OWN = "((its_pid != 0 AND its_pid = pid) OR (its_related AND (minutes > 0 OR its_name = comm)))"


def _of_stalled(name: str, kind: str, meaning: str, value: str) -> Added:
    return Added(f"stalled.{name}", f"Array({kind})", meaning, f"arrayResize([{value}], is_stalled)")


THREADS = Rollup(
    THREAD_WINDOWS,
    ("comm", "cgroup"),
    {
        **_BY_NAME,
        "kernel_thread": LEAST,
        "family": ONLY,
        "longest_wait_ns": MOST,
        "longest_wait_offset_ns": _when("longest_wait_ns"),
        "longest_block_ns": MOST,
        "longest_block_offset_ns": _when("longest_block_ns"),
    },
    {
        "thieves": Group(
            ("its_kind", "its_name", "its_cgroup", _OWN),
            {
                **dict.fromkeys(("kind", "name", "cgroup"), ANY),
                "thread": f"if(any(its_kind) = 'task', {name_id('any(its_name)', 'any(its_cgroup)')}, 0)",
                "pid": ONLY,
                "tid": ONLY,
                "related": f"toBool(any({_OWN}))",
            },
            by="ns",
        ),
        "irqs": _IRQS,
        "sleeps": Group(("its_syscall",), {"syscall": ANY}),
        "stalled": Group(
            ("its_thread",),
            {"thread": ANY, "pid": MOST, "tid": MOST, "first": LEAST, "last": MOST},
            by="lost_ns",
            most=3,
        ),
    },
    (
        Added("pids", "Array(UInt32)", f"its threads' processes, up to {MOST_IDS}", "[pid]", _DISTINCT),
        _TIDS,
        _of_stalled("thread", "UInt64", "the threads that lost most in stalled windows", "source.thread"),
        _of_stalled("pid", "UInt32", "each one's process", "pid"),
        _of_stalled("tid", "UInt32", "its tid", "tid"),
        _of_stalled("lost_ns", "UInt64", "what it lost in those windows", "lost"),
        _of_stalled("first", "Int64", "when the first began, in UTC nanoseconds", "opens"),
        _of_stalled("last", "Int64", "when the last ended", "opens + toInt64(window_ns)"),
    ),
    # The rule of analysis/why/sql/episodes.sql.
    {
        "opens": "toUnixTimestamp64Nano(time)",
        "lost": "blocked_ns + arraySum((ns, kind) -> ns * (kind != 'wakeup' AND kind != 'unknown'), "
        "`thieves.ns`, `thieves.kind`)",
        "is_stalled": f"lost > 0 AND (lost >= greatest({OF_WANTED} * (lost + run_ns),"
        f" {OF_ELAPSED} * window_ns) OR greatest(longest_wait_ns, longest_block_ns) >= {LONG_STALL})",
    },
)

_OF_STACK = ("stack", "reason", "frames", "sites", "user_frames", "user_locations")
STACKS = Rollup(
    STACK_WINDOWS,
    ("comm", "cgroup", "state", "syscall", "variant", "stack", "reason"),
    {**_BY_NAME, **dict.fromkeys(_OF_STACK, ANY), "longest_ns": MOST},
    more=(_TIDS,),
)

CPUS = Rollup(
    CPU_WINDOWS,
    ("cpu",),
    groups={"irqs": _IRQS},
    more=(
        Added(
            "worst_steal",
            "Float64",
            "steal's largest share of a window",
            "ifNull(steal_ns, 0) / window_ns",
            MOST,
        ),
        Added(
            "worst_steal_at",
            "Int64",
            "when that window began, in UTC nanoseconds",
            "toUnixTimestamp64Nano(time)",
            "argMax({0}, (worst_steal, -{0}))",
        ),
    ),
)

_STARTS = "arraySort(groupArray(toUnixTimestamp64Nano(time) - begins))"
_ENDS = "arraySort(groupArray(toUnixTimestamp64Nano(time) - begins + toInt64(window_ns)))"


def _edges(name: str, meaning: str, these: str, others: str) -> Added:
    return Added(name, "Array(Int64)", meaning, "[0]", f"arrayFilter((a, b) -> a != b, {these}, {others})")


OBSERVED = Rollup(
    HEALTH,
    ("kernel", "machine", "cpus", "version", "source", "detail", "probes", "labels"),
    {"last": MOST, "detail_batches": MOST},
    {"losses": Group(("its_probe", "its_name"), {"probe": ANY, "name": ANY})},
    (
        _edges(
            "opens",
            "when its unbroken spans begin, after `time`",
            _STARTS,
            f"arrayShiftRight({_ENDS}, 1, -1)",
        ),
        _edges("closes", "when they end", _ENDS, f"arrayShiftLeft({_STARTS}, 1, -1)"),
    ),
)


def _by(*names: str) -> Group:
    return Group(tuple(f"its_{name}" for name in names), dict.fromkeys(names, ANY))


RDS = Rollup(
    RDS_WINDOWS,
    ("local", "peer", "tos", "transport"),
    {
        **dict.fromkeys(("queued", "unacked", "stuck_ns", "blocked_senders", "congested_senders"), MOST),
        "connected": LEAST,
        "longest_unread_ns": MOST,
        "longest_gap_ns": MOST,
        "longest_gap_offset_ns": _when("ifNull(longest_gap_ns, 0)"),
    },
    {
        "errors": _by("name"),
        "senders": _by("pid", "comm"),
        "workers": _by("tid"),
        "receivers": _by("pid", "comm"),
        "blocked": replace(_by("pid", "tid", "port", "congested"), by="ns", most=MOST_THIEVES),
        "unread": Group(
            ("its_pid", "its_tid", "its_port"),
            {**dict.fromkeys(("pid", "tid", "comm", "port"), ANY), "stopped": MOST, "ns": MOST},
            by="ns",
            most=MOST_THIEVES,
        ),
        "drop_reasons": _by("reason"),
        "handlers": Group(
            ("its_side", "its_cpu", "ifNull(its_irq, 0xffffffff)", "its_tid"),
            dict.fromkeys(("side", "cpu", "irq", "tid", "name"), ANY),
        ),
    },
    (
        Added(
            "unattached",
            "Bool",
            "whether a window lacks ib_xmit or send_cqe",
            "ib_xmit IS NULL OR send_cqe IS NULL",
            MOST,
        ),
    ),
)

WORK = Rollup(WORK_WINDOWS, ("workqueue", "function"), {"max_wait_ns": MOST, "max_run_ns": MOST})
DISKS = Rollup(
    DISK_WINDOWS,
    ("device", "comm", "cgroup", "kernel_thread"),
    {"window_ns": WHOLE_PERIOD, "pid": ONLY, "longest_ns": MOST},
)
REQUESTS = Rollup(
    REQUEST_WINDOWS, ("service", "comm", "cgroup", "role", "endpoint"), {"pid": LEAST, "longest_ns": MOST}
)

ROLLUPS = {each.table.name: each for each in (THREADS, STACKS, CPUS, RDS, WORK, DISKS, REQUESTS, OBSERVED)}
