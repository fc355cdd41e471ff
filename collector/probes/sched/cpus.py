"""The cpu_windows table."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stallscope.collector.core.slices import IDLE, Slice, Window
from stallscope.collector.core.tally import distinct, run_starts
from stallscope.collector.core.threads import grown
from stallscope.collector.probes.columns import InterruptStats, window_columns
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.columns import NULL_U64
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.sched import CPU_WINDOWS

_IDLE, _TASK, _IRQ, _WAIT, _SWITCHES, _INTERRUPTS = range(6)


class CpuSummary(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._totals = np.zeros((0, _INTERRUPTS + 1), np.int64)
        self._irqs = InterruptStats()

    def add(self, sliced: Slice) -> None:
        segments, waits = sliced.segments, sliced.intervals.waits
        firsts = segments.firsts[:-1]
        cpus = len(firsts)
        self._totals = grown(self._totals, cpus)
        totals = self._totals[:cpus]
        held = segments.edges[1:] - segments.edges[:-1]
        held -= sliced.segment_irq_ns
        totals[:, _TASK] += np.add.reduceat(held * (segments.holder > IDLE), firsts)
        totals[:, _IDLE] += np.add.reduceat(held * (segments.holder == IDLE), firsts)
        totals[:, _IRQ] += np.add.reduceat(sliced.segment_irq_ns, firsts)
        totals[:, _SWITCHES] += np.add.reduceat(segments.switched, firsts, dtype=np.int32)
        if len(starts := run_starts(waits.cpu)):
            waited = np.add.reduceat(waits.end - waits.start, starts)
            cpu = waits.cpu.take(starts)
            np.add.at(totals[:, _WAIT], cpu[cpu < cpus], waited[cpu < cpus])
        totals[:, _INTERRUPTS] += np.bincount(sliced.spans.cpu, minlength=cpus)
        self._irqs.add(sliced.spans, slice(None), sliced.spans.cpu)

    def close_window(self, window: Window) -> Iterable[Rows]:
        host = self._context.host
        busy = np.flatnonzero(self._totals[:, _TASK:].any(axis=1))
        cpus = distinct(np.concatenate([busy, np.array(host.online_cpus(), np.int64)]))
        totals = grown(self._totals, int(cpus.max(initial=0)) + 1)[cpus]
        self._totals[:] = 0
        steal = host.steal_ns()
        columns = {
            **window_columns(window, len(cpus)),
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
