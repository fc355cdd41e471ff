"""What each thread was doing. An interval whose end contradicts its beginning is unknown."""

from __future__ import annotations

import numpy as np

from stallscope.collector.accounting.slices import IDLE, NOBODY, Axis, Intervals, Segments
from stallscope.collector.accounting.threads import grown
from stallscope.collector.events import EVENT, NO_CPU, Flag, Kind, TaskState, join, take
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import Cause, State

# Plain integers: numpy compares small arrays with enum members several times slower.
UNKNOWN, RUN, WAIT, BLOCKED, SLEEP = (state.value for state in State)
DEAD, UNSEEN = 5, 6
_CARRIED, _OUT, _IN, _SIGHTED, _WAKE, _MIGRATE, _FOUND, _FORGET = range(8)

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
_IGNORED_AFTER = {
    _FOUND: ~np.isin(np.arange(8), (UNKNOWN, UNSEEN)),
    _WAKE: np.isin(np.arange(8), (RUN, WAIT)),
    _MIGRATE: np.arange(8) != WAIT,
}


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
        subject: Array,
        segments: Segments,
        wanted: Array,
        blind: bool,
    ) -> Intervals:
        """`floor` is the window's start. While `blind`, some CPU's events are missing."""
        # Two places for each event: what it does to its tid, and to whoever it puts on the CPU.
        who, step = np.zeros(2 * len(events), np.int32), np.zeros(2 * len(events), np.uint16)
        step[::2] = _SUBJECT_STEPS.take(events.view("<u2")[5::16])
        who[::2] = subject * (step[::2] > 0)
        begun = np.flatnonzero(segments.event >= 0)
        segment_of = self._enter(events, segments, begun, who, step)
        places = np.flatnonzero(who > IDLE)
        who = who.take(places)
        wanted[who] = True
        slots = np.flatnonzero(wanted)
        carried = self._carried_steps(slots, segments)

        local = np.zeros(len(wanted), np.uint16 if len(slots) < 1 << 16 else np.int32)
        local[slots] = np.arange(len(slots))
        thread = np.concatenate([local[slots], local.take(who)])
        order = np.argsort(thread, kind="stable")
        step = np.concatenate([carried, step.take(places)]).take(order)
        if (keep := _effective(step)) is not None:
            order, step = order.take(keep), step.take(keep)
        thread = thread.take(order).astype(np.intp)
        source = np.concatenate([np.arange(len(slots)), (places >> 1) + len(slots)]).take(order)

        records = join([take(self.record, slots), events])
        role, state, began = (
            (step >> 6).astype(np.uint8),
            (step & 7).astype(np.uint8),
            (step >> 3 & 7).astype(np.uint8),
        )
        firsts = np.flatnonzero(role == _CARRIED)
        lasts = np.append(firsts[1:], len(step))[: len(firsts)] - 1
        times = np.ascontiguousarray(records["time"])
        origin = times.take(source)
        start = origin.copy()
        start[firsts] = np.maximum(self.since[slots], floor)
        end, ended = np.roll(start, -1), np.roll(began, -1)
        end[lasts] = axis.end
        targeted = (records["kind"] == Kind.WAKEUP.value) | (records["kind"] == Kind.MIGRATE.value)
        cpu = np.where(targeted, records["arg"], records["cpu"]).take(source)
        cpu[firsts] = self.cpu[slots]
        first_segment = np.searchsorted(segments.cpu, self.cpu[slots])
        segment = np.concatenate([first_segment, segment_of]).take(source)
        if (moved := role == _MIGRATE).any():
            source = source.take(_latest(~moved))
            origin = times.take(source)

        self._reconcile(role, state, cpu, segment, segments, blind)
        self._carry(slots, state, cpu, start, source, records, firsts, lasts, axis.end)
        columns = [thread, start, end, state, cpu, began, ended, source, origin, segment]
        if state.max(initial=0) >= DEAD:
            alive = np.flatnonzero(state < DEAD)
            columns = [column.take(alive) for column in columns]
        thread, start, end, state, cpu, began, ended, source, origin, segment = columns
        return Intervals(
            slots,
            thread,
            slots.take(thread),
            start,
            end,
            state,
            cpu,
            began,
            ended,
            records,
            source,
            origin,
            segment,
        )

    def _enter(self, events: Array, segments: Segments, begun: Array, who: Array, step: Array) -> Array:
        """Fills in the steps that put a thread on a CPU. Returns each event's segment."""
        event = segments.event.take(begun)
        who[2 * event + 1] = segments.entrant.take(begun)
        switched = events["kind"].take(event) == Kind.SWITCH.value
        entering = np.where(switched, _step(_IN, RUN, Cause.SWITCH), _step(_SIGHTED, RUN, Cause.NONE))
        step[2 * event + 1] = entering - RUN * (segments.holder.take(begun) == NOBODY)
        segment_of = np.zeros(len(events), np.intp)
        segment_of[event] = begun
        return segment_of

    def _carried_steps(self, slots: Array, segments: Segments) -> Array:
        state = self.state[slots].astype(np.uint16)
        running = np.flatnonzero(state == RUN)
        holders = segments.holder[np.searchsorted(segments.cpu, self.cpu[slots[running]])]
        state[running[holders != slots[running]]] = UNKNOWN
        return state

    def _reconcile(
        self, role: Array, state: Array, cpu: Array, segment: Array, segments: Segments, blind: bool
    ) -> None:
        before, after, elsewhere = state[:-1], role[1:], cpu[:-1] != cpu[1:]
        got_cpu = after == _IN
        wrong = (
            (got_cpu & (before != WAIT))
            | ((after == _OUT) & ((before != RUN) | elsewhere))
            | (after == _SIGHTED)
        )
        contradicted = np.flatnonzero(wrong & (before < DEAD))
        if not blind:
            # The others have been counted from the CPU's side.
            self.unreported += int(
                np.count_nonzero(got_cpu[contradicted] & (before[contradicted] != UNKNOWN))
            )
        segments.holder[segment[contradicted[before[contradicted] == RUN]]] = NOBODY
        state[contradicted] = UNKNOWN
        # Still a wait, but a migration went unreported, so it is not known behind whom.
        cpu[np.flatnonzero(got_cpu & elsewhere)] = NO_CPU
        if blind:
            state[(state > RUN) & (state < DEAD)] = UNKNOWN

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


def _latest(mask: Array) -> Array:
    """For each position, the nearest at or before it where the mask holds."""
    return np.maximum.accumulate(np.arange(len(mask)) * mask)


def _effective(step: Array) -> Array | None:
    """The steps that change something, or None if all do.

    A wake-up does nothing to a thread that is still runnable, a migration matters only to one that waits,
    and the census speaks only of threads whose state is not known.
    """
    keep = None
    for role, ignored_after in _IGNORED_AFTER.items():
        roles = step >> 6
        chosen = np.flatnonzero(roles == role)
        if not len(chosen):
            continue
        previous = chosen - 1
        if len(behind_move := np.flatnonzero(roles.take(previous) == _MIGRATE)):
            previous[behind_move] = _latest(roles != _MIGRATE)[previous[behind_move]]
        idle = ignored_after.take(step.take(previous) & 7)
        if idle.any():
            mask = np.ones(len(step), bool)
            mask[chosen[idle]] = False
            kept = np.flatnonzero(mask)
            step, keep = step.take(kept), kept if keep is None else keep.take(kept)
    return keep
