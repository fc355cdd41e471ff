"""The pool_windows table."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from stallscope.collector.core.groups import distinct
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.core.threads import DEAD, Threads, resized
from stallscope.collector.probes.columns import named, window_columns
from stallscope.collector.row_builder import Context
from stallscope.schemas.columns import NULL_U16
from stallscope.schemas.pools import NO_POOL, pool_name, pool_of_worker
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.workqueues import POOL_WINDOWS

_WITH_NO_ITEM = {"max_workers": -1, "min_idle": NULL_U16}
_pool_of_worker = lru_cache(maxsize=4096)(pool_of_worker)


class PoolSummary:
    def __init__(self, context: Context) -> None:
        self._context = context
        # By slot. Some kernels rename a worker before it exits, so its pool must be remembered.
        self._thread = np.zeros(0, np.uint64)
        self._pool = np.zeros(0, np.int64)
        self._name = np.zeros(0, np.uint32)

    def close_window(self, window: ClosedWindow) -> Rows:
        sums, threads = dict(window.tables["pools"]), window.threads
        self._find_workers(threads)
        is_worker, seen = self._pool != NO_POOL, sums.pop("pool")
        changes = {"created": threads.forked, "exited": threads.state == DEAD}
        changes = {name: self._pool[is_worker & changed] for name, changed in changes.items()}
        pools = distinct(np.concatenate([seen, *changes.values()]))
        columns = {
            name: np.bincount(pools.searchsorted(each), minlength=len(pools))
            for name, each in changes.items()
        }
        for name, values in sums.items():
            columns[name] = np.full(len(pools), _WITH_NO_ITEM.get(name, 0))
            columns[name][pools.searchsorted(seen)] = values
        used = np.flatnonzero(np.any([columns[name] > 0 for name in columns if name != "min_idle"], axis=0))
        columns["max_workers"][columns["max_workers"] < 0] = NULL_U16
        edges = window_columns(window, len(pools))
        return Rows(POOL_WINDOWS, {**edges, "pool": named(pools, pool_name), **columns}).take(used)

    def _find_workers(self, threads: Threads) -> None:
        self._pool = resized(self._pool, len(threads), NO_POOL)
        newcomers = resized(self._thread, len(threads)) != threads.id
        self._pool[newcomers] = NO_POOL
        # Any process can call itself a kworker. Only a trace does not say which threads are the kernel's.
        trusted = threads.kernel | (self._context.host.source != "live")
        renamed = resized(self._name, len(threads)) != threads.name_serial
        slots = np.flatnonzero((newcomers | renamed) & (self._pool == NO_POOL) & trusted)
        if len(slots):
            self._pool[slots] = list(map(_pool_of_worker, threads.texts(threads.name[slots])[0].tolist()))
        self._thread, self._name = threads.id, threads.name_serial
