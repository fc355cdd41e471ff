"""The thread_intervals, interrupts and cpu_spans tables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from stallscope.collector.core.events import TASK_STATE_LETTERS
from stallscope.collector.core.slices import Slice
from stallscope.collector.core.threads import IDLE, Threads
from stallscope.collector.probes.columns import (
    interrupt_columns,
    is_softirq,
    named,
    overlaid,
    syscall_column,
    timed,
)
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.rows import Array, Rows, Text
from stallscope.schemas.tables.cpu_spans import CPU_SPANS
from stallscope.schemas.tables.sched import INTERRUPTS, THREAD_INTERVALS, WakerKind


class SchedDetail(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._context = context

    def detail(self, sliced: Slice) -> Iterable[Rows]:
        return [
            self._intervals(sliced),
            self._interrupts(sliced),
            Rows(CPU_SPANS, timed(sliced, "cpu_spans")),
        ]

    def _intervals(self, sliced: Slice) -> Rows:
        columns = timed(sliced, "intervals")
        columns |= sliced.threads.columns(columns.pop("slot"))
        columns |= self._wakers(sliced.threads, columns.pop("waker"), columns.pop("waker_source"))
        columns["task_state"] = Text(columns["task_state"], TASK_STATE_LETTERS)
        columns["syscall"] = syscall_column(columns["syscall"], self._context.host.machine)
        if not self._context.is_active("irq"):
            columns["irq_ns"] = None
        return Rows(THREAD_INTERVALS, columns)

    def _wakers(self, threads: Threads, slot: Array, source: Array) -> dict[str, Any]:
        kind = (slot > IDLE) * np.uint8(WakerKind.TASK)
        by_interrupt = np.flatnonzero(source)
        source = source.take(by_interrupt)
        kind[by_interrupt] = np.where(is_softirq(source), WakerKind.SOFTIRQ, WakerKind.IRQ)
        comm = threads.texts(threads.name.take(slot))[0]
        name = overlaid(comm, by_interrupt, named(source, self._context.host.interrupt_name))
        return {"waker_kind": kind, "waker_thread": threads.id.take(slot), "waker_name": name}

    def _interrupts(self, sliced: Slice) -> Rows:
        columns = timed(sliced, "interrupts")
        columns["thread"] = sliced.threads.id.take(columns.pop("slot"))
        columns |= interrupt_columns(columns.pop("source"), self._context.host.interrupt_name)
        return Rows(INTERRUPTS, columns)
