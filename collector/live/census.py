"""Asks the kernel what its threads are doing. The rings are drained while the keeper finds out.

A census lists every thread. A check lists only those that are running, runnable or blocked.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.accountant import Accountant
from stallscope.collector.core.events import EVENT, PAYLOAD, Flag, Kind, join
from stallscope.collector.core.states import DEAD, UNKNOWN
from stallscope.collector.live.host import Clock, sees_every_thread
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.row_builder import Context
from stallscope.schemas.rows import Array

_CENSUS_AFTER_LOSS_NS = 10**9
# A thread whose exit went unreported would otherwise stay unknown for ever.
_CENSUS_AFTER_DOUBT_NS = 60 * 10**9
# Searches for names, and checks within their bounds, are so far apart that each takes 0.5% of the time.
_DURATIONS_APART = 200
_CHECKS_APART_NS = 250 * 10**6, 750 * 10**6
# Events pile up until the answer comes, so after this long the rings are left to overflow instead.
_KEEPER_TIMEOUT_NS = 250 * 10**6


@dataclass
class _Question:
    whole: bool  # a census, not a check
    start: int
    end: int = 0
    answer: Array | None = None


class Census:
    def __init__(self, keeper: KeeperClient, context: Context, clock: Clock) -> None:
        self._keeper, self._context, self._clock = keeper, context, clock
        self._question: _Question | None = None
        self._census_end = self._next_check = self._next_search = 0
        self._sought: set[int] = set()  # the tids with no name that a census has looked for
        self.lost = False  # whether events have been lost since then
        self._ask(whole=True)
        self.receive(wait=True)

    @property
    def awaits_keeper(self) -> bool:
        return self._question is not None and self._question.answer is None

    @property
    def is_open(self) -> bool:
        """Whether an answer has yet to reach the accountant."""
        return self._question is not None

    def take_if_needed(self) -> None:
        """When some thread's state or name is not known."""
        age = self._clock.now() - self._census_end
        if self._question or age < _CENSUS_AFTER_LOSS_NS:
            return
        threads, state = self._context.threads, self._context.states.state
        nameless = set(
            threads.tid[np.flatnonzero((state < DEAD) & (threads.pid[: len(state)] == 0))].tolist()
        )
        if age > _CENSUS_AFTER_DOUBT_NS and (state == UNKNOWN).any():
            self._sought = nameless
        elif self.lost or (nameless - self._sought and self._clock.now() >= self._next_search):
            self._sought |= nameless
        else:
            return
        self.lost = False
        self._ask(whole=True)

    def check(self) -> None:
        """Before time is accounted, unless the last was only just made."""
        if not self._question and self._clock.now() >= self._next_check:
            self._ask(whole=False)

    def check_now(self) -> None:
        """Returns with an answer: to the question that is open, if one is."""
        if not self._question:
            self._ask(whole=False)
        self.receive(wait=True)

    def receive(self, wait: bool = False) -> None:
        question = self._question
        if not question or question.answer is not None:
            return
        if not (wait or self._keeper.has_answer() or self._clock.now() > question.start + _KEEPER_TIMEOUT_NS):
            return
        found = np.frombuffer(self._keeper.answer(), EVENT)
        question.end = self._clock.now()
        marker = np.zeros(1, EVENT)
        marker["time"], marker["kind"] = question.start, Kind.CHECK
        marker.view(PAYLOAD)["wide"][0, 0] = question.end
        question.answer = join([marker, found, *([self._idle_cpus(question.end)] if question.whole else [])])
        least, most = _CHECKS_APART_NS
        apart = _DURATIONS_APART * (question.end - question.start)
        self._next_check = max(question.start + min(apart, most), question.end + least)
        if question.whole:
            self._census_end = question.end
            self._next_search = question.start + min(apart, _CENSUS_AFTER_DOUBT_NS)

    def feed(self, accountant: Accountant, watermark: int) -> int:
        """Returns how far time may be accounted. An answer waits for the events that it may have seen."""
        question = self._question
        if not question:
            return watermark
        if question.answer is None or watermark <= question.end:
            return min(watermark, question.start)
        accountant.feed(question.answer)
        if question.whole and sees_every_thread():
            accountant.census_taken(question.start, question.end)
        self._question = None
        return watermark

    def _ask(self, whole: bool) -> None:
        self._question = _Question(whole, self._clock.now())
        self._keeper.ask("probes.iterate", "sched", "census" if whole else "check")

    def _idle_cpus(self, time: int) -> Array:
        """A CPU on which the census met no thread, and that has had no event, is idle."""
        cpus = self._context.host.online_cpus() if sees_every_thread() else []
        idle = np.zeros(len(cpus), EVENT)
        idle["time"], idle["cpu"], idle["kind"], idle["flags"] = time, cpus, Kind.RUNNING, Flag.IF_UNKNOWN
        return idle
