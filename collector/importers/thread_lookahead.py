"""Holds what each record says of a thread against that thread's next records, however much later they come.

A step is one thread's part in one record. As an integer it holds the record's number, the CPU on which it
leaves the thread, and its role; 0 is no step.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.events import NO_CPU, TaskState
from stallscope.collector.importers import marks as mark
from stallscope.collector.importers import records
from stallscope.collector.importers.completeness import Completeness
from stallscope.collector.importers.latest import Groups, Latest, LatestOnCpu
from stallscope.collector.importers.records import TID_LIMIT
from stallscope.collector.importers.survey import Survey
from stallscope.schemas.rows import Array

(
    _NONE,
    _RENUMBERED,  # it has execed, and no longer has this tid
    _EXITED,
    _ARRIVED,
    _SIGHTED,
    _EXECED,
    _ASLEEP,
    _RACING,  # asleep, unless the sched_waking just before is yet to take effect
    _PREEMPTED,
    _BORN,
    _WOKEN,
    _MIGRATED,
) = range(12)
_CPU_SHIFT, _NUMBER_SHIFT = 4, 20
_LAST_ROW = 2**31
# A waker waits for its thread to leave the CPU, and then picks it another, within microseconds.
_WAKING_NS = 10**6
# A CPU that is given a thread switches, or at least ticks, well within this time.
_SILENCE_NS = 10**7


def _set_of(*roles: int) -> Array:
    table = np.zeros(16, bool)
    table[list(roles)] = True
    return table


_RUNNING = _set_of(_ARRIVED, _SIGHTED, _EXECED)
_WAITING = _set_of(_PREEMPTED, _BORN, _WOKEN, _MIGRATED)
_MAYBE_WAITING = _WAITING | _set_of(_RACING)
_OFF_CPU = _MAYBE_WAITING | _set_of(_ASLEEP)
_LEAVES = _set_of(_EXITED, _ASLEEP, _RACING, _PREEMPTED)
_EXECS = _set_of(_RENUMBERED, _EXECED)
# By the role that took a thread off the CPU or queued it, and the next one.
_CONTRADICTS = np.zeros((16, 16), bool)
_CONTRADICTS[_WAITING] = ~_set_of(_ARRIVED, _MIGRATED)
_CONTRADICTS[_ASLEEP] = ~_set_of(_WOKEN)
_CONTRADICTS[_RACING] = ~_set_of(_WOKEN, _ARRIVED, _MIGRATED)
_CONTRADICTS[:, _EXECS] = False
_ROLE_OF_STATE = np.full(256, _ASLEEP, np.uint8)
_ROLE_OF_STATE[[TaskState.R, TaskState.X]] = _PREEMPTED, _EXITED


def _role(steps: Array) -> Array:
    role: Array = steps.astype(np.uint8) & 15
    return role


def _cpu(steps: Array) -> Array:
    cpu: Array = (steps >> _CPU_SHIFT).astype(np.uint16)
    return cpu


@dataclass
class _Steps:
    """A block's, by thread and then time."""

    groups: Groups
    row: Array
    role: Array
    cpu: Array
    origin: Array  # the CPU on which it found the thread
    time: Array
    elapsed: Array  # since the thread's step before
    packed: Array


class ThreadSteps:
    def __init__(self, survey: Survey, marks: Array, completeness: Completeness) -> None:
        self._survey, self._marks, self._completeness = survey, marks, completeness
        self._by_waking = not survey.has(records.WAKEUP)
        self._knows_targets = survey.has(records.WAKEUP, records.MIGRATE)  # where a woken thread is queued
        self._roles = np.zeros(256, np.uint8)  # by kind of record, for its `tid`
        self._roles[records.WAKING if self._by_waking else records.WAKEUP] = _WOKEN
        self._roles[[records.WAKEUP_NEW, records.MIGRATE]] = _BORN, _MIGRATED
        self._times, self._previous = Latest(TID_LIMIT), Latest(TID_LIMIT)
        self._on_cpu = Latest(TID_LIMIT)  # the last step that put it on a CPU or took it off
        self._unmoved = Latest(TID_LIMIT)  # the role of its last step that was no migration
        self._began = Latest(TID_LIMIT)  # the step that began its present state
        self._idle = LatestOnCpu()  # the number of the last switch to idle, plus one
        self._blind_until = 0
        self._tids = [np.zeros(0, np.int64)]

    def add(self, block: Array, kind: Array, first: int, sightings: Array, gaps: LatestOnCpu) -> None:
        steps = self._steps(block, kind, first, sightings)
        groups, role, packed = steps.groups, steps.role, steps.packed
        previous = self._previous.exchange_grouped(groups, packed)
        self._tids.append(groups.distinct[previous[groups.firsts] == 0])
        if self._by_waking:
            racing = (role == _ASLEEP) & (_role(previous) == _WOKEN) & (steps.elapsed < _WAKING_NS)
            role += racing
            packed += racing
        running = self._check_runs(steps, gaps)

        # The accounting forgets at a gap every thread that is not running, and so does this.
        after_gap = self._after_gap(block, kind, steps)
        migrated, woken = role == _MIGRATED, role == _WOKEN
        unmoved = self._unmoved.exchange_grouped(groups, role * ~migrated, ~migrated | after_gap)
        unmoved *= ~after_gap
        # A thread that is preempted on its way to sleep can be woken, and one that sleeps can be moved.
        redundant = woken & (unmoved == _PREEMPTED)
        changes = ~(redundant | (migrated & ~_MAYBE_WAITING.take(unmoved)))
        began = self._began.exchange_grouped(groups, packed * changes, changes | after_gap)
        self._leave_open(began[after_gap])
        began *= ~after_gap
        self._mark(packed[redundant], mark.REDUNDANT | mark.UNKNOWN)
        self._mark(packed[woken & running], mark.REDUNDANT)

        self._check_states(steps, began, changes, running)
        if self._completeness.may_lack_cpus:
            self._check_missing_cpus(block, kind, first, steps, began, previous)
        moves = np.flatnonzero(migrated & changes)
        doubted = mark.has(
            self._marks[began[moves] >> _NUMBER_SHIFT], mark.UNKNOWN | mark.UNKNOWN_IF_CPUS_MISSING
        )
        self._mark(packed[moves[doubted]], mark.RESUMES)

    def finish(self, end: int) -> None:
        tids = np.concatenate(self._tids)
        began = self._began.values[tids]
        self._leave_open(began)
        stranded = self._waits_on_silent_cpu(began) & (self._times.values[tids] >= self._blind_until)
        stranded &= (_role(began) != _WOKEN) | self._knows_targets
        long = end - self._times.values[tids] >= _SILENCE_NS
        self._completeness.cpus_missing |= bool((stranded & long).any())
        idled = self._idle.read(np.full(len(tids), _LAST_ROW), _cpu(began)) > began >> _NUMBER_SHIFT
        self._check_idled(began[idled & long])

    def _steps(self, block: Array, kind: Array, first: int, sightings: Array) -> _Steps:
        # Two for each record: the thread that it puts on the CPU, and its `tid`.
        tid, other, cpu = (np.ascontiguousarray(block[name]) for name in ("tid", "other", "cpu"))
        switch = kind == records.SWITCH
        tids, roles = np.empty((len(block), 2), np.uint32), np.empty((len(block), 2), np.uint8)
        tids[:, 0], roles[:, 0] = other * switch, _ARRIVED
        tids[sightings, 0], roles[sightings, 0] = block["current"][sightings], _SIGHTED
        roles[:, 1] = own = self._roles.take(kind) + _ROLE_OF_STATE.take(block["flags"]) * switch
        tids[:, 1] = tid * (own > 0)
        swaps = np.flatnonzero((kind == records.EXEC) & (tid != other))
        tids[swaps, 0], tids[swaps, 1], roles[swaps] = other[swaps], tid[swaps], (_RENUMBERED, _EXECED)
        chosen = np.flatnonzero(tids.reshape(-1) > 0)
        groups = Groups(tids.take(chosen))
        chosen = chosen.take(groups.order)
        row, role = chosen >> 1, roles.take(chosen)
        cpu = np.where(role >= _BORN, block["arg"].take(row), cpu.take(row))
        time = block["time"].take(row)
        packed = (row + first) << _NUMBER_SHIFT | (cpu.astype(np.int32) << _CPU_SHIFT | role)
        origin, moves = cpu.copy(), np.flatnonzero(role == _MIGRATED)
        origin[moves] = block["ref"][row.take(moves)]
        elapsed = time - self._times.exchange_grouped(groups, time)
        return _Steps(groups, row, role, cpu, origin, time, elapsed, packed)

    def _after_gap(self, block: Array, kind: Array, steps: _Steps) -> Array:
        if not self._survey.has(records.LOST):
            return np.zeros(len(steps.row), bool)
        ends = np.maximum(block["wide"].astype(np.int64), block["time"] + 3) * (kind == records.LOST)
        blind_until = np.maximum(np.maximum.accumulate(ends), self._blind_until)
        self._blind_until = int(blind_until[-1])
        after: Array = blind_until.take(steps.row) > steps.time - steps.elapsed
        return after

    def _check_runs(self, steps: _Steps, gaps: LatestOnCpu) -> Array:
        """A run ends by leaving that CPU. Returns the steps that came while their thread seemed to run."""
        ends = steps.role < _WOKEN
        arrival = self._on_cpu.exchange_grouped(steps.groups, steps.packed, ends)
        running: Array = _RUNNING.take(_role(arrival))
        if self._survey.has(records.LOST):
            running &= gaps.read(steps.row, _cpu(arrival)) <= arrival >> _NUMBER_SHIFT
        fits = (_LEAVES.take(steps.role) & (steps.cpu == _cpu(arrival))) | _EXECS.take(steps.role)
        self._mark(arrival[running & ends & ~fits], mark.HOLDER_UNKNOWN)
        return running

    def _check_states(self, steps: _Steps, began: Array, changes: Array, running: Array) -> None:
        role, was = steps.role, _role(began)
        wrong = np.flatnonzero(changes & _CONTRADICTS.take(was << 4 | role))
        self._mark(began[wrong], mark.UNKNOWN)
        if self._survey.has(records.WAKING, records.WAKEUP):
            self._mark(
                steps.packed[wrong[(was[wrong] == _ASLEEP) & (role[wrong] == _ARRIVED)]], mark.MISSED_WAKEUP
            )
            again = wrong[(role[wrong] == _WOKEN) & ~running[wrong] & (steps.elapsed[wrong] > 0)]
            again = again[~self._completeness.silent[_cpu(began[again])]]
            self._mark(steps.packed[again], mark.MISSED_SWITCH)
        leaves_queue = (role == _ARRIVED) | (role == _MIGRATED)
        self._mark(began[leaves_queue & (was == _RACING)], mark.RACED)
        self._mark(began[leaves_queue & (was >= _RACING) & (_cpu(began) != steps.origin)], mark.CPU_UNKNOWN)

    def _check_missing_cpus(
        self, block: Array, kind: Array, first: int, steps: _Steps, began: Array, previous: Array
    ) -> None:
        role, was, origin, silent = steps.role, _role(began), steps.origin, self._completeness.silent
        migrated, woken = role == _MIGRATED, role == _WOKEN
        # sched_waking names the CPU on which its thread last ran, which need not be where it goes.
        left_at_once = (role == _ARRIVED) | (migrated & (steps.elapsed < _WAKING_NS))
        stranded = self._waits_on_silent_cpu(began) & ~(left_at_once & (was == _WOKEN) & self._by_waking)
        self._mark(began[stranded], mark.UNKNOWN)

        moved = _OFF_CPU.take(was) & (origin != _cpu(previous)) & (origin != NO_CPU)
        idles = np.flatnonzero((kind == records.SWITCH) & (block["other"] == 0))
        self._idle.write(idles, block["cpu"][idles], idles + first + 1)
        idled = self._idle.read(steps.row, _cpu(began)) > began >> _NUMBER_SHIFT
        self._mark(began[moved | (_WAITING.take(was) & (idled | woken))], mark.UNKNOWN_IF_CPUS_MISSING)

        self._check_idled(began[idled & (steps.elapsed >= _SILENCE_NS)])

        ran_there = moved & silent[origin] & (migrated | (woken & self._by_waking))
        # A quota can keep a preempted thread off an idle CPU, but it is not then woken.
        ran_there |= (was == _PREEMPTED) & idled & woken
        overdue = stranded & (woken | (steps.elapsed >= _SILENCE_NS))
        self._completeness.cpus_missing |= bool((ran_there | overdue).any())

    def _check_idled(self, began: Array) -> None:
        """A long wait whose CPU went idle was throttled or moved, and a silent CPU leaves it open which."""
        if self._completeness.has_silent_cpus:
            role = _role(began)
            self._mark(began[_WAITING.take(role) & ((role != _WOKEN) | self._knows_targets)], mark.UNKNOWN)

    def _waits_on_silent_cpu(self, began: Array) -> Array:
        stranded: Array = _WAITING.take(_role(began)) & self._completeness.silent[_cpu(began)]
        return stranded

    def _leave_open(self, began: Array) -> None:
        self._mark(began[_OFF_CPU.take(_role(began))], mark.OPEN_ENDED)
        self._mark(began[self._waits_on_silent_cpu(began)], mark.UNKNOWN)
        if not self._knows_targets and len(self._survey.cpus_with_lines) > 1:
            self._mark(began[_role(began) == _WOKEN], mark.CPU_UNKNOWN)

    def _mark(self, steps: Array, bits: int) -> None:
        self._marks[steps >> _NUMBER_SHIFT] |= bits
