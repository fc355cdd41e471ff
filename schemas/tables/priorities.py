"""Priority inheritance: a thread that waits for a lock lends its priority to the lock's owner."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Table, Tier
from stallscope.schemas.tables.sched import CPU, THREAD

PRIORITY_CHANGES = Table(
    "priority_changes",
    Tier.DETAIL,
    "Priority inheritance changed one thread's priority.",
    key=("thread",),
    columns=(
        *THREAD,
        CPU,
        Column("old_prio", "Int16", "the kernel's priority before: lower is more urgent", nullable=True),
        Column("new_prio", "Int16", "the priority after"),
        Column("lent", "Bool", "whether new_prio is borrowed; false when the thread is back at its own"),
        Column("lender_thread", "UInt64", "the lending thread's id; 0 if there is none or it is not known"),
        Column("lender_tid", "UInt32", "its tid; 0 if there is none or it was not recorded"),
        Column("lender_name", "Text", "its name"),
    ),
)
