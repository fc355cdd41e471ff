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
from .copies import MOST_BYTES, MOST_BYTES_AFTER_STALLS, Copies
from .permission import may_inspect
from .processes import Processes
from .records import MOST_PAGES, PAGE_BYTES, SWITCH_PAGES, CopyRing, Kind, Permission, Sign

# Looks are spaced to take no more than this share of one CPU, or else of all of them.
_SHARE_OF_ONE, _SHARE_OF_ALL, _AVERAGED_LOOKS = 0.005, 0.0002, 16
_QUIET_PERIOD_NS = 500 * 10**6
_AFTER_STALLS_NS = 60 * 10**9
# A wait for a lock is the stall itself, and the next one gives the sign again. A new program may do anything.
_ALERT_FOR_NS = {Sign.LOCK: _QUIET_PERIOD_NS, Sign.START: 10 * 10**9}
_SLOWEST_REFILL_NS = 24 * 10**9
_OLDEST_NS = 30 * 10**9  # from a thread's last turn on a CPU; or from the start, for one that slept before
# The words of `struct allowance`.
_BYTES, _SPARE_FROM, _PLENTY_FROM, _PAGES, _SWITCH_PAGES, _OLDEST, _SIGNS, _, _OWN_PIDS = range(9)


class Looks:
    def __init__(self, keeper: Keeper, copies: Copies, at_switches: Copies, processes: Processes) -> None:
        self._copies, self._at_switches, self._processes = copies, at_switches, processes
        self._link = keeper.links["user_stacks", "iterator:look_at_threads"]
        self._inspected, self._who = keeper.maps["inspected"], keeper.option("user_stacks", "inspect")
        self._period_ns, ring_bytes, self._kept_ns = (
            int(keeper.option("user_stacks", name)) for name in ("period_ns", "ring_bytes", "kept_ns")
        )
        self._ring, self._draining = CopyRing(keeper.maps["copies"].descriptor, ring_bytes), threading.Lock()
        # By its edge, since most records wake nobody and wait for the next look.
        self._bell = select.epoll()
        self._bell.register(keeper.maps["copies"].descriptor, select.EPOLLIN | select.EPOLLET)
        self._allowance = memoryview(mmap.mmap(keeper.maps["allowance"].descriptor, mmap.PAGESIZE)).cast("q")
        self._allowance[_BYTES], self._allowance[_SWITCH_PAGES] = MOST_BYTES, SWITCH_PAGES
        self._allowance[_SPARE_FROM], self._allowance[_PLENTY_FROM] = MOST_BYTES // 4, MOST_BYTES // 2
        self._allowance[_OWN_PIDS] = struct.unpack("=q", struct.pack("=II", os.getpid(), os.getppid()))[0]
        self._ring_pages = ring_bytes // PAGE_BYTES - 2 * MOST_PAGES
        self._share = max(_SHARE_OF_ONE, _SHARE_OF_ALL * (os.cpu_count() or 1))
        self._usual_ns = 0.0  # that a look takes
        self._alert_until, self._stalls_until = time.monotonic_ns() + _ALERT_FOR_NS[Sign.START], 0

    def note_window(self, was_busy: bool, had_stalls: bool) -> None:
        next_window = time.monotonic_ns() + self._kept_ns
        if had_stalls:
            self._stalls_until = next_window + _AFTER_STALLS_NS
        self._alert_until = max(self._alert_until, self._stalls_until, next_window * was_busy)

    def run(self) -> NoReturn:
        began = last = time.monotonic_ns()
        while True:
            now = time.monotonic_ns()
            self._allowance[_OLDEST] = _OLDEST_NS if now > began + _OLDEST_NS else 2**62
            self._refill(now, now - last)
            # Once more for the processes that have just been allowed, or for what the ring had no room for.
            if self._look():
                self._look()
            self._wait(last := now)

    def _wait(self, looked_at: int) -> None:
        period_ns = max(self._period_ns, self._usual_ns / self._share)
        left_ns = self._alert_until - looked_at
        # The probes tell of each sign once, and only if that would keep it alert for longer.
        awaited = {sign for sign, ns in _ALERT_FOR_NS.items() if left_ns < ns - _QUIET_PERIOD_NS // 2}
        self._allowance[_SIGNS] = sum(awaited)
        due = looked_at + max(period_ns, _QUIET_PERIOD_NS * (left_ns < 0))
        while True:
            has_rung = self._bell.poll(max(0, due - time.monotonic_ns()) / 1e9)
            now = time.monotonic_ns()
            for sign in [sign for sign in awaited if not self._allowance[_SIGNS] & sign]:
                awaited.remove(sign)
                self._alert_until = max(self._alert_until, now + _ALERT_FOR_NS[sign])
                due = min(due, now + period_ns)
            if not has_rung or now >= due:
                return
            self.drain()

    def _refill(self, now: int, ns: int) -> None:
        """With as many bytes as can be kept until their window closes."""
        allowance = self._allowance
        most = self._copies.most_bytes = MOST_BYTES_AFTER_STALLS if now < self._stalls_until else MOST_BYTES
        allowance[_BYTES] = min(
            MOST_BYTES, allowance[_BYTES] + most * ns // min(self._kept_ns, _SLOWEST_REFILL_NS)
        )
        allowance[_SWITCH_PAGES] = min(
            SWITCH_PAGES, max(0, allowance[_SWITCH_PAGES]) + ns * SWITCH_PAGES // 10**9
        )

    def _look(self) -> bool:
        """Whether another would find more."""
        self._allowance[_PAGES], before = self._ring_pages, time.thread_time_ns()
        bpf.iterate(self._link)
        self._usual_ns += (time.thread_time_ns() - before - self._usual_ns) / _AVERAGED_LOOKS
        return self.drain() or self._allowance[_PAGES] <= 0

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
