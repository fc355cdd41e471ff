"""Each victim's thieves in a window, folded so that a row stays small and its sum stays exact."""

from __future__ import annotations

from typing import Any

import numpy as np

from stallscope.collector.core import thieves
from stallscope.collector.core.slices import Thefts
from stallscope.collector.core.tally import Tally, rank_within
from stallscope.collector.core.threads import pair_texts
from stallscope.collector.probes.columns import is_softirq, named, nested, overlaid
from stallscope.collector.row_builder import Context
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import ThiefKind

TOP_THREADS = 8
TOP_GROUPS = 6
TOP_INTERRUPTS = 8
# Within a window, pairs are folded early, twice as generously, once there are this many.
_FOLD_EARLY_ABOVE = 1 << 16
_PAIRS_FOR_EACH_THREAD = 64

_SORT_MASK = 0xFFFFFFFF & ~thieves.NUMBER_MASK
_KINDS = {
    thieves.THREAD: ThiefKind.TASK,
    thieves.GROUP: ThiefKind.TASK,
    thieves.OWN_GROUP: ThiefKind.TASK,
    thieves.INTERRUPT: ThiefKind.IRQ,
    thieves.WAKEUP: ThiefKind.WAKEUP,
    thieves.THROTTLED: ThiefKind.THROTTLED,
    thieves.UNKNOWN: ThiefKind.UNKNOWN,
    thieves.OTHER: ThiefKind.OTHER,
    thieves.OWN_OTHER: ThiefKind.OTHER,
}
_KIND_BY_SORT = np.array([_KINDS[sort] for sort in sorted(_KINDS)], np.uint8)


class Thieves:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._tally = Tally(np.add, np.add)
        self._fold_at = _FOLD_EARLY_ABOVE

    def add(self, thefts: Thefts) -> None:
        self._tally.add(thefts.victim.astype(np.int64) << 32 | thefts.thief, thefts.ns, thefts.count)
        if self._tally.size > max(self._fold_at, _PAIRS_FOR_EACH_THREAD * self._context.threads.capacity):
            self._tally.add(*self._folded(generosity=2))
            self._fold_at = max(_FOLD_EARLY_ABOVE, 2 * self._tally.size)

    def take(self, victims: Array) -> dict[str, Any]:
        threads = self._context.threads
        keys, ns, count = self._folded(generosity=1)
        self._fold_at = _FOLD_EARLY_ABOVE
        keys, ns, count = keys[ns > 0], ns[ns > 0], count[ns > 0]
        victim, sort, number = keys >> 32, keys & _SORT_MASK, keys & thieves.NUMBER_MASK
        is_thread, is_interrupt = sort == thieves.THREAD, sort == thieves.INTERRUPT
        is_group = (sort == thieves.GROUP) | (sort == thieves.OWN_GROUP)
        slot = number * is_thread  # the idle task's slot is blank, and stands in for the rest
        kind = _KIND_BY_SORT[sort >> thieves.SORT_SHIFT]
        kind[is_interrupt & is_softirq(number)] = ThiefKind.SOFTIRQ
        comm, cgroup = pair_texts(threads.names, np.where(is_group, number, threads.name[slot]))
        interrupt = named(number[is_interrupt], self._context.host.interrupt_name)
        quota = pair_texts(threads.names, threads.name[victim[sort == thieves.THROTTLED]])[1]
        own = (sort == thieves.OWN_GROUP) | (sort == thieves.OWN_OTHER)
        columns = {
            "kind": kind,
            "thread": threads.id[slot],
            "pid": threads.pid[np.where(own, victim, slot)],
            "tid": threads.tid[slot],
            "name": overlaid(overlaid(comm, is_interrupt, interrupt), sort == thieves.THROTTLED, quota),
            "cgroup": cgroup,
            "ns": ns,
            "count": count,
        }
        return nested("thieves", victims, victim, columns)

    def _folded(self, generosity: int) -> list[Array]:
        threads = self._context.threads
        keys, ns, count = self._tally.take()
        tail = _beyond(keys, ns, (thieves.THREAD,), generosity * TOP_THREADS)
        victim, slot = keys[tail] >> 32, keys[tail] & thieves.NUMBER_MASK
        own = (threads.pid[slot] == threads.pid[victim]) & (threads.pid[slot] != 0)
        keys[tail] = victim << 32 | np.where(own, thieves.OWN_GROUP, thieves.GROUP) | threads.name[slot]
        self._tally.add(keys, ns, count)

        keys, ns, count = self._tally.take()
        groups = _beyond(keys, ns, (thieves.GROUP, thieves.OWN_GROUP), generosity * TOP_GROUPS)
        tail = np.concatenate([groups, _beyond(keys, ns, (thieves.INTERRUPT,), generosity * TOP_INTERRUPTS)])
        own = keys[tail] & _SORT_MASK == thieves.OWN_GROUP
        keys[tail] = keys[tail] >> 32 << 32 | np.where(own, thieves.OWN_OTHER, thieves.OTHER)
        self._tally.add(keys, ns, count)
        return self._tally.take()


def _beyond(keys: Array, ns: Array, sorts: tuple[int, ...], top: int) -> Array:
    """The thieves of these sorts that are not among their victim's largest."""
    sort = keys & _SORT_MASK
    chosen = np.flatnonzero((sort >= sorts[0]) & (sort <= sorts[-1]))
    chosen = chosen[np.bincount(keys[chosen] >> 32)[keys[chosen] >> 32] > top]
    beyond: Array = chosen[rank_within(keys[chosen] >> 32, ns[chosen]) >= top]
    return beyond
