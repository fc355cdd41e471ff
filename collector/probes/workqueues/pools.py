"""The pool_windows table, and the backlog that each item saw."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from stallscope.collector.core.events import Flag, Kind
from stallscope.collector.core.slices import Slice, Window
from stallscope.collector.core.states import DEAD
from stallscope.collector.core.tally import Tally
from stallscope.collector.core.threads import grown
from stallscope.collector.probes.columns import named, window_columns
from stallscope.collector.probes.workqueues.items import FINISHED, NEVER, PENDING, left_queue
from stallscope.collector.probes.workqueues.merging import MergedSlice
from stallscope.collector.row_builder import Context
from stallscope.schemas.columns import NULL_U16
from stallscope.schemas.pools import NO_POOL, pool_name, pool_of_worker
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.tables.workqueues import POOL_WINDOWS

_TIME_BITS = 44  # far more than the longest window
_COMBINED = {
    "started": np.add,
    "max_backlog": np.maximum,
    "max_held": np.maximum,
    "max_busy": np.maximum,
    "max_workers": np.maximum,
    "min_idle": np.minimum,
    "created": np.add,
    "exited": np.add,
}
_pool_of_worker = lru_cache(maxsize=4096)(pool_of_worker)


class _Level:
    """How many of a pool's items are between entering and leaving some stage, at any time in a slice."""

    def __init__(self, merged: MergedSlice, pool: Array, enters: Array, leaves: Array) -> None:
        self._start = merged.start
        self._pools = pool.astype(np.int64) << _TIME_BITS
        self._entering = self._placed(enters)
        leaving = np.where(enters == NEVER, self._entering, np.maximum(self._placed(leaves), self._entering))
        self._enters, self._leaves = np.sort(self._entering), np.sort(leaving)

    def _placed(self, times: Array) -> Array:
        placed: Array = self._pools + np.maximum(times - self._start, 0)
        return placed

    def at(self, times: Array) -> Array:
        """For each item, its own pool's level."""
        placed = self._placed(times)
        return np.searchsorted(self._enters, placed, "right") - np.searchsorted(self._leaves, placed, "right")


class PoolSummary:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._tally = Tally(*_COMBINED.values())
        self._forked: list[Array] = []
        # By slot. Some kernels rename a worker before it exits, so its pool must be remembered.
        self._thread = np.zeros(0, np.uint64)
        self._pool = np.zeros(0, np.int64)
        self._name = np.zeros(0, np.int32)

    def note_forks(self, sliced: Slice) -> None:
        births = np.flatnonzero(sliced.kind == Kind.IDENTITY.value)
        if len(births):
            self._forked.append(sliced.subject[births[sliced.events["flags"][births] & Flag.NEW.value > 0]])

    def add(self, items: Array, merged: MergedSlice) -> None:
        """Also gives the items the backlog at each of their moments in this merged slice."""
        pool, queued, started = items["pool"], items["queued"], items["started"]
        believed = (items["outcome"] == PENDING) & (items["doubts"] == 0)
        left = np.where(believed, merged.end, left_queue(items))
        backlog = _Level(merged, pool, queued, left)
        finished = np.where(items["outcome"] == FINISHED, items["until"], NEVER)
        workers, idle = np.full(len(items), -1), np.full(len(items), NULL_U16)
        for moment, time in (("queued", queued), ("started", started), ("finished", finished)):
            now = np.flatnonzero(time >= merged.start)
            if not merged.has_gap:
                level = np.minimum(backlog.at(time)[now], NULL_U16 - 1)
                items[f"{moment}_backlog"][now] = np.where(pool[now] == NO_POOL, NULL_U16, level)
            seen = items[f"{moment}_workers"][now].astype(np.int64)
            workers[now] = np.maximum(workers[now], np.where(seen == NULL_U16, -1, seen))
            idle[now] = np.minimum(idle[now], items[f"{moment}_idle"][now])
        held = nothing = np.zeros(len(items), np.int64)
        if items["held"].any():
            since = np.where(items["held"], queued, NEVER)
            until = np.where(items["activated"] == NEVER, left, items["activated"])
            held = _Level(merged, pool, since, until).at(since)
        busy = _Level(merged, pool, started, items["until"]).at(started)
        began = (started >= merged.start).astype(np.int64)
        columns = (began, backlog.at(queued), held, busy, workers, idle, nothing, nothing)
        self._tally.add(pool.astype(np.int64), *columns)

    def close_window(self, window: Window) -> Rows:
        self._count_workers()
        pools, *values = self._tally.take()
        columns = dict(zip(_COMBINED, values, strict=True))
        used = np.flatnonzero(np.any([columns[name] > 0 for name in columns if name != "min_idle"], axis=0))
        columns["max_workers"] = np.where(columns["max_workers"] < 0, NULL_U16, columns["max_workers"])
        edges = window_columns(window, len(pools))
        return Rows(POOL_WINDOWS, {**edges, "pool": named(pools, pool_name), **columns}).take(used)

    def _count_workers(self) -> None:
        threads, states = self._context.threads, self._context.states
        self._thread, self._name = (grown(array, threads.capacity) for array in (self._thread, self._name))
        self._pool = grown(self._pool, threads.capacity, NO_POOL)
        newcomers = self._thread != threads.id
        self._pool[newcomers] = NO_POOL
        # Any process can call itself a kworker. Only a trace does not say which threads are the kernel's.
        trusted = threads.kernel | (self._context.host.source != "live")
        named_anew = (newcomers | (self._name != threads.name)) & (self._pool == NO_POOL)
        slots = np.flatnonzero(named_anew & trusted)
        self._pool[slots] = [_pool_of_worker(threads.names[name][0]) for name in threads.name[slots].tolist()]
        self._thread[:], self._name[:] = threads.id, threads.name

        forked = np.concatenate([np.zeros(0, np.int32), *self._forked])
        exited = np.flatnonzero(states.state == DEAD)
        self._forked = []
        pools = self._pool[np.concatenate([forked, exited])]
        known = np.flatnonzero(pools != NO_POOL)
        zero, is_fork = np.zeros(len(known), np.int64), (known < len(forked)).astype(np.int64)
        self._tally.add(pools[known], zero, zero, zero, zero, zero - 1, zero + NULL_U16, is_fork, 1 - is_fork)
