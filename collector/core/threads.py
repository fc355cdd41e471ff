"""Which thread a tid means, and what it is called.

A thread lives in a slot, an index into arrays here and in the row builders. The slot is reused once the
window in which the thread exited has closed; the thread's id never is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from stallscope.collector.core.events import PAYLOAD, UNKNOWN_TID, Flag, Kind, TaskState, take
from stallscope.collector.core.slices import IDLE, NOBODY
from stallscope.schemas.rows import Array, Text, printable

_CACHE_SIZE = 1 << 16  # a tid's low 16 bits are its place
_MANY_CHANGES = 64
_BY_SLOT = ("id", "tid", "pid", "name", "kernel", "_user", "ksoftirqd", "identified", "_birth", "_payloads")


def grown(array: Array, length: int, fill: int = 0) -> Array:
    """For arrays indexed by slot or CPU: the same array, at least this long."""
    if len(array) >= length:
        return array
    larger = np.full((length, *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


def pair_texts(pairs: Sequence[tuple[str, str]], indexes: Array) -> tuple[Text, Text]:
    """The pairs at these indexes, as two columns."""
    used, inverse = np.unique(indexes, return_inverse=True)
    chosen = [pairs[index] for index in used.tolist()]
    return Text.of(pair[0] for pair in chosen)[inverse], Text.of(pair[1] for pair in chosen)[inverse]


def _fill(slots: Array, tids: Array, rows: Array, slot_of: Callable[[int], int]) -> None:
    distinct, inverse = np.unique(tids[rows], return_inverse=True)
    slots[rows] = np.array([slot_of(tid) for tid in distinct.tolist()], np.intp)[inverse]


class ThreadTable:
    def __init__(self, cgroup_path: Callable[[int, int], str]) -> None:
        self.id = np.zeros(256, np.uint64)  # 0 in a free slot
        self.tid = np.zeros(256, np.uint32)
        self.pid = np.zeros(256, np.uint32)
        self.name = np.zeros(256, np.int32)  # an index into `names`
        self.kernel = np.zeros(256, bool)
        self._user = np.zeros(256, bool)  # known not to be the kernel's; an imported thread may be neither
        self.ksoftirqd = np.zeros(256, bool)
        self.identified = np.zeros(256, np.int64)  # when an IDENTITY event last spoke of it
        self._birth = np.zeros(256, np.uint32)
        self._payloads = np.zeros((256, 2, 4), np.uint32)  # the payloads of its latest IDENTITY and NAME
        self.names: list[tuple[str, str]] = [("", "")]  # comm and cgroup; appended to or replaced, not edited
        # Threads whose exit was lost: each one's slot, by the index of the event that gave away its tid.
        self.replaced: dict[int, int] = {}
        self._name_index = {("", ""): 0}
        self._cgroup_path = cgroup_path
        self._slots = {0: IDLE}
        self._exited: dict[int, int] = {}
        self._swapped_out: set[int] = set()
        self._free = list(range(255, IDLE, -1))
        self._last_id = 0
        self._cached_tid = np.zeros(_CACHE_SIZE, np.uint32)
        self._cached_slot = np.zeros(_CACHE_SIZE, np.intp)

    @property
    def capacity(self) -> int:
        return len(self.id)

    def columns(self, slots: Array) -> dict[str, Array | Text]:
        """The columns that name these threads in a table."""
        comm, cgroup = pair_texts(self.names, self.name[slots])
        return {
            "thread": self.id[slots],
            "pid": self.pid[slots],
            "tid": self.tid[slots],
            "comm": comm,
            "cgroup": cgroup,
        }

    def resolve(self, events: Array, kind: Array) -> tuple[Array, Array]:
        """Each event's `tid` and `other` as slots, following the births, execs and exits among them."""
        self.replaced = {}
        named = events["tid"] * (kind != Kind.SWAP_TIDS.value)  # that one's leader may be long gone
        tids = (named, events["other"] * (kind <= Kind.WAKEUP.value))
        nobody = np.flatnonzero(tids[1] == UNKNOWN_TID)
        tids[1][nobody] = 0
        subject, other = found = self._look_up(tids[0]), self._look_up(tids[1])
        exits = (kind == Kind.SWITCH.value) & (events["flags"].copy() == TaskState.X.value)
        changes = np.flatnonzero(exits | ((kind >= Kind.IDENTITY.value) & (kind <= Kind.SWAP_TIDS.value)))
        wakeups = kind == Kind.WAKEUP.value
        self._create_unseen(events, wakeups, tids, found)
        if len(changes) > _MANY_CHANGES:
            changes = changes[self._are_not_repeats(take(events, changes), subject.take(changes))]
        if len(changes):
            self._rebind(self._follow(take(events, changes), changes), tids, found)
            self._create_unseen(events, wakeups, tids, found)  # a tid reused with no birth in the trace
        # A wake-up can be reported after its waker's exit, so an unknown waker is no new thread.
        if other.min(initial=0) == NOBODY:
            _fill(other, tids[1], np.flatnonzero(other == NOBODY), lambda tid: self._exited.get(tid, IDLE))
        other[nobody] = NOBODY
        return subject, other

    def release(self, slots: Array) -> None:
        """At a window's close, with the threads that are gone."""
        for slot, tid in zip(slots.tolist(), self.tid[slots].tolist(), strict=True):
            if self._slots.get(tid) == slot:
                self._bind(tid, NOBODY)
            self._swapped_out.discard(slot)
            self._free.append(slot)
        for array in (self.id, self.pid, self.name, self._birth, self._payloads):
            array[slots] = 0
        self.kernel[slots] = self._user[slots] = self.ksoftirqd[slots] = False
        self._exited.clear()
        if len(self.names) > 2 * self.capacity:
            used, self.name[:] = np.unique(self.name, return_inverse=True)
            self.names = [self.names[index] for index in used.tolist()]
            self._name_index = {name: index for index, name in enumerate(self.names)}

    def _look_up(self, tids: Array) -> Array:
        buckets = tids.astype(np.uint16).astype(np.intp)
        slots: Array = self._cached_slot.take(buckets)
        missed = np.flatnonzero(self._cached_tid.take(buckets) != tids)
        if len(missed):
            distinct, inverse = np.unique(tids[missed], return_inverse=True)
            answers = np.array([self._slots.get(tid, NOBODY) for tid in distinct.tolist()], np.int32)
            slots[missed] = answers[inverse]
            buckets = distinct & (_CACHE_SIZE - 1)
            self._cached_tid[buckets], self._cached_slot[buckets] = distinct, answers
        return slots

    def _bind(self, tid: int, slot: int) -> None:
        if slot == NOBODY:
            self._slots.pop(tid, None)
        else:
            self._slots[tid] = slot
            self.tid[slot] = tid
        self._cached_tid[tid % _CACHE_SIZE], self._cached_slot[tid % _CACHE_SIZE] = tid, slot

    def _create(self, tid: int) -> int:
        if not self._free:
            old = self.capacity
            for attribute in _BY_SLOT:
                setattr(self, attribute, grown(getattr(self, attribute), 2 * old))
            self._free = list(range(2 * old - 1, old - 1, -1))
        slot = self._free.pop()
        self._last_id += 1
        self.id[slot] = self._last_id
        self._bind(tid, slot)
        return slot

    def _create_unseen(
        self, events: Array, wakeups: Array, tids: tuple[Array, Array], found: tuple[Array, Array]
    ) -> None:
        """Makes threads for the tids that act without having been born in the trace."""
        if min(slots.min(initial=0) for slots in found) != NOBODY:
            return
        unknown = [np.flatnonzero(slots == NOBODY) for slots in found]
        acting = unknown[1][~wakeups[unknown[1]]]
        positions = np.concatenate([unknown[0], acting])
        order = np.argsort(positions, kind="stable")
        new_tids = np.concatenate([tids[0][unknown[0]], tids[1][acting]])[order]
        first = np.sort(np.unique(new_tids, return_index=True)[1])
        opening = take(events, positions[order][first])
        unborn = (opening["kind"] != Kind.IDENTITY) | (opening["flags"] & Flag.NEW == 0)
        made = {tid: self._create(tid) for tid in new_tids[first][unborn].tolist()}
        for slots, column, rows in zip(found, tids, unknown, strict=True):
            _fill(slots, column, rows, lambda tid: made.get(tid, NOBODY))

    def _are_not_repeats(self, changes: Array, slots: Array) -> Array:
        """A census repeats what is known of nearly every thread, and that is passed over in bulk."""
        kind = changes["kind"]
        payloads = self._payloads[slots, (kind == Kind.NAME.value).astype(np.intp)]
        repeats = (kind >= Kind.IDENTITY.value) & (kind <= Kind.NAME.value) & (slots > IDLE)
        repeats &= (changes["flags"] & ~np.uint8(Flag.KERNEL) == 0) & payloads.any(axis=1)
        repeats &= (payloads == changes.view(PAYLOAD)["words"]).all(axis=1)
        has_news = np.zeros(self.capacity + 1, bool)  # the last is for NOBODY
        has_news[slots[~repeats]] = True
        repeats &= ~has_news[slots]
        self.identified[slots[repeats]] = changes["time"][repeats]
        news: Array = ~repeats
        return news

    def _follow(self, changes: Array, positions: Array) -> list[tuple[int, int, int]]:
        """Applies them in order. Returns (tid, the position from which it means another slot, that slot)."""
        bindings = []
        vacant_from: dict[int, int] = {}
        payload = changes.view(PAYLOAD)
        columns = (
            *(changes[name] for name in ("time", "kind", "flags", "tid")),
            payload["words"],
            payload["text"],
        )
        for position, time, kind, flags, tid, words, text in zip(
            positions.tolist(), *(c.tolist() for c in columns), strict=True
        ):
            slot = self._slots.get(tid, NOBODY)
            if slot == IDLE:
                continue
            is_birth = kind == Kind.IDENTITY and flags & Flag.NEW
            if slot == NOBODY and tid in vacant_from and not is_birth and kind != Kind.SWAP_TIDS:
                slot = self._create(tid)  # the tid is in use again, and the trace missed the birth
                bindings.append((tid, vacant_from[tid], slot))
            if kind == Kind.IDENTITY:
                if self._is_another(slot, flags, words[1]):
                    if slot != NOBODY:
                        self.replaced[position] = slot
                    slot = self._create(tid)
                    bindings.append((tid, position, slot))
                self._identify(slot, flags, *words)
                self.identified[slot], self._payloads[slot, 0] = time, words
            elif kind == Kind.SWAP_TIDS:
                bindings += [(swapped, position, slot) for swapped, slot in self._swap(tid, words[0])]
            elif slot == NOBODY:
                continue
            elif kind == Kind.NAME:
                self._set_name(slot, printable(text), self.names[self.name[slot]][1])
                self._payloads[slot, 1] = words
            else:
                self._exited[tid] = slot
                self._bind(tid, NOBODY)
                vacant_from[tid] = position + 1
                bindings.append((tid, position + 1, NOBODY))
        return bindings

    def _is_another(self, slot: int, flags: int, birth: int) -> bool:
        if slot == NOBODY:
            return True
        known = int(self._birth[slot])
        return birth != known if birth and known else bool(flags & Flag.NEW)

    def _identify(self, slot: int, flags: int, pid: int, birth: int, named: int, cpu_cgroup: int) -> None:
        self.pid[slot], self._birth[slot], self.kernel[slot] = pid, birth, flags & Flag.KERNEL
        self._user[slot] = flags & Flag.USER or (birth and not flags & Flag.KERNEL)
        path = self._cgroup_path(named, cpu_cgroup)
        members = np.flatnonzero(self.pid == pid).tolist() if flags & Flag.WHOLE_PROCESS and pid else [slot]
        for member in members:
            self._payloads[member, 0] = 0
            self._set_name(member, self.names[self.name[member]][0], path)

    def _set_name(self, slot: int, comm: str, cgroup: str) -> None:
        self.name[slot] = index = self._name_index.setdefault((comm, cgroup), len(self.names))
        if index == len(self.names):
            self.names.append((comm, cgroup))
        # Any process can call itself ksoftirqd.
        self.ksoftirqd[slot] = comm.startswith("ksoftirqd/") and not self._user[slot]

    def _swap(self, leader_tid: int, old_tid: int) -> list[tuple[int, int]]:
        leader, execing = self._slots.get(leader_tid, NOBODY), self._slots.get(old_tid, NOBODY)
        if execing <= IDLE or execing in self._swapped_out or self.pid[execing] not in (0, leader_tid):
            return []
        self._bind(leader_tid, execing)
        self._bind(old_tid, leader)
        self._birth[execing] = self._payloads[execing] = 0  # it takes the leader's start time too
        if leader != NOBODY:
            self._swapped_out.add(leader)
        return [(leader_tid, execing), (old_tid, leader)]

    @staticmethod
    def _rebind(
        bindings: list[tuple[int, int, int]], tids: tuple[Array, Array], found: tuple[Array, Array]
    ) -> None:
        if not bindings:
            return
        bound_tid, position, slot = np.array(bindings, np.int64).T
        order = np.argsort(bound_tid << 31 | position, kind="stable")
        keys, slot = (bound_tid << 31 | position)[order], slot[order]
        touched = np.zeros(_CACHE_SIZE, bool)
        touched[bound_tid % _CACHE_SIZE] = True
        for column, slots in zip(tids, found, strict=True):
            rows = np.flatnonzero(touched[column & (_CACHE_SIZE - 1)])
            wanted = column[rows].astype(np.int64)
            latest = np.searchsorted(keys, wanted << 31 | rows, "right") - 1
            applies = (latest >= 0) & (keys[latest] >> 31 == wanted)
            slots[rows[applies]] = slot[latest[applies]]
