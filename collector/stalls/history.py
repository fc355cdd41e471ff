"""What each thread did in the last windows: the core's samples and sleeps, and the probes' facts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stallscope.collector.core.events import join
from stallscope.collector.core.groups import among, distinct
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.core.threads import DEAD
from stallscope.collector.row_builder import Host
from stallscope.collector.stalls import facts
from stallscope.collector.stalls.facts import Fact, Kind
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.syscalls import syscall_names
from stallscope.schemas.tables.sched import SleepKind, State

# `struct stay` of core/native/sums.h. Unless a sample is a sleep, `waker` is its CPU and `streak` its nice.
STAY = np.dtype(
    {
        "names": ["start", "end", "tid", "waker", "syscall", "retries", "bits", "taken", "streak", "usual"],
        "formats": ["<i8", "<i8", "<u4", "<u4", "<u2", "<u2", "u1", "u1", "u1", "u1"],
        "itemsize": 32,
    }
)
STATE_BITS, TASK_STATE_SHIFT, IS_MUTEX, BY_INTERRUPT = 7, 3, 1 << 6, 1 << 7

_KEPT_NS, _KEPT_BYTES = 30 * 10**9, 2 << 20
_RETRY_WITHIN_NS = 2 * 10**6
_FACT_LAG_NS = 2 * 10**6  # a fact is made just after its wake-up's event


class Stay(NamedTuple):
    start: int
    end: int
    tid: int
    waker: int
    syscall: int
    retries: int
    bits: int
    taken: int
    streak: int
    usual: int

    @property
    def is_blocked(self) -> bool:
        return self.bits & STATE_BITS == State.BLOCKED

    @property
    def task_state(self) -> int:
        return self.bits >> TASK_STATE_SHIFT & STATE_BITS

    @property
    def by_interrupt(self) -> bool:
        return bool(self.bits & BY_INTERRUPT)

    @property
    def is_open(self) -> bool:
        return not (self.waker or self.by_interrupt)


def each(stays: Array) -> Iterator[Stay]:
    return map(Stay._make, stays.tolist())


class Thread(NamedTuple):
    id: int = 0
    pid: int = 0
    tid: int = 0
    comm: str = ""
    cgroup: str = ""
    family: int = 0
    kernel: bool = False

    def is_related(self, other: Thread) -> bool:
        """The rule of analysis/shared/relations.py: one process, or workers of one name and ancestor."""
        same_root = (self.family or self.pid) == (other.family or other.pid)
        return self.pid != 0 and (self.pid == other.pid or (same_root and self.comm == other.comm))


@dataclass
class Spent:
    """Estimated from samples."""

    run: int = 0
    interrupted: int = 0
    wait: int = 0
    throttled: int = 0
    blocked: int = 0
    on_mutex: int = 0  # in sleeps too short to be kept whole
    unknown: int = 0


class Chunk:
    """One window's part."""

    def __init__(self, window: ClosedWindow, found: Array) -> None:
        self.start, self.end, self.threads, self.facts = window.start, window.end, window.threads, found
        self.samples, self.sleeps = (
            window.tables[n]["record"].view(STAY) for n in ("samples", "ended_sleeps")
        )
        self.tick_ns = int(window.tables["history"]["tick_ns"][0])
        self.interrupts = window.tables["cpu_irqs"]
        self.rows = {name: window.rows.get(name) for name in ("stack_windows", "disk_windows")}
        self.nbytes = self.samples.nbytes + self.sleeps.nbytes + found.nbytes + self.threads.nbytes
        self.nbytes += sum(rows.nbytes for rows in self.rows.values() if rows)

    @cached_property
    def weights(self) -> Array:
        """A stay that is shorter than a tick stands for those like it that met none."""
        weights: Array = np.maximum(self.samples["end"] - self.samples["start"], self.tick_ns)
        return weights


def kept(chunks: list[Chunk]) -> list[Chunk]:
    """Those to have beside the next window's."""
    recent = [chunk for chunk in chunks if chunk.end > chunks[-1].end - _KEPT_NS]
    while len(recent) > 1 and sum(chunk.nbytes for chunk in recent) > _KEPT_BYTES:
        del recent[0]
    return recent


def _overlaps(stays: Array, start: int, end: int) -> Array:
    overlaps: Array = np.maximum(np.minimum(stays["end"], end) - np.maximum(stays["start"], start), 0)
    return overlaps


def time_within(stays: Array, starts: Array, ends: Array, least_ns: int = 0) -> Array:
    """How much of these stays, in order and apart, lies in each span. None weighs under `least_ns`."""
    edges = np.column_stack([stays["start"], stays["end"]]).ravel() - stays["start"][0]
    weights = np.maximum(stays["end"] - stays["start"], least_ns)
    so_far = np.repeat(np.concatenate([[0], np.cumsum(weights)]), 2)[1:-1]
    until, since = (np.interp(times - stays["start"][0], edges, so_far) for times in (ends, starts))
    within: Array = until - since
    return within


class History:
    """As a window closes. `later` are the facts from after its end."""

    def __init__(self, chunks: list[Chunk], open_sleeps: Array, later: Array, host: Host) -> None:
        self.chunks, self.newest, self.open_sleeps, self.later = chunks, chunks[-1], open_sleeps, later
        self.start, self.end = chunks[0].start, chunks[-1].end
        self.host, self._calls = host, syscall_names(host.machine)
        self._threads: dict[int, Thread] = {}

    @cached_property
    def _samples(self) -> tuple[Array, Array, Array]:
        samples = join([chunk.samples for chunk in self.chunks])
        return samples, samples["tid"].copy(), np.concatenate([chunk.weights for chunk in self.chunks])

    @cached_property
    def _sleeps(self) -> tuple[Array, Array]:
        sleeps = join([*(chunk.sleeps for chunk in self.chunks), self.open_sleeps])
        return sleeps, sleeps["tid"].copy()

    @cached_property
    def _facts(self) -> tuple[Array, Array]:
        found = join([*(chunk.facts for chunk in self.chunks), self.later])
        return found, found["tid"].copy()

    @cached_property
    def requests(self) -> Array:
        return facts.of_kinds(self._facts[0], (Kind.REQUEST, Kind.SERVED))

    def call(self, number: int) -> str:
        return self._calls.get(number, "")

    def call_numbers(self, names: Collection[str]) -> list[int]:
        return [number for number, name in self._calls.items() if name in names]

    def thread(self, tid: int) -> Thread:
        """With only its tid, if it is not known."""
        if tid not in self._threads:
            self._threads[tid] = self._find_thread(tid)
        return self._threads[tid]

    def _find_thread(self, tid: int) -> Thread:
        for threads in (chunk.threads for chunk in reversed(self.chunks)):
            if tid and len(slots := np.flatnonzero(threads.tid == tid)):
                slot = slots[[threads.id[slots].argmax()]]
                comm, cgroup = (text.tolist()[0] for text in threads.texts(threads.name[slot]))
                family, kernel = int(threads.families(threads.name[slot])[0]), bool(threads.kernel[slot][0])
                return Thread(
                    int(threads.id[slot][0]), int(threads.pid[slot][0]), tid, comm, cgroup, family, kernel
                )
        return Thread(tid=tid)

    def is_alive(self, pid: int) -> bool:
        threads = self.newest.threads
        return bool(pid and ((threads.pid == pid) & (threads.state != DEAD)).any())

    def was_seen_by(self, pid: int, time: int) -> bool:
        threads = self.newest.threads
        return bool(((threads.pid == pid) & (threads.first_seen <= time)).any())

    def tids_of(self, pid: int) -> Array:
        for threads in (chunk.threads for chunk in reversed(self.chunks)):
            if len(tids := threads.tid[threads.pid == pid]):
                return np.asarray(tids)
        return np.array([pid], np.uint32)

    def _sampled(self, chosen: Array, start: int, end: int) -> tuple[Array, Array]:
        """The chosen samples that lie in the span, and the time that each stands for there."""
        samples, _, weights = self._samples
        samples, weights = samples[chosen], weights[chosen]
        ns = _overlaps(samples, start, end) / (samples["end"] - samples["start"]) * weights
        return samples[ns > 0], ns[ns > 0]

    def spent(self, tid: int, start: int, end: int) -> Spent:
        samples, ns = self._sampled(np.flatnonzero(self._samples[1] == tid), start, end)
        state = samples["bits"] & STATE_BITS
        whole, taken = (
            np.bincount(state, part, len(State)).astype(int).tolist()
            for part in (ns, ns * samples["taken"] / 255)
        )
        run, wait = State.RUN, State.WAIT
        return Spent(
            whole[run] - taken[run],
            taken[run],
            whole[wait] - taken[wait],
            taken[wait],
            whole[State.BLOCKED],
            whole[State.SLEEP],
            whole[State.UNKNOWN],
        )

    def nice(self, tid: int) -> int:
        """As it was last sampled; 0 if that was lower, or is not known."""
        samples = self._samples[0][self._samples[1] == tid]
        samples = samples[samples["bits"] & STATE_BITS != State.SLEEP.value]
        return int(samples["streak"][samples["end"].argmax()]) if len(samples) else 0

    def busiest(self, tids: Array, start: int, end: int, most: int) -> list[int]:
        samples, ns = self._sampled(np.flatnonzero(among(self._samples[1], tids)), start, end)
        return [tid for tid, _ in sums_by(samples["tid"], ns).most_common(most)]

    def samples_of(self, tid: int, state: State, start: int, end: int) -> Array:
        samples, _ = self._sampled(np.flatnonzero(self._samples[1] == tid), start, end)
        chosen: Array = samples[samples["bits"] & STATE_BITS == state.value]
        return chosen

    def thieves(self, tid: int, start: int, end: int) -> Counter[int]:
        """Who ran where this thread waited."""
        waits, samples = self.samples_of(tid, State.WAIT, start, end), self._samples[0]
        runs = samples[
            (samples["bits"] & STATE_BITS == State.RUN.value)
            & (samples["end"] > start)
            & (samples["start"] < end)
        ]
        taken: Counter[int] = Counter()
        for cpu in set(waits["waker"].tolist()):
            there = runs[runs["waker"] == cpu]
            edges = np.maximum(there["start"], start), np.minimum(there["end"], end)
            taken += sums_by(there["tid"], time_within(waits[waits["waker"] == cpu], *edges))
        return taken

    def sleeps(self, tid: int, start: int, end: int) -> list[Stay]:
        """Those that overlap the span, in order. A wait that timeouts cut up is one."""
        sleeps = self._sleeps[0][self._sleeps[1] == tid]
        found = each(sleeps[(sleeps["end"] > start) & (sleeps["start"] < end)])
        joined: list[Stay] = []
        for sleep in sorted({sleep.start: sleep for sleep in found}.values()):
            if joined and self._is_retry(last := joined[-1], sleep):
                joined[-1] = sleep._replace(start=last.start, retries=last.retries + 1)
            else:
                joined.append(sleep)
        return joined

    def seen_until(self, tid: int) -> int:
        """The window's end, or the start of a sleep that began in it and has yet to be found by its end."""
        starts = self.open_sleeps["start"][self.open_sleeps["tid"] == tid]
        return int(starts[starts >= self.newest.start].min(initial=self.end))

    def _is_retry(self, last: Stay, sleep: Stay) -> bool:
        if not last.by_interrupt or last.waker or last.syscall != sleep.syscall or sleep.is_blocked:
            return False
        # Only the core knows whether it is the same futex, and it has joined the tries that have ended.
        if self.call(sleep.syscall) == "futex":
            return sleep.is_open and sleep.retries > 0
        return sleep.start - last.end < _RETRY_WITHIN_NS

    def facts_of(self, tid: int, kinds: Collection[Kind], start: int, end: int) -> list[Fact]:
        found = facts.of_kinds(self._facts[0][self._facts[1] == tid] if tid else self._facts[0], kinds)
        return list(facts.each(found[(found["end"] >= start) & (found["start"] <= end)]))

    def described(self, sleep: Stay) -> Fact | None:
        """What a sleep was for. What was seen while it lasted names the holder that its end may not."""
        # A thread can have thousands of later facts, so only those that count leave the array.
        found, own = self._facts[0], np.flatnonzero(self._facts[1] == sleep.tid)
        kinds, ends = found["kind"][own], found["end"][own]
        fits = (kinds <= Kind.NAP.value) & (ends > sleep.start) & (found["syscall"][own] == sleep.syscall)
        # A wait for a condition is often followed at once by one for its mutex.
        if sleep.taken not in (SleepKind.MUTEX, SleepKind.UNSEEN):
            fits &= kinds != Kind.MUTEX.value
        count = np.count_nonzero(ends[fits] <= sleep.end + _FACT_LAG_NS) + sleep.is_open
        during = list(facts.each(found[own[fits][np.argsort(ends[fits], kind="stable")[:count]]]))
        if not during:
            return None
        last = min(reversed(during), key=lambda fact: fact.kind)
        if last.has(facts.Mark.ONGOING) or last.other:
            return last
        held = [fact for fact in during if fact.kind == last.kind and fact.other]
        return last._replace(other=held[-1].other, peer=held[-1].peer) if held else last

    def rows(self, table: str, start: int, end: int, **equal: int) -> list[dict[str, Any]]:
        """Of the windows that overlap the span."""
        found = (chunk.rows[table] for chunk in self.chunks if chunk.end > start and chunk.start < end)
        return [row for rows in found if rows for row in _records(rows, equal)]

    def top_interrupt(self, cpus: Collection[int]) -> int:
        table = self.newest.interrupts
        there = among(table["owner"], list(cpus))
        return max(
            sums := sums_by(table["source"][there], table["total_ns"][there]), key=sums.__getitem__, default=0
        )


def _records(rows: Rows, equal: Mapping[str, int]) -> list[dict[str, Any]]:
    for name, value in equal.items():
        rows = rows.take(np.flatnonzero(rows[name] == value))
    return rows.records()


def sums_by(keys: Array, ns: Array) -> Counter[int]:
    distinct_keys = distinct(keys)
    sums = np.bincount(distinct_keys.searchsorted(keys), ns, len(distinct_keys)).astype(int)
    return +Counter(dict(zip(distinct_keys.tolist(), sums.tolist(), strict=True)))
