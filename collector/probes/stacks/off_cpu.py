"""Follows each span off the CPU that has a stack or is a block, until the thread runs again.

Its key is one number: the stack's code, how the thread left the CPU, and its system call.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.events import Kind, TaskState, take
from stallscope.collector.core.slices import Slice
from stallscope.collector.core.states import BLOCKED, RUN, WAIT
from stallscope.collector.core.tally import run_starts
from stallscope.collector.core.threads import ThreadTable, grown
from stallscope.collector.probes.stacks.catalog import NOT_STORED, OVER_RATE, UNSEEN, Catalog, Symbols
from stallscope.schemas.rows import Array, ranges
from stallscope.schemas.tables.sched import Cause
from stallscope.schemas.tables.stacks import StackState

NO_KEY = -1
STATE_SHIFT, CODE_SHIFT, KEY_BITS = 16, 18, 32
_BELOW_CODE = (1 << CODE_SHIFT) - 1

_STATE_OF = np.full(256, StackState.SLEEP.value)
_STATE_OF[[TaskState.D, TaskState.R]] = StackState.BLOCKED, StackState.PREEMPTED

_LONG_BLOCK_NS = 100 * 10**6
_MOST_READ = 256  # threads a second, so that the rings are not kept waiting


@dataclass(frozen=True)
class OffCpuIntervals:
    """The intervals of one slice that belong to off-CPU spans, by thread and then time."""

    slot: Array
    key: Array
    left_at: Array  # when the span began
    start: Array
    end: Array
    state: Array  # unknown where the switch was seen but not what followed
    first: Array  # whether it begins with the switch
    last: Array  # whether it ends with the thread on a CPU


class OffCpuSpans:
    def __init__(self, threads: ThreadTable, catalog: Catalog, symbols: Symbols) -> None:
        self._threads, self._catalog, self._symbols = threads, catalog, symbols
        # By slot, the span that was open at the end of the thread's last interval.
        self.key = np.zeros(0, np.int64)
        self.left_at = np.zeros(0, np.int64)
        self._read_at = np.zeros(0, np.int64)
        self._position = 0
        self._readings = np.zeros((0, 4), np.int64)  # tid, read from, read until, code

    def follow(self, sliced: Slice) -> OffCpuIntervals | None:
        self._position = sliced.end
        rows, running = self._rows_of_interest(sliced)
        parts = self._parts(sliced, rows) if len(rows) else None
        self.key[running] = NO_KEY
        if len(self._readings):
            self._readings = self._readings[self._readings[:, 2] > sliced.end]
        return parts

    def _rows_of_interest(self, sliced: Slice) -> tuple[Array, Array]:
        """The off-CPU intervals of the threads that may have a span, and those that end up running."""
        intervals, events, capacity = sliced.intervals, sliced.events, self._threads.capacity
        self.key, self.left_at = grown(self.key, capacity, NO_KEY), grown(self.left_at, capacity)
        self._read_at = grown(self._read_at, capacity)
        wanted = self.key != NO_KEY
        wanted[sliced.subject[(events["ref"].copy() != 0) & (sliced.kind == Kind.SWITCH.value)]] = True
        wanted[intervals.slot[intervals.state == BLOCKED]] = True
        if not len(slots := np.flatnonzero(wanted)):
            return slots, slots
        firsts = np.searchsorted(intervals.slot, slots)
        ends = np.searchsorted(intervals.slot, slots, "right")
        rows, lasts = ranges(firsts, ends - firsts), ends[ends > firsts] - 1
        return rows[intervals.state.take(rows) != RUN], intervals.slot[lasts[intervals.state[lasts] == RUN]]

    def _parts(self, sliced: Slice, rows: Array) -> OffCpuIntervals:
        intervals = sliced.intervals
        slot, state, began = intervals.slot[rows], intervals.state[rows], intervals.began[rows]
        firsts = run_starts(slot)
        # A wake-up or a migration goes on with what came before it. Anything else is a head.
        is_head = (began != Cause.WAKEUP.value) & (began != Cause.MIGRATE.value)
        is_head[firsts] = True
        heads = np.flatnonzero(is_head)
        key, left_at, switched = self._heads(sliced, rows[heads])
        head_of = np.cumsum(is_head) - 1
        first = is_head & switched[head_of]
        known = (state[heads] >= WAIT)[head_of]
        key, left_at = key[head_of], left_at[head_of]

        lasts = np.roll(firsts, -1) - 1
        self.key[slot[lasts]] = np.where(known[lasts], key[lasts], NO_KEY)
        self.left_at[slot[lasts]] = left_at[lasts]
        kept = np.flatnonzero((key != NO_KEY) & (known | first))
        rows, state = rows[kept], state[kept]
        last = (state == WAIT) & (intervals.ended[rows] == Cause.SWITCH.value)
        start, end = intervals.start[rows], intervals.end[rows]
        return OffCpuIntervals(slot[kept], key[kept], left_at[kept], start, end, state, first[kept], last)

    def _heads(self, sliced: Slice, rows: Array) -> tuple[Array, Array, Array]:
        """Each one's key, when its span began, and whether that was in a switch of this slice."""
        intervals = sliced.intervals
        slot, source, left_at = intervals.slot[rows], intervals.source[rows], intervals.origin[rows]
        record = take(intervals.records, source)
        blocked = intervals.state[rows] == BLOCKED
        carried = source < len(intervals.slots)
        switched = ~carried & (record["kind"] == Kind.SWITCH.value)
        switched[switched] = sliced.subject[source[switched] - len(intervals.slots)] == slot[switched]

        code = np.full(len(rows), UNSEEN)
        code[switched] = self._catalog.codes(record["ref"][switched])
        key = code << CODE_SHIFT | _STATE_OF[record["flags"]] << STATE_SHIFT | record["arg"]
        key[~(blocked | (switched & (record["ref"] != 0)))] = NO_KEY
        goes_on = carried & (self.key[slot] != NO_KEY)
        key[goes_on], left_at[goes_on] = self.key[slot[goes_on]], self.left_at[slot[goes_on]]
        if len(self._readings):
            bare = np.flatnonzero(blocked & _lacks_stack(key))
            key[bare] = self._with_read_stacks(
                slot[bare], key[bare], left_at[bare], intervals.end[rows[bare]]
            )
        return key, left_at, switched

    def _with_read_stacks(self, slot: Array, key: Array, left_at: Array, end: Array) -> Array:
        """A stack that was read while a block lasted is the stack of that block."""
        tids, read_from, read_until, codes = self._readings.T
        tid = self._threads.tid[slot]
        found = np.minimum(np.searchsorted(tids, tid), len(tids) - 1)
        fits = (tids[found] == tid) & (left_at <= read_from[found]) & (read_until[found] <= end)
        return np.where(fits, codes[found] << CODE_SHIFT | key & _BELOW_CODE, key)

    def read_long_blocked(self, states: Array) -> None:
        """Reads the stacks of threads that have been blocked for a while with none, once for each block."""
        if len(self._readings):
            return
        if not self._position:  # nothing is accounted yet, so any blocked thread may be one
            self._read_blocked(0)
            return
        slots = np.flatnonzero(_lacks_stack(self.key) & (self._read_at <= self.left_at))
        slots = slots[(states[slots] == BLOCKED) & (self.left_at[slots] < self._position - _LONG_BLOCK_NS)]
        if len(slots):
            tids = self._threads.tid[slots]
            reached = self._read_blocked(int(tids.min()))
            self._read_at[slots[tids <= reached]] = self._position

    def _read_blocked(self, first_tid: int) -> int:
        """Returns the highest tid that it got to."""
        seen = self._symbols.blocked(first_tid, _MOST_READ)
        rows = sorted((*numbers, self._catalog.code_of(sites)) for numbers, sites in seen)
        self._readings = np.array(rows, np.int64).reshape(-1, 4)
        return rows[-1][0] if len(rows) == _MOST_READ else 2**32 - 1

    def close_window(self, gone: Array) -> None:
        self.key[gone] = NO_KEY
        open_slots = np.flatnonzero(self.key != NO_KEY)
        keys = self.key[open_slots]
        codes = self._catalog.trim(np.concatenate([keys >> CODE_SHIFT, self._readings[:, 3]]))
        self.key[open_slots] = codes[: len(keys)] << CODE_SHIFT | keys & _BELOW_CODE
        self._readings[:, 3] = codes[len(keys) :]


def _lacks_stack(key: Array) -> Array:
    code = key >> CODE_SHIFT
    lacking: Array = (code == OVER_RATE) | (code == NOT_STORED) | (code == UNSEEN)
    return lacking
