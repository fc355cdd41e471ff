"""Finds readers that wait for the very process that they have left blocked on a full pipe."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from stallscope.collector.core.events import join
from stallscope.collector.stalls import facts
from stallscope.collector.stalls.facts import AWAITING_KEY, Fact, Kind, Mark
from stallscope.collector.stalls.history import History, Stay
from stallscope.collector.stalls.lookups import Lookups
from stallscope.schemas.waits import FOR_CHILDREN, NAPS

_SHORTEST_NS = 500 * 10**6
_MOST_WRITERS, _MOST_THREADS = 16, 64


class Awaited(NamedTuple):
    """A sleep that would look idle, and the sleep of the writer that it waits for."""

    sleep: Stay
    writer: Stay


def mutual_waits(history: History, lookups: Lookups) -> dict[int, Awaited]:
    """By the reader's tid."""
    seen = facts.of_kinds(join([history.newest.facts, history.later]), (Kind.PIPE_WRITE,))
    writers = {fact.tid: fact for fact in facts.each(seen[seen["flags"] & Mark.ONGOING.value != 0])}
    found = (each for fact in list(writers.values())[:_MOST_WRITERS] for each in _of(history, lookups, fact))
    return {each.sleep.tid: each for each in found}


def _of(history: History, lookups: Lookups, fact: Fact) -> Iterator[Awaited]:
    seen_at = min(fact.end, history.end)
    writes = history.sleeps(fact.tid, seen_at - 1, seen_at)
    if not writes or (writer := writes[0]).end - writer.start < _SHORTEST_NS:
        return
    readers = [pid for pid in lookups.owners(fact.object) if pid != fact.pid]
    if len(readers) != 1 or len(tids := history.tids_of(readers[0]).tolist()) > _MOST_THREADS:
        return
    # It is a deadlock only if no thread of the reader can come round to reading.
    middle = (max(writer.start, history.start) + writer.end) // 2
    sleeps = [sleep for tid in tids for sleep in history.sleeps(tid, middle, middle + 1)]
    lasting = [
        sleep
        for sleep in sleeps
        if sleep.end >= seen_at and not sleep.retries and history.call(sleep.syscall) not in NAPS
    ]
    if len(lasting) < len(tids):
        return
    on_its_output = lookups.owners(AWAITING_KEY | fact.pid)
    for sleep in lasting:
        for_its_exit = history.call(sleep.syscall) in FOR_CHILDREN and fact.other == readers[0]
        if for_its_exit or sleep.tid in on_its_output:
            yield Awaited(sleep._replace(start=max(sleep.start, writer.start)), writer)
