"""Where detail exists. Without this, an idle CPU and one with no detail would look alike."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Table, Tier
from stallscope.schemas.tables.sched import CPU

CPU_SPANS = Table(
    "cpu_spans",
    Tier.DETAIL,
    "A stretch of one CPU's time whose detail was shipped. Long ones come in pieces.",
    key=("cpu",),
    grouped_by=("cpu",),
    columns=(
        CPU,
        Column("duration_ns", "UInt64", "the length of this piece; never 0"),
        Column("known", "Bool", "whether its holder is known: the thread that has a run there, or else none"),
    ),
)
