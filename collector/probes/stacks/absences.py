"""Follows each absence from the CPU that has a stack or is a block, until the thread runs again.

Its place is one number: the stack's code, how the thread left the CPU, and its system call.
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

NOWHERE = -1
STATE_SHIFT, CODE_SHIFT, PLACE_BITS = 16, 18, 32
_BELOW_CODE = (1 << CODE_SHIFT) - 1

_STATE_OF = np.full(256, StackState.SLEEP.value)
_STATE_OF[[TaskState.D, TaskState.R]] = StackState.BLOCKED, StackState.PREEMPTED

_STUCK_AFTER_NS = 100 * 10**6
_MOST_SIGHTED = 256  # threads a second, so that the rings are not kept waiting


@dataclass(frozen=True)
class Pieces:
    """The intervals of one slice that belong to absences, by thread and then time."""

    slot: Array
    place: Array
    left_at: Array  # when the absence began
    start: Array
    end: Array
    state: Array  # unknown where the switch was seen but not what followed
    first: Array  # whether it begins with the switch
    last: Array  # whether it ends with the thread on a CPU


class Absences:
    def __init__(self, threads: ThreadTable, catalog: Catalog, symbols: Symbols) -> None:
        self._threads, self._catalog, self._symbols = threads, catalog, symbols
        # By slot, the absence that was open at the end of the thread's last interval.
        self.place = np.zeros(0, np.int64)
        self.left_at = np.zeros(0, np.int64)
        self._looked_at = np.zeros(0, np.int64)
        self._position = 0
        self._sightings = np.zeros((0, 4), np.int64)  # tid, read from, read until, code

    def follow(self, sliced: Slice) -> Pieces | None:
        self._position = sliced.end
        rows, running = self._rows_of_interest(sliced)
        pieces = self._pieces(sliced, rows) if len(rows) else None
        self.place[running] = NOWHERE
        if len(self._sightings):
            self._sightings = self._sightings[self._sightings[:, 2] > sliced.end]
        return pieces

    def _rows_of_interest(self, sliced: Slice) -> tuple[Array, Array]:
        """The off-CPU intervals of the threads that may have an absence, and those that end up running."""
        intervals, events, capacity = sliced.intervals, sliced.events, self._threads.capacity
        self.place, self.left_at = grown(self.place, capacity, NOWHERE), grown(self.left_at, capacity)
        self._looked_at = grown(self._looked_at, capacity)
        wanted = self.place != NOWHERE
        wanted[sliced.subject[(events["ref"].copy() != 0) & (sliced.kind == Kind.SWITCH.value)]] = True
        wanted[intervals.slot[intervals.state == BLOCKED]] = True
        if not len(slots := np.flatnonzero(wanted)):
            return slots, slots
        firsts = np.searchsorted(intervals.slot, slots)
        ends = np.searchsorted(intervals.slot, slots, "right")
        rows, lasts = ranges(firsts, ends - firsts), ends[ends > firsts] - 1
        return rows[intervals.state.take(rows) != RUN], intervals.slot[lasts[intervals.state[lasts] == RUN]]

    def _pieces(self, sliced: Slice, rows: Array) -> Pieces:
        intervals = sliced.intervals
        slot, state, began = intervals.slot[rows], intervals.state[rows], intervals.began[rows]
        firsts = run_starts(slot)
        # A wake-up or a migration goes on with what came before it. Anything else is a head.
        is_head = (began != Cause.WAKEUP.value) & (began != Cause.MIGRATE.value)
        is_head[firsts] = True
        heads = np.flatnonzero(is_head)
        place, left_at, switched = self._heads(sliced, rows[heads])
        head_of = np.cumsum(is_head) - 1
        first = is_head & switched[head_of]
        known = (state[heads] >= WAIT)[head_of]
        place, left_at = place[head_of], left_at[head_of]

        lasts = np.roll(firsts, -1) - 1
        self.place[slot[lasts]] = np.where(known[lasts], place[lasts], NOWHERE)
        self.left_at[slot[lasts]] = left_at[lasts]
        kept = np.flatnonzero((place != NOWHERE) & (known | first))
        rows, state = rows[kept], state[kept]
        last = (state == WAIT) & (intervals.ended[rows] == Cause.SWITCH.value)
        start, end = intervals.start[rows], intervals.end[rows]
        return Pieces(slot[kept], place[kept], left_at[kept], start, end, state, first[kept], last)

    def _heads(self, sliced: Slice, rows: Array) -> tuple[Array, Array, Array]:
        """Each one's place, when its absence began, and whether that was in a switch of this slice."""
        intervals = sliced.intervals
        slot, source, left_at = intervals.slot[rows], intervals.source[rows], intervals.origin[rows]
        record = take(intervals.records, source)
        blocked = intervals.state[rows] == BLOCKED
        carried = source < len(intervals.slots)
        switched = ~carried & (record["kind"] == Kind.SWITCH.value)
        switched[switched] = sliced.subject[source[switched] - len(intervals.slots)] == slot[switched]

        code = np.full(len(rows), UNSEEN)
        code[switched] = self._catalog.codes(record["ref"][switched])
        place = code << CODE_SHIFT | _STATE_OF[record["flags"]] << STATE_SHIFT | record["arg"]
        place[~(blocked | (switched & (record["ref"] != 0)))] = NOWHERE
        goes_on = carried & (self.place[slot] != NOWHERE)
        place[goes_on], left_at[goes_on] = self.place[slot[goes_on]], self.left_at[slot[goes_on]]
        if len(self._sightings):
            bare = np.flatnonzero(blocked & _lacks_stack(place))
            place[bare] = self._sighted(slot[bare], place[bare], left_at[bare], intervals.end[rows[bare]])
        return place, left_at, switched

    def _sighted(self, slot: Array, place: Array, left_at: Array, end: Array) -> Array:
        """A stack that was read while a block lasted is the stack of that block."""
        tids, read_from, read_until, codes = self._sightings.T
        tid = self._threads.tid[slot]
        found = np.minimum(np.searchsorted(tids, tid), len(tids) - 1)
        fits = (tids[found] == tid) & (left_at <= read_from[found]) & (read_until[found] <= end)
        return np.where(fits, codes[found] << CODE_SHIFT | place & _BELOW_CODE, place)

    def look_at_the_stuck(self, states: Array) -> None:
        """Reads the stacks of threads that have been blocked for a while with none, once for each block."""
        if len(self._sightings):
            return
        if not self._position:  # nothing is accounted yet, so any blocked thread may be one
            self._sight(0)
            return
        slots = np.flatnonzero(_lacks_stack(self.place) & (self._looked_at <= self.left_at))
        slots = slots[(states[slots] == BLOCKED) & (self.left_at[slots] < self._position - _STUCK_AFTER_NS)]
        if len(slots):
            tids = self._threads.tid[slots]
            reached = self._sight(int(tids.min()))
            self._looked_at[slots[tids <= reached]] = self._position

    def _sight(self, first_tid: int) -> int:
        """Returns the highest tid that it got to."""
        seen = self._symbols.blocked(first_tid, _MOST_SIGHTED)
        rows = sorted((*numbers, self._catalog.code_of(sites)) for numbers, sites in seen)
        self._sightings = np.array(rows, np.int64).reshape(-1, 4)
        return rows[-1][0] if len(rows) == _MOST_SIGHTED else 2**32 - 1

    def close_window(self, gone: Array) -> None:
        self.place[gone] = NOWHERE
        open_slots = np.flatnonzero(self.place != NOWHERE)
        places = self.place[open_slots]
        codes = self._catalog.trim(np.concatenate([places >> CODE_SHIFT, self._sightings[:, 3]]))
        self.place[open_slots] = codes[: len(places)] << CODE_SHIFT | places & _BELOW_CODE
        self._sightings[:, 3] = codes[len(places) :]


def _lacks_stack(place: Array) -> Array:
    code = place >> CODE_SHIFT
    lacking: Array = (code == OVER_RATE) | (code == NOT_STORED) | (code == UNSEEN)
    return lacking
