"""The cpu_windows table."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stallscope.collector.core.groups import distinct
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.core.threads import resized
from stallscope.collector.probes.columns import interrupt_stats, nested, window_columns
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.columns import NULL_U64
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.sched import CPU_WINDOWS


class CpuSummary(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._context = context

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        host, sums = self._context.host, window.tables["cpus"]
        busy = np.flatnonzero(sum(values for name, values in sums.items() if name != "idle_ns"))
        cpus = distinct(np.concatenate([busy, np.array(host.online_cpus(), np.int64)]))
        totals = {name: resized(values, int(cpus.max(initial=0)) + 1)[cpus] for name, values in sums.items()}
        steal = host.steal_ns()
        columns = {
            **window_columns(window, len(cpus)),
            **{name: totals[name] for name in ("task_ns", "idle_ns", "wait_ns", "switches")},
            "cpu": cpus,
            "irq_ns": totals["irq_ns"] if self._context.is_active("irq") else None,
            "unknown_ns": window.length - totals["task_ns"] - totals["idle_ns"] - totals["irq_ns"],
            "steal_ns": [steal.get(cpu, NULL_U64) for cpu in cpus.tolist()],
            **nested("irqs", cpus, interrupt_stats(window.tables["cpu_irqs"], host)),
        }
        return [Rows(CPU_WINDOWS, columns)]
