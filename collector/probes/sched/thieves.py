"""From the core's codes for thieves to their columns."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from stallscope.collector.core.slices import Columns
from stallscope.collector.core.threads import Threads
from stallscope.collector.probes.columns import is_softirq, named, overlaid
from stallscope.collector.row_builder import Host
from stallscope.schemas.tables.sched import ThiefKind

_SORT_SHIFT = 28


class _Sort(enum.IntEnum):
    """A code is its sort, above a number whose meaning the sort gives."""

    THREAD = 0  # its slot
    GROUP = 1  # threads of one comm and cgroup: their name
    OWN_GROUP = 2  # the same, for those in the victim's process
    INTERRUPT = 3  # its source
    WAKEUP = 4
    THROTTLED = 5
    UNKNOWN = 6
    OTHER = 7
    OWN_OTHER = 8


_KINDS = {
    _Sort.INTERRUPT: ThiefKind.IRQ,
    _Sort.WAKEUP: ThiefKind.WAKEUP,
    _Sort.THROTTLED: ThiefKind.THROTTLED,
    _Sort.UNKNOWN: ThiefKind.UNKNOWN,
    _Sort.OTHER: ThiefKind.OTHER,
    _Sort.OWN_OTHER: ThiefKind.OTHER,
}
_KIND_BY_SORT = np.array([_KINDS.get(sort, ThiefKind.TASK) for sort in _Sort], np.uint8)


def thief_columns(thieves: Columns, threads: Threads, host: Host) -> dict[str, Any]:
    victim, number = thieves["owner"], thieves["code"] & (1 << _SORT_SHIFT) - 1
    sort = (thieves["code"] >> _SORT_SHIFT).astype(np.uint8)
    is_interrupt, is_quota = sort == _Sort.INTERRUPT.value, sort == _Sort.THROTTLED.value
    is_group = (sort == _Sort.GROUP.value) | (sort == _Sort.OWN_GROUP.value)
    own = (sort == _Sort.OWN_GROUP.value) | (sort == _Sort.OWN_OTHER.value)
    slot = number * (sort == _Sort.THREAD.value)  # the idle task's slot is blank, and stands in for the rest
    kind = _KIND_BY_SORT[sort]
    kind[is_interrupt & is_softirq(number)] = ThiefKind.SOFTIRQ
    names = np.where(is_group, number, threads.name[slot])
    comm, cgroup = threads.texts(names)
    family, victims_family = threads.families(names), threads.families(threads.name[victim])
    # The process that the workers were forked from is one of them.
    root = np.where(family, family, threads.pid[slot])
    same_root = root == np.where(victims_family, victims_family, threads.pid[victim])
    name = overlaid(comm, is_interrupt, named(number[is_interrupt], host.interrupt_name))
    return {
        "owner": victim,
        "kind": kind,
        "thread": threads.id[slot],
        "pid": threads.pid[np.where(own, victim, slot)],
        "tid": threads.tid[slot],
        "name": overlaid(name, is_quota, threads.texts(threads.name[victim[is_quota]])[1]),
        "cgroup": cgroup,
        "ns": thieves["ns"],
        "count": thieves["count"],
        "related": same_root & ((family | victims_family) != 0),
    }
