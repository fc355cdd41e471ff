"""What the threads that may be workers did in one window: all but the kernel's, and each process's first."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.groups import among
from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.core.threads import DEAD
from stallscope.schemas.rows import Array

# `struct sleep_span` of core/native/sums.h.
SLEEP = np.dtype(
    {
        "names": [
            "start",
            "end",
            "ns",
            "wakeup_ns",
            "max_wakeup_ns",
            "slot",
            "wakeups",
            "syscall",
            "kind",
            "is_short",
        ],
        "formats": [*["<i8"] * 5, "<i4", "<u4", "<u2", "u1", "?"],
        "itemsize": 56,
    }
)


class Activity:
    """By slot. `open_sleeps` are those of stalls/history.py, and `copies` of sleepers' stacks."""

    def __init__(self, window: ClosedWindow, open_sleeps: Array, copies: Array) -> None:
        self.start, self.end, self.threads = window.start, window.end, window.threads
        threads, totals = window.threads, window.tables["totals"]
        self.slots = np.flatnonzero(
            (threads.id != 0) & (threads.pid != threads.tid) & (threads.pid != 0) & ~threads.kernel
        )
        self.born = np.maximum(threads.first_seen, window.start)
        self.died = np.where(threads.state == DEAD, np.clip(threads.since, self.born, window.end), window.end)
        life = self.died - self.born
        self.asleep_ns = np.where(threads.active, totals["sleep_ns"] + totals["blocked_ns"], life)
        self.unknown_ns = totals["unknown_ns"].copy()
        dropped = window.tables["dropped_workers"]["slot"]
        self.unknown_ns[dropped] = life[dropped]
        ended = window.tables["worker_sleeps"]["record"].view(SLEEP)
        self.sleeps = np.concatenate([ended, self._open(open_sleeps)], dtype=SLEEP)
        self.copies = copies[among(copies["tid"], threads.tid[self.slots])]
        self.nbytes = threads.nbytes + self.sleeps.nbytes + self.copies.nbytes + 5 * life.nbytes

    def _open(self, stays: Array) -> Array:
        alive = self.slots[self.threads.state[self.slots] != DEAD]
        by_tid = alive[np.argsort(self.threads.tid[alive])]
        stays = stays[among(stays["tid"], self.threads.tid[alive])]
        sleeps = np.zeros(len(stays), SLEEP)
        sleeps["slot"] = by_tid[self.threads.tid[by_tid].searchsorted(stays["tid"])]
        sleeps["start"], sleeps["end"], sleeps["syscall"] = stays["start"], stays["end"], stays["syscall"]
        sleeps["kind"], sleeps["ns"] = stays["taken"], self.end - np.maximum(stays["start"], self.start)
        return sleeps

    def comms(self, slots: Array) -> list[str]:
        comms: list[str] = self.threads.texts(self.threads.name[slots])[0].tolist()
        return comms

    def leader(self, pid: int) -> Array:
        """Its slot; or if it has gone, another thread's."""
        leaders = np.flatnonzero(self.threads.tid == pid)
        return (leaders if len(leaders) else np.flatnonzero(self.threads.pid == pid))[:1]
