"""The cpu_windows table."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stallscope.collector.accounting.slices import Slice, Window
from stallscope.collector.accounting.states import WAIT
from stallscope.collector.accounting.threads import grown
from stallscope.collector.analysis import Analysis, Context
from stallscope.collector.events import Kind
from stallscope.collector.summaries.columns import InterruptStats
from stallscope.schemas.columns import NULL_U64
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.sched import CPU_WINDOWS

# The first three are 1 + the sign of a segment's holder.
_UNKNOWN, _IDLE, _TASK, _IRQ, _WAIT, _SWITCHES, _INTERRUPTS = range(7)


class CpuSummary(Analysis):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._totals = np.zeros((0, _INTERRUPTS + 1), np.int64)
        self._irqs = InterruptStats()

    def add(self, sliced: Slice) -> None:
        segments, intervals = sliced.segments, sliced.intervals
        cpus = int(segments.cpu[-1]) + 1
        self._totals = grown(self._totals, cpus)
        totals = self._totals[:cpus]
        part = segments.cpu * 3 + (np.sign(segments.holder) + 1)
        held = np.bincount(part, np.diff(segments.edges) - sliced.segment_irq_ns, 3 * cpus)
        totals[:, :_IRQ] += held.reshape(-1, 3).astype(np.int64)
        np.add.at(totals[:, _IRQ], sliced.spans.cpu, sliced.spans.own_ns * sliced.spans.steals)
        waits = np.flatnonzero((intervals.state == WAIT) & (intervals.cpu < cpus))
        waited = intervals.end.take(waits) - intervals.start.take(waits)
        totals[:, _WAIT] += np.bincount(intervals.cpu.take(waits), waited, cpus).astype(np.int64)
        switches = np.flatnonzero(sliced.events["kind"] == Kind.SWITCH.value)
        totals[:, _SWITCHES] += np.bincount(sliced.events["cpu"][switches], minlength=cpus)
        totals[:, _INTERRUPTS] += np.bincount(sliced.spans.cpu, minlength=cpus)
        self._irqs.add(sliced.spans, slice(None), sliced.spans.cpu)

    def close_window(self, window: Window) -> Iterable[Rows]:
        host = self._context.host
        busy = np.flatnonzero(self._totals[:, _TASK:].any(axis=1))
        cpus = np.union1d(busy, np.array(host.online_cpus(), np.int64))
        totals = grown(self._totals, int(cpus.max(initial=0)) + 1)[cpus]
        self._totals[:] = 0
        steal = host.steal_ns()
        columns = {
            "time": np.full(len(cpus), window.time),
            "window_ns": window.length,
            "cpu": cpus,
            "task_ns": totals[:, _TASK],
            "idle_ns": totals[:, _IDLE],
            "irq_ns": totals[:, _IRQ] if self._context.is_active("irq") else None,
            "unknown_ns": window.length - totals[:, _IDLE:_WAIT].sum(axis=1),
            "wait_ns": totals[:, _WAIT],
            "switches": totals[:, _SWITCHES],
            "steal_ns": [steal.get(cpu, NULL_U64) for cpu in cpus.tolist()],
            **self._irqs.take(cpus, host),
        }
        return [Rows(CPU_WINDOWS, columns)]
