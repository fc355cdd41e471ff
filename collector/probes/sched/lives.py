"""The thread_lives table, which stands in for the rows of threads that sleep through whole windows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.core.threads import DEAD, resized
from stallscope.collector.probes.columns import syscall_column
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.columns import NULL_U64
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.sched import THREAD_LIVES, State

REPEAT_AFTER_NS = 3600 * 10**9
_LAST_ROW = np.dtype([("thread", "u8"), ("time", "i8"), ("name", "u4"), ("syscall", "u2")])


class Lives(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._last_row = np.zeros(0, _LAST_ROW)  # by slot

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        threads, name = window.threads, window.threads.name_serial
        self._last_row = last = resized(self._last_row, len(threads))
        known = last["thread"] == threads.id
        # In UTC, so that a step of the clock either way brings fresh rows.
        stale = abs(window.time - last["time"]) + window.length > REPEAT_AFTER_NS
        changed = ~known | stale | (last["name"] != name) | (last["syscall"] != threads.syscall)
        exited, asleep = threads.state == DEAD, threads.state == State.SLEEP.value
        slots = np.flatnonzero((asleep & ~threads.active & changed) | (exited & known))
        if not len(slots):
            return ()
        syscall = threads.syscall[slots]
        for field, values in zip(
            _LAST_ROW.names or (), (threads.id[slots], window.time, name[slots], syscall), strict=True
        ):
            last[field][slots] = values
        exited_after = np.maximum(threads.since[slots] - window.start, 0).astype(np.uint64)
        columns = {
            "time": np.full(len(slots), window.time),
            **threads.columns(slots),
            "kernel_thread": threads.kernel[slots],
            "observed_from": np.maximum(threads.first_seen[slots] + window.clock_offset, 0),
            "exited_after_ns": np.where(exited[slots], exited_after, np.uint64(NULL_U64)),
            "syscall": syscall_column(syscall, self._context.host.machine),
        }
        return [Rows(THREAD_LIVES, columns)]
