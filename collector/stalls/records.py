"""The stall_windows table: joins a window's stalls to those that went before, and bounds its rows."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.live.user_stacks import UserStacks
from stallscope.collector.pools.rows import ThreadPools
from stallscope.collector.row_builder import Context
from stallscope.collector.stalls import facts, finding, history, workers
from stallscope.collector.stalls.chains import Chains
from stallscope.collector.stalls.choosing import Choice, choose
from stallscope.collector.stalls.cycles import Awaited, mutual_waits
from stallscope.collector.stalls.delays import Delays, sender_of
from stallscope.collector.stalls.facts import USUAL_AFTER, Kind, Mark
from stallscope.collector.stalls.finding import ONGOING_FROM_NS, Burst, Source, Wait
from stallscope.collector.stalls.history import STAY, Chunk, History, Thread
from stallscope.collector.stalls.judging import Judge, Judged, culprit_of
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.stacks import StallStacks
from stallscope.collector.stalls.steps import Step, past_same_lock
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.tables.stalls import STALL_WINDOWS
from stallscope.schemas.waits import Doing, Resource

_IDLER_AGAIN_AFTER_NS = 600 * 10**9
_MOST_SENDERS = 256


@dataclass(eq=False)
class _Stall:
    number: int
    thread: Thread
    start: int
    judged: Judged
    judged_ns: int = 0  # the length of the wait that that is of
    lost: int = 0
    count: int = 0
    last: Wait | None = None

    def add(self, burst: Burst) -> None:
        for wait in burst.waits:
            counted_to = self.last.end if self.last else wait.start
            if wait.start < counted_to:  # it is the one that was going on
                self.lost += min(wait.lost, max(0, wait.end - counted_to))
            else:
                self.lost += wait.lost
                self.count += wait.count
            self.last = wait

    def reconsider(self, judged: Judged, ns: int) -> None:
        """How a wait ended, as by a kill, may say less than was seen while it lasted."""

        def worth(each: Judged) -> tuple[bool, ...]:
            return each.stalled, each.chain[-1].doing is Doing.DEADLOCKED, each.has_culprit

        if (worth(judged), 2 * ns) >= (worth(self.judged), self.judged_ns):
            self.judged, self.judged_ns = judged, max(ns, self.judged_ns)


class StallRecords:
    def __init__(
        self,
        context: Context,
        lookups: Lookups,
        threshold_ns: int,
        own_pids: Collection[int] = (),
        user_stacks: UserStacks | None = None,
    ) -> None:
        self._own_pids, self._line = own_pids, user_stacks or UserStacks()
        self._stacks = StallStacks(self._line)
        self._context, self._lookups, self._threshold_ns = context, lookups, threshold_ns
        self._chunks: list[Chunk] = []
        self._open: dict[tuple[int, ...], _Stall] = {}
        self._short: list[Wait] = []  # too little so far, but the next window may add to them
        self._senders: dict[int | str, Step] = {}
        self._idlers: dict[tuple[int, int], int] = {}  # until when a sleeper and its waker need no row
        self._numbers = itertools.count(1)
        self._pools = ThreadPools(context, threshold_ns)
        context.core.keep_history()

    def close_window(self, window: ClosedWindow, found: Array, later: Array) -> Iterable[Rows]:
        """`found` are the window's facts, and `later` those since, with a look at what still goes on."""
        self._chunks.append(Chunk(window, found))
        past = History(
            self._chunks, window.tables["open_sleeps"]["record"].view(STAY), later, self._context.host
        )
        self._stacks.begin_window()
        self._pools.close_window(window, past.open_sleeps, self._stacks.of_sleepers, self._stacks.meaning)
        self._note_senders(past)
        mutual = mutual_waits(past, self._lookups)
        delays = Delays(past, self._lookups, self._senders)
        chains = Chains(past, self._lookups, self._stacks, delays, mutual, self._pools)
        stalls = self._judge(past, list(self._candidates(past, mutual)), chains)
        pools = self._pools.rows(partial(workers.describe, past, chains, self._stacks))
        ended = [s for s in self._open.values() if s.last and s.last.ongoing and s not in stalls]
        records = [_record(window, past, stall, stall in stalls, self._lookups) for stall in stalls + ended]
        self._open = {
            key: stall
            for key, stall in self._open.items()
            if stall.last and stall not in ended and finding.may_go_on(stall.last, past)
        }
        switches = int(window.tables["totals"]["switches"].sum())
        failures = self._stacks.end_window(past, switches, any(stall.judged.stalled for stall in stalls))
        self._context.losses["user_stacks", "unwinder"] += failures
        self._chunks = history.kept(self._chunks)
        return [*([Rows.from_records(STALL_WINDOWS, records)] if records else ()), *pools]

    def _note_senders(self, past: History) -> None:
        for fact in facts.each(facts.of_kinds(past.newest.facts, (Kind.SIGNAL, Kind.FREEZE))):
            for key in [fact.pid] if fact.kind == Kind.SIGNAL else [self._lookups.text(fact.name), ""]:
                self._senders.pop(key, None)
                self._senders[key] = sender_of(past, fact)
        for key in list(self._senders)[:-_MOST_SENDERS]:
            del self._senders[key]

    def _continued(self, burst: Burst) -> _Stall | None:
        stall = self._open.get(burst.longest.key)
        return stall if stall and stall.last and burst.start <= finding.reach(stall.last) else None

    def _candidates(self, past: History, mutual: dict[int, Awaited]) -> Iterator[Burst]:
        found = finding.find(past, self._lookups, self._stacks, self._threshold_ns, mutual.values())
        waits, self._short = [*self._short, *found], []
        # The collector's threads and its keeper mostly wait for each other.
        ours = {tid for pid in self._own_pids for tid in past.tids_of(pid).tolist()} | {
            self._line.unwinder_pid
        } - {0}
        waits = [wait for wait in waits if wait.tid not in ours or wait.source in (Source.CPU, Source.BLOCK)]
        for burst in finding.bursts(wait for wait in waits if self._is_news(wait, past.end)):
            last = burst.waits[-1]
            # A sample is a piece of its window, but anything else that goes on is found whole in the next.
            is_whole = last.sleep or last.fact
            young = last.ongoing and is_whole and len(burst.waits) == 1 and last.lost < ONGOING_FROM_NS
            if self._continued(burst) or (burst.lost >= self._threshold_ns and not young):
                yield burst
            elif finding.may_go_on(last, past):
                self._short += [wait for wait in burst.waits if not (wait.ongoing and is_whole)]

    def _judge(self, past: History, bursts: list[Burst], chains: Chains) -> list[_Stall]:
        if not bursts:
            return []
        judge = Judge(past, self._lookups, chains, self._threshold_ns)

        def choice_of(burst: Burst) -> Choice | None:
            earlier = self._continued(burst)
            judged = judge(burst, bool(earlier and earlier.judged.stalled))
            if not judged and earlier and earlier.last and burst.start < earlier.last.end:
                judged = earlier.judged
            if (
                not judged
                and burst.longest.source is Source.STREAM
                and finding.may_go_on(burst.waits[-1], past)
            ):
                self._short += burst.waits[-USUAL_AFTER:]  # with the next, they may make a rhythm
            return Choice(burst, judged, bool(earlier)) if judged else None

        chosen, left_out = choose(past, bursts, choice_of)
        self._context.losses["waits", "stall_bound"] += left_out
        chosen.sort(key=lambda choice: choice.burst.start)
        return list(dict.fromkeys(self._add(past, choice.burst, choice.judged) for choice in chosen))

    def _is_news(self, wait: Wait, now: int) -> bool:
        """A worker that is given a job now and then would otherwise have a row for each."""
        if wait.source is not Source.SLEEP or not wait.sleep:
            return True
        return self._idlers.get((wait.tid, wait.sleep.waker), now) <= now

    def _add(self, past: History, burst: Burst, judged: Judged) -> _Stall:
        stall = self._continued(burst)
        if not stall or (
            stall.judged.stalled != judged.stalled and stall.last and burst.start >= stall.last.end
        ):
            stall = _Stall(next(self._numbers), past.thread(burst.longest.tid), burst.start, judged)
        self._open[burst.longest.key] = stall
        if burst.longest.source is Source.SLEEP and burst.longest.sleep:
            self._idlers = {key: until for key, until in self._idlers.items() if until > past.end}
            self._idlers[burst.longest.tid, burst.longest.sleep.waker] = past.end + _IDLER_AGAIN_AFTER_NS
        stall.add(burst)
        earlier, wait = stall.judged.chain, burst.longest
        stall.reconsider(judged, wait.lost)
        if stall.judged is not judged:
            return stall
        if judged.request and judged.request.kind == Kind.SERVED:
            stall.thread = judged.chain[0].thread
        if judged.may_be_stalled:  # what may be idleness is too common to unwind
            chain = self._stacks.with_frames(past, judged.chain, wait.start, wait.end, earlier)
            stall.judged = replace(judged, chain=past_same_lock(chain))
        return stall


def _record(
    window: ClosedWindow, past: History, stall: _Stall, is_current: bool, lookups: Lookups
) -> dict[str, Any]:
    assert stall.last
    judged, first, request = stall.judged, stall.judged.chain[0], stall.judged.request
    row = {
        "time": window.time,
        "window_ns": window.length,
        "stall": stall.number,
        **stall.thread._asdict(),
        "thread": stall.thread.id,
        "began_offset_ns": stall.start - window.start,
        "span_ns": stall.last.end - stall.start,
        "lost_ns": max(0, stall.lost),
        "waits": min(stall.count, 2**32 - 1),
        "ongoing": is_current and stall.last.ongoing,
        "stalled": judged.stalled,
        "evidence": judged.evidence,
        "resource_kind": first.resource_kind,
        "resource": first.resource,
        "usual_ns": judged.usual_ns,
        "nice": past.nice(stall.thread.tid) if judged.stalled else 0,
        "steps": [step.record() | {"process": past.thread(step.thread.pid).comm} for step in judged.chain],
    }
    if judged.stalled or judged.chain[-1].doing is Doing.REMOTE:
        row |= culprit_of(judged.chain)
    if request and request.kind == Kind.SERVED:
        row["role"] = "server"
        if not first.resource_kind:
            row |= {"resource_kind": Resource.SOCKET, "resource": lookups.socket(request, accepted=True)}
        if not request.is_local:
            row |= {"served_connection": request.peer, "served_sequence": request.sequence}
    elif request:
        row["role"] = "client"
    if (
        (leaving := judged.chain[-1].request)
        and judged.chain[-1].doing is Doing.REMOTE
        and leaving.has(Mark.INET)
    ):
        row |= {"connection": leaving.object, "sequence": leaving.sequence}
    return row
