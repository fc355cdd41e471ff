"""The thread_windows table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.probes.columns import interrupt_stats, nested, syscall_column, window_columns
from stallscope.collector.probes.sched.thieves import thief_columns
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.sched import THREAD_WINDOWS


class ThreadSummary(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._context = context

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        host, threads, tables = self._context.host, window.threads, window.tables
        slots = np.flatnonzero(threads.active)
        columns: dict[str, Any] = {
            **window_columns(window, len(slots)),
            **threads.columns(slots),
            "family": threads.families(threads.name[slots]),
            "kernel_thread": threads.kernel[slots],
            **{name: values[slots] for name, values in tables["totals"].items()},
            **nested("thieves", slots, thief_columns(tables["thieves"], threads, host)),
            **nested("irqs", slots, interrupt_stats(tables["thread_irqs"], host)),
        }
        sleeps = tables["sleeps"]
        columns |= nested(
            "sleeps", slots, {**sleeps, "syscall": syscall_column(sleeps["syscall"], host.machine)}
        )
        for name in ("on_cpu", "off_cpu", "waits"):
            columns |= nested(name, slots, tables[name])
        for name in ("wait", "block"):
            ns, origin = (tables["longest"][f"{name}_{part}"][slots] for part in ("ns", "origin"))
            columns[f"longest_{name}_ns"] = ns
            columns[f"longest_{name}_offset_ns"] = (origin - window.start) * (ns > 0)
        if not self._context.is_active("irq"):
            columns["irq_ns"] = None
        if not host.records_migrations:
            columns["migrations"] = None
        return [Rows(THREAD_WINDOWS, columns)]
