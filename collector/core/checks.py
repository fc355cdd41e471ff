"""Holds the runs, waits and blocks that are open at a cut against what the kernel says of their threads.

If a thread's switches go unreported, no later event contradicts it, and it would seem to wait for ever.
A trace with no CHECK event has no kernel to ask, and is believed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stallscope.collector.core.events import PAYLOAD, Flag, Kind, TaskState, take
from stallscope.collector.core.states import BLOCKED, DEAD, RUN, SLEEP, WAIT, OpenStays
from stallscope.collector.core.threads import ThreadTable, grown
from stallscope.schemas.rows import Array

# A task's fields lag behind its event, so a census may miss a change that is younger than this.
GRACE_NS = 20 * 10**6

_SWITCHED, _NEVER_SEEN = -1, -2
_ANY_STATE = 255
_FOUND_STATE = np.full(256, SLEEP, np.uint8)
_FOUND_STATE[[TaskState.R, TaskState.D]] = WAIT, BLOCKED
_WITNESS = np.dtype([("tid", "u4"), ("state", "u1"), ("cpu", "u2"), ("switches", "i8"), ("census", "?")])


class Check(NamedTuple):
    start: int
    end: int


class Checks:
    def __init__(self, threads: ThreadTable) -> None:
        self._threads = threads
        self._ahead: list[Check] = []
        self._used_up_to = -1
        self.active = False
        self.unreported = 0
        # By slot. The kernel's count of its switches at the last census, unless one was reported since.
        self._switches = np.zeros(0, np.int64)
        self._doubted = np.zeros(0, bool)
        self.confirmed = np.zeros(0, np.int64)  # the latest cut at which its open stay was

    def take_from(self, events: Array) -> Array:
        """The events, which are in time order, without the checks among them."""
        is_check = events["kind"] == Kind.CHECK.value
        if not is_check.any():
            return events
        checks = take(events, np.flatnonzero(is_check))
        self._ahead += map(Check, checks["time"].tolist(), checks.view(PAYLOAD)["wide"][:, 0].tolist())
        self.active = True
        return take(events, np.flatnonzero(~is_check))

    def cut_by(self, position: int) -> int | None:
        """The start of the first check that has yet to speak for a cut."""
        used = max(position, self._used_up_to)
        return next((check.start for check in self._ahead if check.start > used), None)

    def after(self, cut: int) -> Check | None:
        """The check that speaks for this cut."""
        self._ahead = [check for check in self._ahead if check.start >= cut]
        if not self._ahead:
            return None
        self._used_up_to = self._ahead[0].start
        return self._ahead[0]

    def screen(self, events: Array, kind: Array, subject: Array) -> Array:
        """`subject`, but with no thread in the events that would begin a doubted thread's stay."""
        if not self.active:
            return subject
        capacity = self._threads.capacity
        self._switches = grown(self._switches, capacity, _NEVER_SEEN)
        self._doubted, self.confirmed = grown(self._doubted, capacity), grown(self.confirmed, capacity)
        found = kind == Kind.FOUND.value
        counting = found | (kind == Kind.SWITCH.value)
        ignored = []
        if self._doubted.any():
            rows = np.flatnonzero(self._doubted.take(subject) & (counting | (kind == Kind.WAKEUP.value)))
            ignored = self._follow_doubted(rows, kind[rows], subject[rows], events["other"][rows])
        rows = np.flatnonzero(counting)
        if found.any():
            counts = np.where(found[rows], events["other"][rows].astype(np.int64), _SWITCHED)
            slots, last = np.unique(subject[rows][::-1], return_index=True)
            self._switches[slots] = counts[::-1][last]
        else:
            self._switches[subject.take(rows)] = _SWITCHED
        if ignored:
            subject = subject.copy()
            subject[ignored] = 0
        return subject

    def _follow_doubted(self, rows: Array, kinds: Array, slots: Array, counts: Array) -> list[int]:
        """Doubt ends when a switch is reported, or a census finds that none has been missed."""
        ignored = []
        for row, kind, slot, count in zip(*(a.tolist() for a in (rows, kinds, slots, counts)), strict=True):
            if not self._doubted[slot]:
                continue
            if kind == Kind.WAKEUP:
                self.unreported += 1
                ignored.append(row)
            elif kind == Kind.FOUND and 0 <= self._switches[slot] != count:
                self._switches[slot] = count
                ignored.append(row)
            else:
                self._doubted[slot] = False
        return ignored

    def refuted(self, cut: int, check: Check | None, following: Array, stays: OpenStays) -> Array:
        """Which of the stays are not to be believed. `following` runs from the cut to the check's end."""
        if not self.active:
            return np.zeros(len(stays.slot), bool)
        switches = self._switches[stays.slot]
        if check:
            witness = _first_witnesses(self._threads.tid[stays.slot], stays.state, following)
            agrees = (witness["state"] == stays.state) & (
                (stays.state != RUN) | (witness["cpu"] == stays.cpu)
            )
            agrees &= (switches < 0) | (witness["switches"] < 0) | (witness["switches"] == switches)
            agrees |= witness["state"] == _ANY_STATE
            self.confirmed[stays.slot[agrees]] = cut
            refuted = ~agrees & ~(witness["census"] & (stays.origin > check.start - GRACE_NS))
        else:
            # No census has listed it, so none is likely to confirm it.
            never_listed = (switches == _NEVER_SEEN) & (self._threads.pid[stays.slot] == 0)
            refuted = never_listed & (stays.state == WAIT)
        self._doubted[stays.slot[refuted]] = True
        found: Array = refuted
        return found

    def release(self, slots: Array) -> None:
        slots = slots[slots < len(self._doubted)]
        self._switches[slots], self._doubted[slots], self.confirmed[slots] = _NEVER_SEEN, False, 0


def _first_witnesses(tids: Array, states: Array, events: Array) -> Array:
    """For each thread, the state that its next event implies it was in, or failing that the census's."""
    kind, flags = np.ascontiguousarray(events["kind"]), np.ascontiguousarray(events["flags"])
    switch, running, found = (kind == each.value for each in (Kind.SWITCH, Kind.RUNNING, Kind.FOUND))
    swap, born = kind == Kind.SWAP_TIDS.value, (kind == Kind.IDENTITY.value) & (flags & Flag.NEW > 0)
    in_census = found | (running & (flags & Flag.IF_UNKNOWN > 0))
    wanted = np.zeros(1 << 16, bool)
    wanted[tids.astype(np.uint16)] = True
    parts, ranks = [], []
    for field, roles in (
        ("tid", ((switch, RUN), (kind == Kind.WAKEUP.value, BLOCKED), (swap, _ANY_STATE), (born, DEAD))),
        ("other", ((switch, WAIT), (running, RUN), (swap, _ANY_STATE))),
        ("tid", ((found, None),)),
    ):
        named = wanted.take(events[field].astype(np.uint16))
        for chosen, state in roles:
            rows = np.flatnonzero(chosen & named)
            part = np.zeros(len(rows), _WITNESS)
            part["tid"], part["cpu"], part["census"] = (
                events[field][rows],
                events["cpu"][rows],
                in_census[rows],
            )
            part["state"] = _FOUND_STATE[flags[rows]] if state is None else state
            part["switches"] = events["other"][rows] if state is None else _SWITCHED
            parts.append(part)
            ranks.append(rows + len(events) * in_census[rows])
    witnesses = np.concatenate(parts)[np.argsort(np.concatenate(ranks), kind="stable")]
    # A runnable thread can be woken, so a wake-up speaks only of a blocked one.
    woken = (witnesses["state"] == BLOCKED) & ~witnesses["census"]
    witnesses = witnesses[~woken | np.isin(witnesses["tid"], tids[states == BLOCKED])]
    # A thread that the check does not list is asleep, gone or withheld.
    absent = np.zeros(len(tids), _WITNESS)
    absent["tid"], absent["state"], absent["census"] = tids, SLEEP, True
    witnesses = np.concatenate([witnesses, absent])
    distinct, first = np.unique(witnesses["tid"], return_index=True)
    chosen_witnesses: Array = witnesses[first[np.searchsorted(distinct, tids)]]
    return chosen_witnesses
