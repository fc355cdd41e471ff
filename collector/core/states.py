"""What each thread was doing. An interval whose end contradicts its beginning is unknown."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stallscope.collector.core.events import EVENT, NO_CPU, SYSCALL_NONE, Flag, Kind, TaskState, join, take
from stallscope.collector.core.slices import IDLE, NOBODY, Axis, Intervals, Segments
from stallscope.collector.core.threads import grown
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import Cause, State

# Plain integers: numpy compares small arrays with enum members several times slower.
UNKNOWN, RUN, WAIT, BLOCKED, SLEEP = (state.value for state in State)
DEAD, UNSEEN = 5, 6
_CARRIED, _OUT, _IN, _SIGHTED, _WAKE, _MIGRATE, _FOUND, _FORGET, _REPLACED = range(9)

_STATE_AFTER = {TaskState.R: WAIT, TaskState.D: BLOCKED, TaskState.X: DEAD}
_CAUSE_OF_LEAVING = {TaskState.R: Cause.PREEMPT, TaskState.X: Cause.EXIT}


def _step(role: int, state: int, cause: int) -> int:
    return role << 6 | cause << 3 | state


def _subject_steps() -> Array:
    """By an event's kind and flags (its 16 bits from `kind` on): what it does to its `tid`, or 0."""
    steps = np.zeros((256, 256), np.uint16)
    for task_state in TaskState:
        state = _STATE_AFTER.get(task_state, SLEEP)
        steps[task_state, Kind.SWITCH] = _step(_OUT, state, _CAUSE_OF_LEAVING.get(task_state, Cause.SWITCH))
        steps[task_state, Kind.FOUND] = _step(_FOUND, state, Cause.NONE)
    steps[0, Kind.WAKEUP] = _step(_WAKE, WAIT, Cause.WAKEUP)
    steps[Flag.NEW, Kind.WAKEUP] = _step(_WAKE, WAIT, Cause.FORK)
    steps[0, Kind.MIGRATE] = _step(_MIGRATE, WAIT, Cause.MIGRATE)
    steps[0, Kind.FORGET] = _step(_FORGET, UNKNOWN, Cause.NONE)
    return steps.reshape(-1)


_SUBJECT_STEPS = _subject_steps()
_ENTERING = np.uint16(_step(_IN, RUN, Cause.SWITCH))
_SIGHTING = np.uint16(_step(_SIGHTED, RUN, Cause.NONE))
_STEP_BITS, _SOURCE_BITS = 16, 24  # which leaves 23 for the slot: twice as many threads as Linux allows
_IS_IGNORED_AFTER: dict[int, Callable[[Array], Array]] = {
    _FOUND: lambda state: (state != UNKNOWN) & (state != UNSEEN),
    _WAKE: lambda state: (state == RUN) | (state == WAIT),
    _MIGRATE: lambda state: state != WAIT,
}


class OpenStays(NamedTuple):
    """The runs, waits and blocks that go on past a slice's end."""

    slot: Array
    state: Array
    cpu: Array
    origin: Array


class ThreadStates:
    """Each thread's open interval, by slot."""

    def __init__(self) -> None:
        self.state = np.zeros(0, np.uint8)
        self.cpu = np.zeros(0, np.uint16)
        self.since = np.zeros(0, np.int64)  # accounted up to here; for a dead thread, when it exited
        self.record = np.zeros(0, EVENT)  # the event that began its state
        self.first_seen = np.zeros(0, np.int64)
        self.active = np.zeros(0, bool)  # whether it has an interval in this window
        self.unreported = 0

    def include(self, slots: int) -> None:
        self.state = grown(self.state, slots, UNSEEN)
        for attribute in ("cpu", "since", "record", "first_seen", "active"):
            setattr(self, attribute, grown(getattr(self, attribute), slots))

    def unfinished(self, closing: bool, everyone: bool) -> Array:
        """The threads that a slice must cut at its end even if they have no event in it."""
        if everyone:
            return self.state < DEAD
        wanted: Array = (self.state >= RUN) & (self.state <= BLOCKED)
        if closing:
            wanted |= (self.state == UNKNOWN) | (self.active & (self.state == SLEEP))
        return wanted

    def forget(self, slots: Array, time: int) -> None:
        self.state[slots] = UNKNOWN
        self.record["time"][slots] = time

    def intervals(
        self,
        axis: Axis,
        floor: int,
        events: Array,
        time: Array,
        place: Array,
        subject: Array,
        replaced: dict[int, int],
        segments: Segments,
        wanted: Array,
        has_gap: bool,
        refuted: Callable[[OpenStays], Array],
    ) -> Intervals:
        """`floor` is the window's start, and `place` the CPU on which each event leaves its thread.

        With `has_gap`, some CPU's events are missing. `refuted` says which open stays not to believe.
        """
        slots, slot, source, step = self._steps(events, subject, replaced, segments, wanted)
        role, state, began = _role(step), _state(step), (step >> 3).astype(np.uint8) & 7
        records = join([take(self.record, slots), events])
        firsts = np.flatnonzero(role == _CARRIED)
        lasts = np.concatenate([firsts[1:], [len(step)]])[: len(firsts)] - 1
        origin = np.concatenate([self.record["time"][slots], time]).take(source)
        edges = np.concatenate([origin, [axis.end]])
        end, ended = edges[1:].copy(), np.concatenate([began[1:], began[:1]])
        start = edges[:-1]
        start[firsts], end[lasts] = np.maximum(self.since[slots], floor), axis.end
        cpu = np.concatenate([self.cpu[slots], place]).take(source)
        segment_of = np.zeros(len(records) + 1, np.intp)  # the spare is for segments that no event began
        segment_of[len(slots) :][segments.event] = np.arange(len(segments.event))
        segment_of[: len(slots)] = segments.firsts[:-1].take(self.cpu[slots], mode="clip")
        if len(moves := np.flatnonzero(role == _MIGRATE)):
            before = _before_runs(moves)
            source[moves], origin[moves] = source[before], origin[before]

        ran = state == RUN
        wrong = self._reconcile(role, state, cpu, has_gap)
        rows = lasts[(state[lasts] >= RUN) & (state[lasts] <= BLOCKED)]
        rows = rows[refuted(OpenStays(slot[rows], state[rows], cpu[rows], origin[rows]))]
        self.unreported += len(rows)
        if len(wrong := np.concatenate([wrong, rows])):
            segments.holder[segment_of[source[wrong[ran[wrong]]]]] = NOBODY
            state[wrong] = UNKNOWN
            # A migration is no sign that a wait went on until then: a sleeper moves as it is woken.
            while len(wrong := wrong[role[wrong] == _MIGRATE] - 1):
                state[wrong] = UNKNOWN
        self._carry(slots, state, cpu, start, source, records, firsts, lasts, axis.end)
        if replaced:  # the event that ended them is not their own
            self.record["arg"][list(replaced.values())] = SYSCALL_NONE
        columns = [slot, start, end, state, cpu, began, ended, source, origin]
        if state.max(initial=0) >= DEAD:
            alive = np.flatnonzero(state < DEAD)
            columns = [column.take(alive) for column in columns]
        slot, start, end, state, cpu, began, ended, source, origin = columns
        return Intervals(
            slots, slot, start, end, state, cpu, began, ended, records, source, origin, segment_of
        )

    def _steps(
        self, events: Array, subject: Array, replaced: dict[int, int], segments: Segments, wanted: Array
    ) -> tuple[Array, Array, Array, Array]:
        """The threads; and by thread and then time, each step's thread, record and effect.

        A step is one integer that holds all three, since a plain sort is far quicker than one by index.
        """
        own = _SUBJECT_STEPS.take(events.view("<u2")[5::16])
        own_slot = subject * (own > 0)
        if replaced:
            own[list(replaced)] = _step(_REPLACED, DEAD, Cause.NONE)
            own_slot[list(replaced)] = list(replaced.values())
        entrant = segments.entrant * ((segments.event >= 0) & (segments.entrant > IDLE))
        entering = _SIGHTING - segments.switched * (_SIGHTING - _ENTERING)
        entering -= (segments.holder == NOBODY) * np.uint16(RUN)
        wanted[own_slot] = wanted[entrant] = True
        wanted[IDLE] = False
        slots = np.flatnonzero(wanted)
        keys = np.concatenate([slots, own_slot, entrant])
        keys <<= _SOURCE_BITS
        keys[: -len(entrant)] += np.arange(len(slots) + len(events))
        keys[-len(entrant) :] += segments.event + len(slots)
        keys <<= _STEP_BITS
        keys += np.concatenate([self._carried_steps(slots, segments), own, entering])
        keys.sort()
        keys = keys[keys.searchsorted(1 << _SOURCE_BITS + _STEP_BITS) :]
        step = keys.astype(np.uint16)
        if (keep := _effective(step)) is not None:
            keys, step = keys.take(keep), step.take(keep)
        keys >>= _STEP_BITS
        return slots, keys >> _SOURCE_BITS, keys & (1 << _SOURCE_BITS) - 1, step

    def _carried_steps(self, slots: Array, segments: Segments) -> Array:
        state = self.state[slots].astype(np.uint16)
        running = np.flatnonzero(state == RUN)
        holders = segments.holder[segments.firsts[self.cpu[slots[running]]]]
        state[running[holders != slots[running]]] = UNKNOWN
        return state

    def _reconcile(self, role: Array, state: Array, cpu: Array, has_gap: bool) -> Array:
        """Returns the intervals that the next step contradicts."""
        before, after, elsewhere = state[:-1], role[1:], cpu[:-1] != cpu[1:]
        got_cpu = after == _IN
        wrong = (
            (got_cpu & (before != WAIT))
            | ((after == _OUT) & ((before != RUN) | elsewhere))
            | (after == _SIGHTED)
            | (after == _REPLACED)
        )
        contradicted = np.flatnonzero(wrong & (before < DEAD))
        # The others have been counted from the CPU's side, or are part of a gap.
        believed = before[contradicted]
        unwoken = got_cpu[contradicted] & (believed >= BLOCKED)
        vanished = (after[contradicted] == _REPLACED) & (believed != UNKNOWN)
        self.unreported += int(np.count_nonzero((believed == RUN) | ((unwoken | vanished) & (not has_gap))))
        # Still a wait, but a migration went unreported, so it is not known behind whom.
        cpu[np.flatnonzero(got_cpu & elsewhere)] = NO_CPU
        if has_gap:
            state[(state > RUN) & (state < DEAD)] = UNKNOWN
        return contradicted

    def _carry(
        self,
        slots: Array,
        state: Array,
        cpu: Array,
        start: Array,
        source: Array,
        records: Array,
        firsts: Array,
        lasts: Array,
        end: int,
    ) -> None:
        newcomers = (state[firsts] == UNSEEN) & (lasts > firsts)
        self.first_seen[slots[newcomers]] = start[firsts[newcomers] + 1]
        self.state[slots], self.cpu[slots] = state[lasts], cpu[lasts]
        self.since[slots] = np.where(state[lasts] == DEAD, start[lasts], end)
        self.record[slots] = take(records, source[lasts])
        self.active[slots] |= state[lasts] != UNSEEN


def _role(step: Array) -> Array:
    role: Array = (step >> 6).astype(np.uint8)
    return role


def _state(step: Array) -> Array:
    state: Array = step.astype(np.uint8) & 7
    return state


def _before_runs(rows: Array) -> Array:
    """For each of these rising rows, the nearest earlier one that is not among them."""
    before: Array = np.maximum.accumulate((rows - 1) * (np.diff(rows, prepend=-2) > 1))
    return before


def _effective(step: Array) -> Array | None:
    """The steps that change something, or None if all do.

    A wake-up does nothing to a thread that is still runnable, a migration matters only to one that waits,
    and the census speaks only of threads whose state is not known.
    """
    keep, roles = None, _role(step)
    for role, is_ignored_after in _IS_IGNORED_AFTER.items():
        if not (chosen := roles[1:] == role).any():
            continue
        before = _state(step[:-1])
        if len(moves := np.flatnonzero(roles[:-1] == _MIGRATE)):
            before[moves] = before[_before_runs(moves)]
        if (idle := chosen & is_ignored_after(before)).any():
            kept = np.flatnonzero(np.concatenate([[True], ~idle]))
            step, roles, keep = step.take(kept), roles.take(kept), kept if keep is None else keep.take(kept)
    return keep
