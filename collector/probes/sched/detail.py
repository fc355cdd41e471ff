"""The thread_intervals and interrupts tables. A slice only keeps what they need; building comes later."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from stallscope.collector.core.events import NO_CPU, NO_PRIO, SYSCALL_NONE, TASK_STATE_LETTERS, Kind, take
from stallscope.collector.core.slices import IDLE, Slice
from stallscope.collector.core.states import BLOCKED, RUN, UNKNOWN, WAIT
from stallscope.collector.probes.columns import interrupt_columns, is_softirq, named, overlaid, syscall_column
from stallscope.collector.row_builder import Context, Detail, Host, RowBuilder
from stallscope.schemas.rows import Array, Rows, Text
from stallscope.schemas.tables.sched import INTERRUPTS, THREAD_INTERVALS, Cause, WakerKind


class SchedDetail(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._context = context

    def detail(self, sliced: Slice) -> Iterable[Detail]:
        return [_KeptIntervals(self._context, sliced).as_detail(), self._interrupts(sliced)]

    def _interrupts(self, sliced: Slice) -> Detail:
        spans, host = sliced.spans, self._context.host
        ended = np.flatnonzero(spans.ended)
        duration = (spans.left - spans.entered)[ended]
        holder = np.maximum(sliced.segments.holder[spans.segment[ended]], IDLE)
        source = spans.source[ended].astype(np.uint32)
        columns = {
            "time": spans.entered[ended] + sliced.window.clock_offset,
            "cpu": spans.cpu[ended],
            "duration_ns": duration,
            "nested_ns": duration - (spans.own_ns + spans.earlier_ns - spans.parts_ns)[ended],
            "handled": spans.handled[ended],
            "thread": self._context.threads.id[holder],
        }
        return Detail(
            source.nbytes + sum(column.nbytes for column in columns.values()),
            lambda: Rows(INTERRUPTS, {**columns, **interrupt_columns(source, host.interrupt_name)}),
        )


class _KeptIntervals:
    def __init__(self, context: Context, sliced: Slice) -> None:
        intervals, threads = sliced.intervals, context.threads
        self._host: Host = context.host
        self._clock_offset = sliced.window.clock_offset
        self._measured_irq = context.is_active("irq")
        self._slot = intervals.slot.astype(np.int32)
        self._source = intervals.source.astype(np.int32)
        self._start, self._end = intervals.start, intervals.end
        self._state, self._cpu = intervals.state, intervals.cpu
        self._began, self._ended = intervals.began, intervals.ended
        self._records = intervals.records
        self._throttled_ns = sliced.throttled_ns
        # Few runs are interrupted, so only those are kept.
        began_interrupted = (sliced.segment_irq_ns > 0).take(intervals.segment_of)
        self._interrupted = np.flatnonzero(
            (intervals.state == RUN) & began_interrupted.take(intervals.source)
        )
        self._irq_ns = sliced.segment_irq_ns.take(intervals.segment(self._interrupted))
        self._waker = sliced.other.astype(np.int32)
        involved = np.zeros(threads.capacity, bool)
        involved[intervals.slots] = involved[sliced.other] = involved[IDLE] = True
        self._involved = np.flatnonzero(involved)
        self._carried = len(intervals.slots)
        self._identity = [
            array[self._involved] for array in (threads.id, threads.pid, threads.tid, threads.name)
        ]
        self._names = threads.names

    def as_detail(self) -> Detail:
        arrays = [*vars(self).values(), *self._identity]
        return Detail(sum(array.nbytes for array in arrays if isinstance(array, np.ndarray)), self._build)

    def _build(self) -> Rows:
        rows = np.flatnonzero(self._end > self._start)
        start, state = self._start[rows], self._state[rows]
        began, source = self._began[rows], self._source[rows]
        record = take(self._records, source)
        ids, pid, tid, name = self._identity
        comm, cgroup = (Text.of(self._names[index][part] for index in name.tolist()) for part in (0, 1))
        who = np.searchsorted(self._involved, self._slot[rows])
        irq_ns = np.zeros(len(self._start), np.int64)
        irq_ns[self._interrupted] = self._irq_ns
        prio = np.where(state == RUN, record["other_prio"], record["prio"])
        in_call = (state >= BLOCKED) | ((state == WAIT) & (record["kind"] == Kind.SWITCH.value))
        columns = {
            "time": start + self._clock_offset,
            "thread": ids[who],
            "pid": pid[who],
            "tid": tid[who],
            "comm": comm[who],
            "cgroup": cgroup[who],
            "duration_ns": self._end[rows] - start,
            "state": state,
            "cpu": np.where(state == UNKNOWN, NO_CPU, self._cpu[rows]),
            "began": began,
            "ended": self._ended[rows],
            "earlier_ns": (start - record["time"]) * (state != UNKNOWN),
            "irq_ns": irq_ns[rows] if self._measured_irq else None,
            "throttled_ns": None if self._throttled_ns is None else self._throttled_ns[rows],
            "prio": np.where(state == UNKNOWN, NO_PRIO, prio),
            "task_state": Text((record["flags"] * (state >= BLOCKED)).astype(np.uint32), TASK_STATE_LETTERS),
            "syscall": syscall_column(np.where(in_call, record["arg"], SYSCALL_NONE), self._host.machine),
            **self._wakers(
                record, source, (began == Cause.WAKEUP.value) | (began == Cause.FORK.value), ids, comm
            ),
        }
        return Rows(THREAD_INTERVALS, columns)

    def _wakers(self, record: Array, source: Array, woken: Array, ids: Array, comm: Text) -> dict[str, Any]:
        slot = np.concatenate([np.zeros(self._carried, np.int32), self._waker])[source] * woken
        waker, interrupt = np.searchsorted(self._involved, slot), record["ref"] * woken
        by_interrupt = interrupt > 0
        kind = np.where(slot > IDLE, WakerKind.TASK, WakerKind.NONE)
        kind[by_interrupt] = np.where(is_softirq(interrupt[by_interrupt]), WakerKind.SOFTIRQ, WakerKind.IRQ)
        name = overlaid(comm[waker], by_interrupt, named(interrupt[by_interrupt], self._host.interrupt_name))
        return {"waker_kind": kind, "waker_thread": ids[waker], "waker_name": name}
