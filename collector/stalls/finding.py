"""The waits of a window that may be stalls, grouped into bursts of one thread on one thing."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.events import TaskState, join
from stallscope.collector.core.groups import among, run_starts
from stallscope.collector.stalls import facts
from stallscope.collector.stalls.cycles import Awaited
from stallscope.collector.stalls.facts import RECLAIMS, USUAL_AFTER, Fact, Kind, Mark
from stallscope.collector.stalls.history import (
    BY_INTERRUPT,
    STATE_BITS,
    TASK_STATE_SHIFT,
    History,
    Stay,
    each,
    sums_by,
    time_within,
)
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.stacks import StallStacks
from stallscope.schemas.histogram import bucket_of
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import State
from stallscope.schemas.waits import FOR_CHILDREN, NAPS, UNUSUAL_TIMES

MS = 10**6
GAP_NS = 50 * MS  # between the waits of one episode; or as long as the last of them, up to a second
ONGOING_FROM_NS = 500 * MS
_MOST = 256  # of each source; the longest are kept
_MOST_WAKERS, _MOST_HOPS = 32, 3  # for streams: at each hop from a starved thread, and such hops
_RETRIES_WITHIN_NS = 10 * MS  # of each other, for a thread that plainly wants what it waits for
_UNUSUAL_BUCKETS = 12  # four for each doubling
_CALL_FACTS = (Kind.FROZEN, Kind.FILE_LOCK, Kind.MUTEX, Kind.PIPE_WRITE, Kind.SOCKET_WRITE, Kind.CONNECT)
_NOT_FOR_A_WAKER = (*NAPS, *FOR_CHILDREN, "accept", "accept4", "flock", "fcntl")


class Source(enum.IntEnum):
    """In the order in which they get a window's rows."""

    CALL = 0
    POLLING = 1
    STOP = 2
    UNUSUAL_REQUEST = 3
    STACK = 4
    BLOCK = 5
    RECLAIM = 6
    MUTEX = 7
    RETRIES = 8
    STREAM = 9
    CPU = 10
    REQUEST = 11
    SLEEP = 12  # with no evidence


@dataclass(frozen=True)
class Wait:
    source: Source
    tid: int
    on: int  # tells one thread's waits of one source apart
    start: int
    end: int
    lost: int
    count: int = 1
    ongoing: bool = False
    sleep: Stay | None = None
    fact: Fact | None = None

    @property
    def key(self) -> tuple[int, int, int]:
        """A request may be answered by any thread, and seem usual only while it is young."""
        if self.source in (Source.REQUEST, Source.UNUSUAL_REQUEST):
            return Source.REQUEST, 0, self.on
        return self.source, self.tid, self.on


@dataclass(frozen=True)
class Burst:
    waits: list[Wait]

    @property
    def longest(self) -> Wait:
        return max(reversed(self.waits), key=lambda wait: wait.lost)

    @property
    def start(self) -> int:
        return self.waits[0].start

    @property
    def end(self) -> int:
        return self.waits[-1].end

    @property
    def lost(self) -> int:
        return sum(wait.lost for wait in self.waits)


def reach(wait: Wait) -> int:
    """A wait that begins before this belongs with it."""
    return wait.end + max(GAP_NS, min(wait.end - wait.start, 1000 * MS) * (wait.count == 1))


def may_go_on(wait: Wait, history: History) -> bool:
    """Whether one that belongs with it could still be found in the next window."""
    return reach(wait) >= (history.seen_until(wait.tid) if wait.source is Source.STREAM else history.end)


def bursts(waits: Iterable[Wait]) -> Iterator[Burst]:
    groups: defaultdict[tuple[object, ...], list[Wait]] = defaultdict(list)
    for wait in waits:
        groups[wait.source, wait.key].append(wait)
    for group in groups.values():
        burst: list[Wait] = []
        for wait in sorted(group, key=lambda wait: (wait.start, wait.end)):
            if burst and wait.start < burst[-1].end - MS:  # it was also seen while it went on
                burst[-1] = max(wait, burst[-1], key=lambda each: (each.end, not each.ongoing))
                continue
            if burst and wait.start > reach(burst[-1]):
                yield Burst(burst)
                burst = []
            burst.append(wait)
        yield Burst(burst)


def usual_ns(fact: Fact, lookups: Lookups) -> int:
    """Its socket's, or if that is new its service's; 0 if neither is known."""
    if fact.answers >= USUAL_AFTER:
        return max(1, fact.usual)
    of_service = lookups.usual_ns(fact.service)
    return of_service and max(of_service, fact.usual)


def is_unusual(fact: Fact, usual: int) -> bool:
    return usual > 0 and fact.lost >= UNUSUAL_TIMES * usual * fact.count


def find(
    history: History, lookups: Lookups, stacks: StallStacks, threshold_ns: int, mutual: Iterable[Awaited]
) -> Iterator[Wait]:
    yield from (_of_sleep(Source.STACK, sleep) for sleep in stacks.lock_waits(history, threshold_ns))
    yield from (_of_sleep(Source.CALL, each.sleep) for each in mutual)
    yield from _sampled(history, threshold_ns)
    yield from _from_facts(history, lookups)
    sleeps = join([history.newest.sleeps, history.open_sleeps])
    sleeps = sleeps[sleeps["bits"] & STATE_BITS == State.SLEEP.value]
    yield from _calls(history, sleeps)
    yield from _retried(history)
    yield from _streams(history, threshold_ns)
    yield from _unexplained(history)


def _longest(stays: Array) -> Array:
    found: Array = stays[np.argsort(stays["start"] - stays["end"])[:_MOST]] if len(stays) > _MOST else stays
    return found


def _of_sleep(source: Source, sleep: Stay, on: int = 0, lost: int | None = None) -> Wait:
    lost = sleep.end - sleep.start if lost is None else lost
    return Wait(source, sleep.tid, on, sleep.start, sleep.end, lost, ongoing=sleep.is_open, sleep=sleep)


def _sampled(history: History, threshold_ns: int) -> Iterator[Wait]:
    """Spans in which a thread was mostly waiting for a CPU, blocked, or in short waits for a mutex."""
    chunk = history.newest
    state = chunk.samples["bits"] & STATE_BITS
    chosen = np.flatnonzero(state >= State.WAIT.value)
    if not len(chosen):
        return
    chosen = chosen[np.lexsort((chunk.samples["start"][chosen], state[chosen], chunk.samples["tid"][chosen]))]
    samples, weights = chunk.samples[chosen], chunk.weights[chosen]
    keys = samples["tid"].astype(np.int64) << 3 | state[chosen]
    apart = np.append(False, samples["start"][1:] - samples["end"][:-1] > max(GAP_NS // 2, 2 * chunk.tick_ns))
    firsts = run_starts(keys + (np.cumsum(apart) << 40))
    starts, ends = samples["start"][firsts], np.maximum.reduceat(samples["end"], firsts)
    lost, counts = (
        np.minimum(np.add.reduceat(weights, firsts), ends - starts),
        np.diff(firsts, append=len(keys)),
    )
    at_edge = (starts < chunk.start + GAP_NS) | (ends > chunk.end - GAP_NS)
    kept = np.flatnonzero(
        (2 * lost >= ends - starts) & (lost >= np.where(at_edge, threshold_ns // 4, threshold_ns))
    )
    sources = {State.WAIT: Source.CPU, State.BLOCKED: Source.BLOCK, State.SLEEP: Source.MUTEX}
    for at in kept[np.argsort(-lost[kept])[:_MOST]].tolist():
        key, end = int(keys[firsts[at]]), int(ends[at])
        source, count = sources[State(key & STATE_BITS)], int(counts[at])
        yield Wait(source, key >> 3, 0, int(starts[at]), end, int(lost[at]), count, ongoing=end == chunk.end)


def _from_facts(history: History, lookups: Lookups) -> Iterator[Wait]:
    end = history.end
    found = join([history.newest.facts, history.later[history.later["start"] < end]])
    found = found[(found["kind"] >= Kind.LOCK_POLLED.value) & (found["kind"] <= max(RECLAIMS))]
    by_socket: dict[tuple[int, int], int] = {}
    for fact in facts.each(found):
        by_socket[fact.kind, fact.object] = max(fact.end, by_socket.get((fact.kind, fact.object), 0))
    for fact in facts.each(found):
        if fact.kind == Kind.LOCK_POLLED:
            source, lost = Source.POLLING, fact.end - fact.start
        elif fact.kind in RECLAIMS:
            source, lost = Source.RECLAIM, fact.lost
        else:
            # Only the last sighting counts, or a request would be usual in one and unusual in the next.
            if fact.has(Mark.ONGOING) and fact.end < by_socket[fact.kind, fact.object]:
                continue
            unusual = is_unusual(fact, usual_ns(fact, lookups))
            if fact.has(Mark.DATAGRAM) and not unusual:  # most that have never had an answer expect none
                continue
            source, lost = Source.UNUSUAL_REQUEST if unusual else Source.REQUEST, fact.lost
        if fact.end > end and fact.count > 1 and source is not Source.POLLING:
            continue
        ongoing = fact.end > end or (source is Source.POLLING and fact.has(Mark.ONGOING))
        until = min(fact.end, end)
        yield Wait(
            source,
            fact.tid,
            fact.object,
            fact.start,
            until,
            lost - (fact.end - until),
            fact.count,
            ongoing,
            fact=fact,
        )


def _calls(history: History, sleeps: Array) -> Iterator[Wait]:
    task_state = sleeps["bits"] >> TASK_STATE_SHIFT & STATE_BITS
    stopped = (task_state == TaskState.T.value) | (task_state == TaskState.TRACED.value)
    yield from (_of_sleep(Source.STOP, sleep) for sleep in each(_longest(sleeps[stopped])))
    told = facts.of_kinds(join([history.newest.facts, history.later]), _CALL_FACTS)
    if not len(told):
        return
    calls = told["tid"].astype(np.int64) << 16 | told["syscall"]
    likely = among(sleeps["tid"].astype(np.int64) << 16 | sleeps["syscall"], calls)
    for sleep in each(_longest(sleeps[likely & ~stopped])):
        if (fact := history.described(sleep)) and fact.kind in _CALL_FACTS:
            yield _of_sleep(Source.STOP if fact.kind == Kind.FROZEN else Source.CALL, sleep, fact.object)


def _retried(history: History) -> Iterator[Wait]:
    """Waits on a futex that was tried again at short timeouts."""
    sleeps = history.newest.sleeps
    sleeps = sleeps[sleeps["retries"] > 0]
    sleeps = sleeps[
        sleeps["end"] - sleeps["start"] <= _RETRIES_WITHIN_NS * (sleeps["retries"].astype(int) + 1)
    ]
    for sleep in each(_longest(sleeps)):
        if not sleep.by_interrupt:
            yield _of_sleep(Source.RETRIES, sleep)
        elif sleep.end > history.end - 2 * _RETRIES_WITHIN_NS:
            yield Wait(
                Source.RETRIES,
                sleep.tid,
                0,
                sleep.start,
                history.end,
                history.end - sleep.start,
                1,
                True,
                sleep,
            )


def _streams(history: History, threshold_ns: int) -> Iterator[Wait]:
    """Sleeps that a task ended, if that was short of a CPU meanwhile or they were far longer than usual."""
    chunk = history.newest
    sleeps = chunk.sleeps[
        (chunk.sleeps["waker"] != 0) & (chunk.sleeps["bits"] & STATE_BITS == State.SLEEP.value)
    ]
    if not len(sleeps):
        return
    sleeps = sleeps[~among(sleeps["syscall"], history.call_numbers(_NOT_FOR_A_WAKER))]
    ns = sleeps["end"] - sleeps["start"]
    unusual = (sleeps["streak"] >= USUAL_AFTER) & (ns >= threshold_ns)
    unusual &= bucket_of(ns) >= sleeps["usual"].astype(int) + _UNUSUAL_BUCKETS
    yield from (_of_sleep(Source.STREAM, sleep, sleep.waker) for sleep in each(_longest(sleeps[unusual])))
    yield from _behind_starved(history, sleeps[~unusual], threshold_ns)


def _behind_starved(history: History, sleeps: Array, threshold_ns: int) -> Iterator[Wait]:
    """The sleeps whose waker lost much of them waiting for a CPU, or asleep behind another that did."""
    chunk = history.newest
    waiting = chunk.samples["bits"] & STATE_BITS == State.WAIT.value
    wakers = set(sleeps["waker"].tolist())
    waited = sums_by(chunk.samples["tid"][waiting], chunk.weights[waiting])
    starved = [tid for tid, ns in waited.most_common() if tid in wakers and 4 * ns >= threshold_ns][
        :_MOST_WAKERS
    ]
    losses = {tid: history.samples_of(tid, State.WAIT, history.start, history.end) for tid in starved}
    waits: dict[Stay, int] = {}
    followed: set[int] = set()
    for _ in range(_MOST_HOPS):
        behind = [sleeps[:0]]
        for waker, lost_in in losses.items():
            theirs = sleeps[sleeps["waker"] == waker]
            ns = theirs["end"] - theirs["start"]
            lost = np.minimum(ns, time_within(lost_in, theirs["start"], theirs["end"], chunk.tick_ns))
            chosen = np.flatnonzero(5 * lost >= 2 * ns)[-4 * _MOST :]
            behind.append(theirs[chosen])
            waits.update(zip(each(behind[-1]), lost[chosen].astype(int).tolist(), strict=True))
        found = join(behind)
        further = sorted(wakers.intersection(found["tid"].tolist()) - followed)[:_MOST_WAKERS]
        losses = {tid: _with_own_waits(history, tid, found[found["tid"] == tid]) for tid in further}
        followed.update(further)
    yield from (_of_sleep(Source.STREAM, sleep, sleep.waker, lost) for sleep, lost in waits.items())


def _with_own_waits(history: History, tid: int, sleeps: Array) -> Array:
    lost_in = join([sleeps, history.samples_of(tid, State.WAIT, history.start, history.end)])
    in_order: Array = lost_in[np.argsort(lost_in["start"])]
    return in_order


def _unexplained(history: History) -> Iterator[Wait]:
    """Long sleeps on a futex or a pipe that a task ended. They are kept to say who that was."""
    told = facts.of_kinds(history.newest.facts, (Kind.FUTEX, Kind.PIPE_READ))
    sleeps = history.newest.sleeps
    sleeps = sleeps[
        (sleeps["end"] - sleeps["start"] >= ONGOING_FROM_NS) & (sleeps["bits"] & BY_INTERRUPT == 0)
    ]
    if len(told) and len(sleeps):
        for sleep in each(_longest(sleeps[among(sleeps["tid"], told["tid"])])[:16]):
            yield _of_sleep(Source.SLEEP, sleep)
