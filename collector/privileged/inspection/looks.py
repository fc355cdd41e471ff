"""Has the kernel look at all threads several times a second, and keeps the stacks that it copies."""

from __future__ import annotations

import mmap
import os
import select
import struct
import threading
import time
from typing import NoReturn

from .. import bpf
from ..keeper import Keeper
from .copies import MOST_BYTES, Copies
from .permission import may_inspect
from .processes import Processes
from .records import MOST_PAGES, PAGE_BYTES, SWITCH_PAGES, CopyRing, Kind, Permission

# Looks are spaced to take no more than this share of one CPU, or else of all of them.
_SHARE_OF_ONE, _SHARE_OF_ALL = 0.005, 0.0002
_AVERAGED_LOOKS = 16
_SLOWEST_REFILL_S = 24
# The words of `struct allowance`.
_PAGES, _SPARE_FROM, _PLENTY_FROM, _SWITCH_PAGES, _, _OWN_PIDS = range(6)


class Looks:
    def __init__(self, keeper: Keeper, copies: Copies, at_switches: Copies, processes: Processes) -> None:
        self._copies, self._at_switches, self._processes = copies, at_switches, processes
        self._link = keeper.links["user_stacks", "iterator:look_at_threads"]
        self._inspected, self._who = keeper.maps["inspected"], keeper.option("user_stacks", "inspect")
        self._period_ns, ring_bytes, kept_ns = (
            int(keeper.option("user_stacks", name)) for name in ("period_ns", "ring_bytes", "kept_ns")
        )
        self._ring, self._questions = CopyRing(keeper.maps["copies"].descriptor, ring_bytes), select.epoll()
        # By its edge, since most records wake nobody and wait for the next look.
        self._questions.register(keeper.maps["copies"].descriptor, select.EPOLLIN | select.EPOLLET)
        self._allowance = memoryview(mmap.mmap(keeper.maps["allowance"].descriptor, mmap.PAGESIZE)).cast("q")
        self._allowance[_OWN_PIDS] = struct.unpack("=q", struct.pack("=II", os.getpid(), os.getppid()))[0]
        self._allowance[_SWITCH_PAGES] = SWITCH_PAGES
        # As many as can be kept until their window closes; and at one look, as many as the ring holds.
        self._pages = self._most_pages = MOST_BYTES / PAGE_BYTES
        self._usual_ns = 0.0  # that a look takes
        self._draining = threading.Lock()
        self._left = 0  # of those that the last look was given
        self._pages_a_second = self._most_pages / min(kept_ns / 1e9, _SLOWEST_REFILL_S)
        self._ring_pages = ring_bytes // PAGE_BYTES - 2 * MOST_PAGES
        self._share = max(_SHARE_OF_ONE, _SHARE_OF_ALL * (os.cpu_count() or 1))

    def run(self) -> NoReturn:
        last = time.monotonic_ns()
        while True:
            now = time.monotonic_ns()
            self._refill((now - last) / 1e9)
            # Once more for the processes that have just been allowed, or for what the ring had no room for.
            if self._look():
                self._look()
            last, due = now, now + max(self._period_ns, int(self._usual_ns / self._share))
            while self._questions.poll(max(0, due - time.monotonic_ns()) / 1e9) and time.monotonic_ns() < due:
                self.drain()

    def _refill(self, seconds: float) -> None:
        allowance = self._allowance
        self._pages = min(self._most_pages, self._pages + seconds * self._pages_a_second)
        allowance[_SWITCH_PAGES] = min(
            SWITCH_PAGES, max(0, allowance[_SWITCH_PAGES]) + int(seconds * SWITCH_PAGES)
        )

    def _look(self) -> bool:
        """Whether another would find more."""
        allowance, given = self._allowance, min(int(self._pages), self._ring_pages)
        held_back = int(self._pages) - given
        allowance[_SPARE_FROM] = max(0, int(self._most_pages / 4) - held_back)
        allowance[_PLENTY_FROM] = max(0, int(self._most_pages * 3 / 4) - held_back)
        # Interrupts take their samples between looks.
        self._pages, allowance[_PAGES] = self._pages + allowance[_PAGES] - self._left, given
        before = time.thread_time_ns()
        bpf.iterate(self._link)
        self._usual_ns += (time.thread_time_ns() - before - self._usual_ns) / _AVERAGED_LOOKS
        self._left = allowance[_PAGES]
        self._pages -= given - self._left
        return self.drain() or (self._left <= 0 < held_back)

    def drain(self) -> bool:
        """From any thread. Returns whether a process has been allowed that was not before."""
        with self._draining:
            return self._take_records()

    def _take_records(self) -> bool:
        now, allowed = time.monotonic_ns(), False
        for copy in self._ring.drain(now):
            heading = copy.heading
            if heading.kind != Kind.QUESTION:
                (self._at_switches if heading.kind == Kind.SWITCH else self._copies).add(copy)
            elif self._who != "all":
                answer = Permission.GIVEN if may_inspect(self._who, heading.tid) else Permission.DENIED
                self._inspected.update(struct.pack("=Q", heading.image), bytes([answer]))
                if answer is Permission.DENIED:
                    continue
                allowed = True
            self._processes.note(heading, now)
        return allowed
