"""Long waits on a crowded CPU, charged without pairing every wait with every switch.

Each CPU's holders are sorted into a few columns: its heaviest threads, then its heaviest (comm, cgroup)
groups, then the rest. A running sum for each column gives any wait's share in two look-ups.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stallscope.collector.core import thieves
from stallscope.collector.core.slices import Thefts
from stallscope.collector.core.tally import rank_within, run_starts
from stallscope.collector.core.threads import ThreadTable
from stallscope.schemas.rows import Array

NAMED = 8  # the idle task and `unknown` come on top of these
GROUPS = 4
_FIRST_FOLDED = NAMED + 2
_COLUMNS = _FIRST_FOLDED + GROUPS + 1
_COUNT_SHIFT = 43  # a count and a time share one sum: no window is as long as 2^43 ns


@dataclass
class Holders:
    start: Array
    end: Array
    cpu: Array
    code: Array
    first: Array  # whether it takes the CPU here, rather than going on


def charge(
    victim: Array, low: Array, high: Array, holders: Holders, threads: ThreadTable
) -> Iterator[Thefts]:
    """Each wait spans the holders from low up to high, whole."""
    length = holders.end - holders.start
    waiting = np.cumsum(np.bincount(low, minlength=len(length)) - np.bincount(high, minlength=len(length)))
    column, codes = _columns(holders, length * waiting.astype(float), threads)
    amount = length + (holders.first.astype(np.int64) << _COUNT_SHIFT)
    cpu = holders.cpu.take(low).astype(np.int64)
    starts = run_starts(victim.astype(np.int64) << 16 | cpu)
    own = _OwnProcess(victim, holders, column, amount, threads)
    running = np.zeros(len(amount) + 1, np.int64)  # may wrap; differences are still right
    for index in np.flatnonzero(np.bincount(column)).tolist():
        np.cumsum(amount * (column == index), out=running[1:])
        share = np.add.reduceat(running.take(high) - running.take(low), starts)
        code = codes[cpu.take(starts), index]
        if index >= _FIRST_FOLDED:
            own_share = np.add.reduceat(own.share(index, low, high), starts)
            own_code = code + (thieves.OWN_GROUP - thieves.GROUP)  # OTHER and OWN_OTHER are as far apart
            yield _thefts(victim.take(starts), own_code, own_share)
            share -= own_share
        yield _thefts(victim.take(starts), code, share)


def _thefts(victim: Array, code: Array, share: Array) -> Thefts:
    some = np.flatnonzero(share)
    return Thefts(
        victim[some], code[some], share[some] & ((1 << _COUNT_SHIFT) - 1), share[some] >> _COUNT_SHIFT
    )


def _columns(holders: Holders, weight: Array, threads: ThreadTable) -> tuple[Array, Array]:
    """Each holder's column, and the thief that each CPU's columns stand for."""
    keys, inverse = np.unique(holders.cpu.astype(np.int64) << 32 | holders.code, return_inverse=True)
    cpu, code, weight = keys >> 32, keys & 0xFFFFFFFF, np.bincount(inverse, weight)
    codes = np.full((cpu[-1] + 1, _COLUMNS), thieves.OTHER)
    column = np.full(len(keys), _COLUMNS - 1)
    column[code == thieves.WAKEUP], column[code == thieves.UNKNOWN] = NAMED, NAMED + 1
    ranked = np.flatnonzero(code < thieves.WAKEUP)
    rank = rank_within(cpu[ranked], weight[ranked])
    column[ranked[rank < NAMED]] = rank[rank < NAMED]
    named = column < _FIRST_FOLDED
    codes[cpu[named], column[named]] = code[named]

    rest = np.flatnonzero(~named & (code < thieves.GROUP))
    groups, member_of = np.unique(cpu[rest] << 32 | threads.name[code[rest]], return_inverse=True)
    rank = rank_within(groups >> 32, np.bincount(member_of, weight[rest]))
    column[rest] = _FIRST_FOLDED + np.minimum(rank, GROUPS)[member_of]
    kept = rank < GROUPS
    codes[groups[kept] >> 32, _FIRST_FOLDED + rank[kept]] = thieves.GROUP | groups[kept] & 0xFFFFFFFF
    return column.astype(np.uint8).take(inverse), codes


class _OwnProcess:
    """The part of a folded column that the victim's own process took."""

    def __init__(
        self, victim: Array, holders: Holders, column: Array, amount: Array, threads: ThreadTable
    ) -> None:
        pids, process, sizes = np.unique(threads.pid, return_inverse=True, return_counts=True)
        threaded = ((sizes > 1) & (pids != 0))[process]
        folded = np.flatnonzero((column >= _FIRST_FOLDED) & (holders.code < thieves.GROUP))
        folded = folded[threaded[holders.code[folded]]]
        cell = process[holders.code[folded]] * _COLUMNS + column[folded]
        self._keys = np.sort(cell << 32 | folded)
        self._running = np.concatenate([[0], np.cumsum(amount[self._keys & 0xFFFFFFFF])])
        self._occupied = np.bincount(cell, minlength=len(pids) * _COLUMNS) > 0
        self._cells = process[victim] * _COLUMNS

    def share(self, column: int, low: Array, high: Array) -> Array:
        share = np.zeros(len(low), np.int64)
        some = np.flatnonzero(self._occupied[self._cells + column])
        cell = (self._cells[some] + column) << 32
        share[some] = self._running[np.searchsorted(self._keys, cell | high[some])]
        share[some] -= self._running[np.searchsorted(self._keys, cell | low[some])]
        return share
