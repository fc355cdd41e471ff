"""Asks the kernel what its threads are doing. The rings are drained while the keeper finds out.

A census lists every thread. A check lists only those that are running, runnable or blocked.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from stallscope.collector.core.accountant import Accountant
from stallscope.collector.core.events import EVENT, PAYLOAD, Flag, Kind, join
from stallscope.collector.core.slices import tables_of
from stallscope.collector.live.host import Clock, sees_every_thread
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.row_builder import Context
from stallscope.collector.worker import Bell, Worker
from stallscope.schemas.rows import Array

_CENSUS_AFTER_LOSS_NS = 10**9
# A thread whose exit went unreported would otherwise stay unknown for ever.
_CENSUS_AFTER_DOUBT_NS = 60 * 10**9
# Searches for names, and checks within their bounds, are so far apart that each takes 0.5% of the time.
_DURATIONS_APART = 200
_CHECKS_APART_NS = 250 * 10**6, 750 * 10**6
# Events pile up until the answer comes. After this long, or with so many, the accounting goes on without it.
_PATIENCE_NS, _MOST_PENDING = 2 * 10**9, 1 << 19


@dataclass
class _Question:
    whole: bool  # a census, not a check
    start: int
    end: int = 0
    answer: Array | None = None
    given_up: bool = False


class Census:
    """Rings the bell when an answer has come."""

    def __init__(self, keeper: KeeperClient, context: Context, clock: Clock, bell: Bell) -> None:
        self._keeper, self._context, self._clock, self._bell = keeper, context, clock, bell
        self._asker = Worker("census", bell.ring)
        self._census_end = self._next_check = self._next_search = 0
        self._sought: set[int] = set()  # the tids with no name that a census has looked for
        self.lost = False  # whether events have been lost since then
        first = _Question(True, clock.now())
        self._question: _Question | None = first
        self._get_answer(first)

    @property
    def is_open(self) -> bool:
        """Whether an answer has yet to reach the accountant."""
        return self._question is not None

    @property
    def holds_time_back(self) -> bool:
        return self._question is not None and not self._question.given_up

    @property
    def has_answer(self) -> bool:
        return self._question is not None and self._question.answer is not None

    def next_due(self) -> int:
        """When `feed` should be called again, if the bell does not ring first."""
        assert self._question
        if self._question.answer is None:
            return self._question.start + _PATIENCE_NS
        return self._clock.now() + 1  # it waits for the events up to its end

    def take_if_needed(self) -> None:
        """When some thread's state or name is not known."""
        age = self._clock.now() - self._census_end
        if self._question or age < _CENSUS_AFTER_LOSS_NS:
            return
        nameless, any_unknown = self._unsure()
        if age > _CENSUS_AFTER_DOUBT_NS and any_unknown:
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
        self._asker.wait()

    def feed(self, accountant: Accountant, watermark: int) -> int:
        """Returns how far time may be accounted. An answer waits for the events that it may have seen."""
        self._asker.raise_failure()
        question = self._question
        if not question:
            return watermark
        if question.answer is None or watermark <= question.end:
            overdue = self._clock.now() >= question.start + _PATIENCE_NS
            if question.answer is None and (overdue or self._context.core.pending() > _MOST_PENDING):
                question.given_up = True
            return watermark if question.given_up else min(watermark, question.start)
        self._question = None
        if accountant.position <= question.start:
            accountant.feed(question.answer)
            if question.whole and sees_every_thread():
                accountant.census_taken(question.start, question.end)
        elif question.whole:
            self._feed_names(accountant, question.answer)
        return watermark

    def close(self) -> None:
        self._asker.close()

    def _feed_names(self, accountant: Accountant, answer: Array) -> None:
        """The states in a late answer are out of date, but a name is better than none."""
        names = answer[np.isin(answer["kind"], (Kind.IDENTITY, Kind.NAME, Kind.FAMILY))]
        names = names[np.isin(names["tid"], list(self._unsure()[0]))]
        names["time"] = accountant.position
        accountant.feed(names)

    def _unsure(self) -> tuple[set[int], bool]:
        """The tids with no name, and whether any thread's state is unknown."""
        threads = tables_of(self._context.core.unsure_threads())["threads"]
        return set(threads["tid"][threads["nameless"]].tolist()), bool(threads["unknown"].any())

    def _ask(self, whole: bool) -> None:
        self._question = _Question(whole, self._clock.now())
        self._asker.put(partial(self._get_answer, self._question))

    def _get_answer(self, question: _Question) -> None:
        listed = self._keeper.call("probes.iterate", "sched", "census" if question.whole else "check")
        question.end = self._clock.now()
        least, most = _CHECKS_APART_NS
        apart = _DURATIONS_APART * (question.end - question.start)
        self._next_check = max(question.start + min(apart, most), question.end + least)
        marker = np.zeros(1, EVENT)
        marker["time"], marker["kind"] = question.start, Kind.CHECK
        marker.view(PAYLOAD)["wide"][0, 0] = question.end
        parts = [marker, np.frombuffer(listed, EVENT)]
        if question.whole:
            self._census_end = question.end
            self._next_search = question.start + min(apart, _CENSUS_AFTER_DOUBT_NS)
            parts.append(self._idle_cpus(question.end))
        question.answer = join(parts)
        self._bell.ring()

    def _idle_cpus(self, time: int) -> Array:
        """A CPU on which the census met no thread, and that has had no event, is idle."""
        cpus = self._context.host.online_cpus() if sees_every_thread() else []
        idle = np.zeros(len(cpus), EVENT)
        idle["time"], idle["cpu"], idle["kind"], idle["flags"] = time, cpus, Kind.RUNNING, Flag.IF_UNKNOWN
        return idle
