"""Which threads form pools, from the places in which each has been seen asleep."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from stallscope.collector.core.events import SYSCALL_NONE
from stallscope.collector.core.groups import among, distinct
from stallscope.collector.pools.activity import Activity
from stallscope.schemas.tables.thread_pools import FoundBy
from stallscope.schemas.user_frames import Meaning

# Calls whose first argument is what they wait on.
SHARED_CALLS = (
    "futex",
    "accept",
    "accept4",
    "epoll_wait",
    "epoll_pwait",
    "epoll_pwait2",
    "read",
    "recvfrom",
    "recvmsg",
    "msgrcv",
)
MOST_SCREENED = 256  # places that are new, in a window
_MOST_PLACES, _MOST_THREADS = 4, 1 << 14
_NUMBER = re.compile(r"[-_#:/. ]*[0-9]*$")
_IO_WORKER = "iou-wrk-"

Place = tuple[int, int]  # a system call, and the futex or descriptor that it waits on
# From a copy's serial, pid and site, and whether it may be unwound. None if that is not known.
MeaningOf = Callable[[int, int, int, bool], Meaning | None]


@dataclass
class _Seen:
    sleeps: int = 0
    depth: int = 0
    wants_work: bool = False


@dataclass
class Pool:
    pid: int
    key: object  # tells it from the process's others, for as long as it lives
    name: str
    found_by: FoundBy
    syscall: int
    threads: set[int] = field(default_factory=set)  # by id
    address: int | None = None  # if they share one
    is_sure: bool = True  # a barrier is shared too, but nobody comes back to it


def stem_of(comm: str) -> str:
    return _NUMBER.sub("", comm, count=1) or comm


class Members:
    def __init__(self, calls: Collection[int], futex: int) -> None:
        self._calls, self._futex = list(calls), futex
        self._places: dict[int, dict[Place, _Seen]] = {}  # by thread id
        self._last_serial = 0
        self._unscreened: set[int] = set()

    def note(self, activity: Activity, meaning_of: MeaningOf) -> None:
        threads, copies = activity.threads, activity.copies
        is_new = (copies["serial"] > self._last_serial) | among(copies["serial"], list(self._unscreened))
        self._last_serial = max(self._last_serial, int(copies["serial"].max(initial=0)))
        copies = copies[is_new & among(copies["syscall"], self._calls)]
        slots = activity.slots[among(threads.tid[activity.slots], copies["tid"])]
        ids = dict(sorted(zip(threads.tid[slots].tolist(), threads.id[slots].tolist(), strict=True)))
        screened, self._unscreened = 0, set()
        for serial, pid, tid, site, call, awaited, depth in copies[
            ["serial", "pid", "tid", "site", "syscall", "awaited", "depth"]
        ].tolist():
            meaning = meaning_of(serial, pid, site, False) if call == self._futex else Meaning.NONE
            if meaning is None and (screened := screened + 1) > MOST_SCREENED:
                self._unscreened.add(serial)
                continue
            meaning = meaning_of(serial, pid, site, True) or Meaning.NONE if meaning is None else meaning
            if meaning in (Meaning.NONE, Meaning.WORK) and len(self._places) < _MOST_THREADS:
                self._add(ids[tid], (call, awaited), depth, meaning is Meaning.WORK)

    def _add(self, thread: int, place: Place, depth: int, wants_work: bool) -> None:
        places = self._places.setdefault(thread, {})
        seen = places.setdefault(place, _Seen())
        seen.sleeps, seen.depth, seen.wants_work = seen.sleeps + 1, depth, seen.wants_work or wants_work
        if len(places) > _MOST_PLACES:
            del places[min(places, key=lambda each: (places[each].wants_work, -places[each].depth))]

    def keep_only(self, ids: Collection[int]) -> None:
        self._places = {thread: self._places[thread] for thread in self._places.keys() & ids}

    def pools(self, activity: Activity) -> Iterator[Pool]:
        threads, slots = activity.threads, activity.slots
        with_places = distinct(threads.pid[slots[among(threads.id[slots], list(self._places))]])
        # The kernel names io_uring's workers, which are in no system call.
        in_no_call = distinct(
            threads.pid[activity.sleeps["slot"][activity.sleeps["syscall"] == SYSCALL_NONE]]
        )
        forking = distinct(threads.pid[slots[threads.forked[slots]]])
        slots = slots[among(threads.pid[slots], np.concatenate([with_places, in_no_call, forking]))]
        processes: defaultdict[int, dict[int, str]] = defaultdict(dict)
        for pid, thread, comm in zip(
            threads.pid[slots].tolist(), threads.id[slots].tolist(), activity.comms(slots), strict=True
        ):
            processes[pid][thread] = comm
        for pid, comms in processes.items():
            rings: defaultdict[str, set[int]] = defaultdict(set)
            for thread, comm in comms.items():
                if comm.startswith(_IO_WORKER):
                    rings[comm].add(thread)
            yield from (
                Pool(pid, name, name, FoundBy.IO_URING, SYSCALL_NONE, ids) for name, ids in rings.items()
            )
            if not self._places.keys().isdisjoint(comms):
                yield from self._of_process(pid, comms, activity.comms(activity.leader(pid))[0])

    def _of_process(self, pid: int, comms: dict[int, str], own_name: str) -> list[Pool]:
        stems = {thread: comm if comm == own_name else stem_of(comm) for thread, comm in comms.items()}
        parks = self._parks(comms)
        sharers, pools = Counter(parks.values()), dict[object, Pool]()
        for thread, place in parks.items():
            seen = self._places[thread][place]
            if sharers[place] > 1:
                pool = Pool(
                    pid, place, stems[thread], FoundBy.SHARING, place[0], address=place[1], is_sure=False
                )
            elif seen.wants_work:
                name = stems[thread] if stems[thread] != own_name else ""
                pool = Pool(pid, name, name, FoundBy.STACK, place[0])
            else:
                continue
            pool = pools.setdefault(pool.key, pool)
            pool.threads.add(thread)
            pool.is_sure |= seen.wants_work or seen.sleeps > 1
            pool.found_by = FoundBy.STACK if seen.wants_work else pool.found_by
        _join_and_name(list(pools.values()), stems, own_name)
        alone = [
            pool
            for pool in pools.values()
            if pool.address is None and (len(pool.threads) < 2 or not pool.name)
        ]
        others = Pool(pid, "", "", FoundBy.STACK, self._futex, {t for pool in alone for t in pool.threads})
        return [*(pool for pool in pools.values() if pool not in alone), *[others] * bool(alone)]

    def _parks(self, threads: Collection[int]) -> dict[int, Place]:
        """Where each waits for work. Of places that it shares, the shallowest: work is called from there."""
        known = {thread: self._places[thread] for thread in threads if thread in self._places}
        sharers = Counter(place for places in known.values() for place in places)
        return {
            thread: max(places, key=lambda at: (places[at].wants_work, sharers[at] > 1, -places[at].depth))
            for thread, places in known.items()
        }


def _join_and_name(pools: list[Pool], stems: dict[int, str], own_name: str) -> None:
    """A thread that has yet to be seen waiting for work belongs with the others of its name."""
    names, placed = (
        Counter(pool.name for pool in pools),
        {thread for pool in pools for thread in pool.threads},
    )
    for pool in pools:
        if pool.name not in ("", own_name) and names[pool.name] == 1:
            pool.threads.update(t for t, stem in stems.items() if stem == pool.name and t not in placed)
        if pool.address is not None:
            first, *others = sorted({stems[thread] for thread in pool.threads})
            apart = f" {pool.address:#x}" * (names[pool.name] > 1)
            pool.name = first + (f", {others[0]}" if len(others) == 1 else ", ..." * bool(others)) + apart
