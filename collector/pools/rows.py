"""The thread_pool_windows table."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stallscope.collector.core.groups import among, distinct
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.core.threads import DEAD
from stallscope.collector.pools.activity import Activity
from stallscope.collector.pools.members import SHARED_CALLS, MeaningOf, Members, Pool
from stallscope.collector.pools.saturation import Counts
from stallscope.collector.row_builder import Context
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.syscalls import syscall_names
from stallscope.schemas.tables.sched import SleepKind
from stallscope.schemas.tables.thread_pools import THREAD_POOL_WINDOWS, FoundBy
from stallscope.schemas.user_frames import Meaning

MOST_POOLS, MOST_WORKERS = 256, 8192  # in a window; the largest pools come first
_MOST_DESCRIBED, _MOST_BLOCKS = 8, 64  # saturations in a window; blocks in a row
_UNNOTICED_NS = (
    16 * 10**6
)  # of a worker's time that may be unknown; the core joins sleeps that are this close
_KEPT_NS, _KEPT_BYTES = 30 * 10**9, 1 << 20
# What some workers did from one time to another, as the columns of a saturation.
Describe = Callable[[Sequence[int], int, int], Mapping[str, Any]]


@dataclass
class _Known:
    """What is carried from one of a pool's rows to its next."""

    number: int
    told_until: int = 0
    kinds: set[int] = field(default_factory=set)  # of the sleeps in which it waits for work
    listed: set[int] = field(default_factory=set)  # its workers' ids
    full_since: int | None = None  # if no worker was free at the end
    was_told: bool = False  # whether that had a piece in the row


@dataclass(frozen=True)
class _Saturation:
    tids: list[int]
    start: int
    end: int
    columns: dict[str, Any]


class ThreadPools:
    def __init__(self, context: Context, threshold_ns: int) -> None:
        self._context, self._threshold_ns = context, threshold_ns
        self._calls = syscall_names(context.host.machine)
        numbers = {name: number for number, name in self._calls.items()}
        self._members = Members(
            [numbers[name] for name in SHARED_CALLS if name in numbers], numbers.get("futex", -1)
        )
        self._activities: list[Activity] = []
        self._known: dict[tuple[int, object], _Known] = {}
        self._forked = np.zeros(0, np.uint64)  # the ids of threads that were seen to start
        self._numbers, self._followed = itertools.count(1), set[int]()
        self._records: list[dict[str, Any]] = []
        self._saturations: list[_Saturation] = []
        context.core.follow_workers()

    def close_window(
        self, window: ClosedWindow, open_sleeps: Array, copies: Array, meaning_of: MeaningOf
    ) -> None:
        newest = Activity(window, open_sleeps, copies)
        ids = newest.threads.id[newest.slots]
        self._forked = np.append(
            self._forked[among(self._forked, ids)], ids[newest.threads.forked[newest.slots]]
        )
        self._members.note(newest, meaning_of)
        pools = sorted(self._members.pools(newest), key=lambda pool: (not pool.name, -len(pool.threads)))
        sizes = itertools.accumulate(len(pool.threads) for pool in pools)
        kept = [pool for pool, size in zip(pools[:MOST_POOLS], sizes, strict=False) if size <= MOST_WORKERS]
        self._context.losses["waits", "pool_bound"] += sum(bool(pool.name) for pool in pools[len(kept) :])
        self._activities.append(newest)
        earlier, self._known, self._records, self._saturations = self._known, {}, [], []
        for pool in kept:
            known = self._known[pool.pid, pool.key] = earlier.get((pool.pid, pool.key)) or _Known(
                next(self._numbers)
            )
            self._tell(pool, known, window.clock_offset, meaning_of)
        # One of io_uring's has no workers at times, and is the same pool afterwards.
        alive = (
            set(newest.threads.pid[newest.threads.state != DEAD].tolist())
            if earlier.keys() - self._known
            else ()
        )
        self._known |= {
            key: earlier[key] for key in list(earlier.keys() - self._known)[:MOST_POOLS] if key[0] in alive
        }
        self._follow({pool.pid for pool in kept})
        self._members.keep_only(ids[newest.threads.state[newest.slots] != DEAD].tolist())
        self._activities = [each for each in self._activities if each.end > window.end - _KEPT_NS]
        while sum(each.nbytes for each in self._activities) > _KEPT_BYTES:
            del self._activities[0]

    def _follow(self, pids: set[int]) -> None:
        for pid in pids ^ self._followed:
            self._context.core.follow_pools_of(pid if pid in pids else -pid)
        self._followed = pids

    def _tell(self, pool: Pool, known: _Known, clock_offset: int, meaning_of: MeaningOf) -> None:
        untold = []
        for activity in (each for each in self._activities if each.end > known.told_until):
            slots = activity.slots[among(activity.threads.id[activity.slots], list(pool.threads))]
            sleeps = activity.sleeps[among(activity.sleeps["slot"], slots)]
            places = _places(pool, activity, sleeps, meaning_of)
            known.kinds.update(sleeps["kind"][places > 0].tolist())
            untold.append((activity, slots, sleeps, places))
        kinds = (
            [SleepKind.FOR_WORK] if pool.found_by is FoundBy.IO_URING else known.kinds - {SleepKind.UNSEEN}
        )
        for activity, slots, sleeps, places in untold:
            # In doubt a sleep is a wait for work, so that no saturation is made up.
            may_park = among(
                sleeps["kind"], [*(kinds or (SleepKind.PLAIN, SleepKind.TIMED)), SleepKind.UNSEEN]
            )
            may_park &= sleeps["syscall"] == pool.syscall
            parks = sleeps[may_park & (places >= 0)]
            if not pool.is_sure and parks["ns"].sum() < activity.asleep_ns[slots].sum():
                return
            if len(slots) and (pool.is_sure or not activity.threads.active[slots].any()):
                blocks = sleeps[may_park & (places < 0)][:_MOST_BLOCKS]
                self._records.append(self._record(pool, known, activity, slots, parks, blocks))
                self._records[-1] |= {
                    "time": activity.start + clock_offset,
                    "sleep_kinds": sum(1 << kind for kind in kinds),
                }
                known.told_until = activity.end

    def _record(
        self, pool: Pool, known: _Known, activity: Activity, slots: Array, parks: Array, blocks: Array
    ) -> dict[str, Any]:
        threads, born, died = activity.threads, activity.born[slots], activity.died[slots]
        unknown, asleep = activity.unknown_ns[slots], activity.asleep_ns[slots]
        asleep = np.minimum(asleep, died - born - unknown)
        parked = np.minimum(
            np.bincount(slots.searchsorted(parks["slot"]), parks["ns"], len(slots)).astype(np.int64), asleep
        )
        (comm,), (cgroup,) = (
            text.tolist() for text in threads.texts(threads.name[activity.leader(pool.pid)])
        )
        ids = threads.id[slots]
        workers = {
            "thread": ids,
            "tid": threads.tid[slots],
            "parked_ns": parked,
            "started": (
                started := (among(ids, self._forked) | threads.forked[slots])
                & ~among(ids, list(known.listed))
            ),
            "started_offset_ns": (threads.first_seen[slots] - activity.start) * started,
            "ended": (ended := threads.state[slots] == DEAD),
            "ended_offset_ns": (died - activity.start) * ended,
        }
        known.listed = set(ids.tolist())
        fewest = 1 if pool.found_by is FoundBy.IO_URING else 2
        counts, observed = Counts.of(born, died, parks), bool(unknown.max() < _UNNOTICED_NS)
        spans = counts.without_free_worker(fewest) if pool.name and observed else []
        return {
            "window_ns": activity.end - activity.start,
            "pool_id": known.number,
            "pid": pool.pid,
            "comm": comm,
            "cgroup": cgroup,
            "pool": pool.name,
            "found_by": pool.found_by,
            "syscall": self._calls.get(pool.syscall, ""),
            "threads": max(1, int(counts.alive.max())),
            "most_busy": max(0, int((counts.alive - counts.free).max())),
            "running_ns": int((died - born - asleep - unknown).sum()),
            "blocked_ns": int((asleep - parked).sum()),
            "parked_ns": int(parked.sum()),
            "unknown_ns": int(unknown.sum()),
            "observed": observed,
            "wakeups": int(parks["wakeups"].sum()),
            "wakeup_ns": int(parks["wakeup_ns"].sum()),
            "max_wakeup_ns": int(parks["max_wakeup_ns"].max(initial=0)),
            "workers": [
                dict(zip([*workers, "comm"], values, strict=True))
                for values in zip(
                    *(each.tolist() for each in workers.values()), activity.comms(slots), strict=True
                )
            ],
            "blocks": [
                {"thread": int(threads.id[slot]), "offset_ns": start - activity.start}
                for slot, start in blocks[["slot", "start"]].tolist()
            ],
            "saturations": self._long_ones(known, activity, slots, spans),
        }

    def _long_ones(
        self, known: _Known, activity: Activity, slots: Array, spans: list[tuple[int, int]]
    ) -> list[dict[str, Any]]:
        """One that is still short at a window's end is told with the next."""
        full_since, was_told = (
            known.full_since if known.told_until == activity.start else None,
            known.was_told,
        )
        known.full_since, pieces = None, []
        for start, end in spans:
            goes_on = start == activity.start and full_since is not None
            since = full_since if goes_on and full_since is not None else start
            is_long = end - since >= self._threshold_ns
            if end == activity.end:
                known.full_since, known.was_told = since, is_long
            if is_long:
                first = start if goes_on and was_told else since
                pieces.append(
                    {
                        "offset_ns": first - activity.start,
                        "ns": end - first,
                        "earlier_ns": first - since,
                        "ongoing": end == activity.end,
                    }
                )
                # A pool that grows may end it with new workers, which did nothing meanwhile.
                alive = slots[(activity.born[slots] < end) & (activity.died[slots] >= end)]
                tids = activity.threads.tid[alive].tolist()
                self._saturations.append(_Saturation(tids, since, end, pieces[-1]))
        return pieces

    def busy_workers(self, tid: int, start: int, end: int) -> int:
        """The size of that thread's pool, if no worker was free for most of that time; else 0."""
        spans = [each for each in self._saturations if tid in each.tids]
        full_ns = sum(max(0, min(end, each.end) - max(start, each.start)) for each in spans)
        return len(spans[-1].tids) if 2 * full_ns > end - start > 0 else 0

    def rows(self, describe: Describe) -> Iterable[Rows]:
        """Of the window that was closed last."""
        for each in sorted(self._saturations, key=lambda each: -each.columns["ns"])[:_MOST_DESCRIBED]:
            each.columns.update(describe(each.tids, each.end - each.columns["ns"], each.end))
        records, self._records = sorted(self._records, key=lambda record: record["time"]), []
        return [Rows.from_records(THREAD_POOL_WINDOWS, records)] if records else ()


def _places(pool: Pool, activity: Activity, sleeps: Array, meaning_of: MeaningOf) -> Array:
    """For each sleep: 1 if its stack was seen where the pool waits for work, -1 if elsewhere, and else 0."""
    places, tids = np.zeros(len(sleeps), np.int8), activity.threads.tid[sleeps["slot"]]
    long = np.flatnonzero(~sleeps["is_short"] & (sleeps["syscall"] == pool.syscall))
    copies = activity.copies[among(activity.copies["tid"], distinct(tids[long]))]
    if not len(copies):
        return places
    # A thread's sleeps do not overlap, so a copy is of the last that began before it, or of none.
    owners, times = np.append(tids[long], copies["tid"]), np.append(sleeps["start"][long], copies["time"])
    order = np.lexsort((times, owners))
    latest = order[np.maximum.accumulate(np.where(order < len(long), np.arange(len(order)), 0))]
    is_copy = (order >= len(long)) & (latest < len(long)) & (owners[latest] == owners[order])
    found, copies = long[latest[is_copy]], copies[order[is_copy] - len(long)]
    is_inside = copies["time"] <= np.where(sleeps["end"][found] == activity.end, 2**62, sleeps["end"][found])
    for at, (serial, site, awaited) in zip(
        found[is_inside][::-1].tolist(),
        copies[is_inside][["serial", "site", "awaited"]][::-1].tolist(),
        strict=True,
    ):
        if pool.address is not None:
            places[at] = 1 if awaited == pool.address else -1
        elif (meaning := meaning_of(serial, pool.pid, site, False)) is not None:
            places[at] = 1 if meaning is Meaning.WORK else -1
    return places
