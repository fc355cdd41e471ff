"""Kernel workqueues: the window summaries, and the detail with one row for each work item."""

from __future__ import annotations

import enum

from stallscope.schemas.columns import Column, Lifetime, Table, Tier
from stallscope.schemas.histogram import histogram
from stallscope.schemas.tables.sched import THREAD, WINDOW_NS

# work_stalls keeps items that waited or ran this long: so many of the longest waits, and of the longest runs.
SLOW_NS = 10**7
SLOWEST_KEPT = 16


class Outcome(enum.IntEnum):
    PENDING = 0
    RUNNING = 1
    FINISHED = 2
    CANCELLED = 3
    LOST = 4  # events were lost, so the rest of its story is not known


class Origin(enum.IntEnum):
    """What queued an item."""

    UNKNOWN = 0
    TASK = 1
    TIMER = 2
    IRQ = 3
    SOFTIRQ = 4


MOMENTS = ("queued", "started", "finished")
POOL_COUNTS = {"workers": "workers", "idle": "idle workers", "backlog": "pending items"}

_WORKQUEUE = Column("workqueue", "Text", "the queue's name; empty if not known")
_FUNCTION = Column("function", "Text", "the kernel function that does the work; empty if not known")
_POOL = Column(
    "pool", "Text", "the worker pool: cpu3, cpu3H (high priority), u8 (unbound) or bh3; empty if not known"
)
_ITEM = (
    Column("item", "UInt64", "this queueing's id within its run; never reused", rising=True),
    _WORKQUEUE,
    _FUNCTION,
    _POOL,
    Column("high_priority", "Bool", "whether its pool's workers run at a negative nice value"),
    Column("outcome", Outcome, "pending, running, finished, cancelled or lost"),
    Column("wait_ns", "UInt64", "from queueing to its start; null if that was not seen", nullable=True),
    Column("held_ns", "UInt64", "the part of that held back by max_active; null if not known", nullable=True),
    Column(
        "duration_ns", "UInt64", "from its start to its end; null if it was not seen to start", nullable=True
    ),
    Column("on_cpu_ns", "UInt64", "the part of that on a CPU, interrupts included"),
    Column("blocked_ns", "UInt64", "the part of it asleep or blocked"),
    Column("preempted_ns", "UInt64", "the part of it runnable but off the CPU"),
    *THREAD,  # its worker; all 0 or empty if it never started, or ran in a softirq
    Column("cpu", "UInt16", "where it started; null if it did not", nullable=True),
    Column("rescuer", "Bool", "whether the queue's rescuer ran it"),
    Column("origin", Origin, "what queued it: task, timer, irq, softirq or unknown"),
    Column("queuer_tid", "UInt32", "the thread that queued it; 0 unless a task did"),
    Column("queuer_comm", "Text", "that thread's name"),
    *(
        Column(f"{moment}_{name}", "UInt16", f"its pool's {what} as it {moment}; null if not known", True)
        for moment in MOMENTS
        for name, what in POOL_COUNTS.items()
    ),
)

WORK_WINDOWS = Table(
    "work_windows",
    Tier.SUMMARY,
    "One function on one queue in one window. A wait counts where it ends, and so does a run.",
    key=("workqueue", "function"),
    columns=(
        WINDOW_NS,
        _WORKQUEUE,
        _FUNCTION,
        Column("queued", "UInt32", "items queued"),
        Column("held", "UInt32", "items that max_active began to hold back"),
        Column("cancelled", "UInt32", "items found to have been taken off the queue"),
        Column("started", "UInt32", "items started"),
        Column("rescued", "UInt32", "those of them that the queue's rescuer ran"),
        Column("wait_ns", "UInt64", "the summed waits in `waits`"),
        Column("max_wait_ns", "UInt64", "the longest of them"),
        Column("run_ns", "UInt64", "the summed runs in `runs`"),
        Column("max_run_ns", "UInt64", "the longest of them"),
        Column("on_cpu_ns", "UInt64", "the part of run_ns on a CPU, interrupts included"),
        Column("blocked_ns", "UInt64", "the part of it asleep or blocked"),
        Column("preempted_ns", "UInt64", "the part of it runnable but off the CPU"),
    ),
    nested=(
        histogram("waits", "from queueing to start, where both were seen"),
        histogram("runs", "from start to end, where both were seen"),
    ),
)

POOL_WINDOWS = Table(
    "pool_windows",
    Tier.SUMMARY,
    "One worker pool in one window. A pool in which nothing happened has no row.",
    key=("pool",),
    columns=(
        WINDOW_NS,
        _POOL,
        Column("started", "UInt32", "items started"),
        Column("max_backlog", "UInt32", "the most items pending at once"),
        Column("max_held", "UInt32", "the most held back by max_active at once"),
        Column("max_busy", "UInt32", "the most workers inside an item at once"),
        Column("max_workers", "UInt16", "the most workers; null if not known", nullable=True),
        Column("min_idle", "UInt16", "the fewest idle workers; null if not known", nullable=True),
        Column("created", "UInt32", "workers created"),
        Column("exited", "UInt32", "workers that exited"),
    ),
)

WORK_STALLS = Table(
    "work_stalls",
    Tier.SUMMARY,
    "A slow item that ended in the window, or as it stood at the window's end. The latest row is the truth.",
    key=("item",),
    lifetime=Lifetime.HISTORY,
    columns=(
        WINDOW_NS,
        Column("offset_ns", "Int64", "when it started or was last known to be pending, after `time`"),
        Column("slow_items", "UInt32", "how many items were slow in this window, with a row or without"),
        *_ITEM,
    ),
)

WORK_SPANS = Table(
    "work_spans",
    Tier.DETAIL,
    "One work item, written when it ends. `time` is when it started or, if it never did, when it was last "
    "known to be pending. So it was queued wait_ns before `time`. The thread columns name its worker.",
    key=("item",),
    columns=_ITEM,
)
