"""Takes events as they come, and cuts time into slices and windows."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from stallscope.collector.core._native import Core
from stallscope.collector.core.slices import ClosedWindow, Slice, Step, Window, tables_of
from stallscope.collector.core.threads import CgroupPath, Threads
from stallscope.schemas.rows import Array

# A later event can take back what an earlier one said only within a slice. A smaller one stays in the cache.
SLICE_EVENTS = 1 << 14
_CPUS_FOR_EACH_SLICE, _LARGEST_SLICE = 8, 4  # a larger host takes up to so many times as many
_SNAPSHOTS_APART_NS = 10 * 10**9
_BYTES_TO_SNAPSHOT = 3  # so that snapshots take at most a quarter of a tape
_NEVER = 2**63 - 1
_LOSSES = {
    "late": ("sched", "late"),
    "shed": ("sched", "shed"),
    "corrupt": ("sched", "corrupt"),
    "unreported": ("sched", "unreported"),
    "irq_unreported": ("irq", "unreported"),
    "work_unreported": ("workqueues", "unreported"),
    "work_shed": ("workqueues", "shed"),
}


class Listener(Protocol):
    def on_slice(self, sliced: Slice) -> None: ...

    def on_window(self, window: ClosedWindow) -> None: ...


@dataclass(frozen=True)
class Wanted:
    """What a slice is to bring, besides its stalls."""

    detail: bool = False
    snapshot_after_bytes: int = 0  # if not 0, its packed events; and a snapshot after so many of them


class _Check(NamedTuple):
    start: int
    end: int


class _Mark(NamedTuple):
    time: int
    order: int
    wakes_sleepers: bool
    step: Step


class Accountant:
    """Times are monotonic ns. Events from `warm_up_from` to `start` only establish who is doing what."""

    def __init__(
        self,
        listener: Listener,
        core: Core,
        cgroup_path: CgroupPath,
        wanted: Wanted,
        start: int,
        window_ns: int,
        clock_offset: Callable[[], int],
        warm_up_from: int | None = None,
    ) -> None:
        self._listener, self._core, self._cgroup_path, self._wanted = listener, core, cgroup_path, wanted
        self._window_ns, self._clock_offset = window_ns, clock_offset
        self._warming_up = warm_up_from is not None and warm_up_from < start
        self.position = warm_up_from if self._warming_up and warm_up_from is not None else start
        self.window = Window(self.position, start, 0) if self._warming_up else self._window_from(start)
        self.losses: Counter[tuple[str, str]] = Counter()  # whoever feeds it adds its own to the window's
        core.start_at(self.position)
        self._marks: list[_Mark] = []
        self._mark_order = itertools.count()
        self._checks: list[_Check] = []  # those that have yet to be passed
        self._checked, self._used_check = False, -1
        self._steps: list[Step] = []
        self._snapshot_at, self._taped_bytes = -_NEVER, 0

    def feed(self, events: Array) -> None:
        """In any order, but none older than a watermark already given."""
        if found := self._core.feed(np.ascontiguousarray(events)):
            checks = tables_of(found)["checks"]
            self._checks = sorted(
                [*self._checks, *map(_Check, checks["start"].tolist(), checks["end"].tolist())]
            )
            self._checked = True

    def lose(self, cpu: int, start: int, end: int) -> None:
        """This CPU's events from `start` up to `end` are missing."""
        start = max(start, self.position)
        self._mark(start, (Core.begin_gap, cpu), wakes_sleepers=True)
        # Long enough for one slice in the gap even if the first mark is put off, so that work items see it.
        self._mark(max(start + 2, end), (Core.end_gap, cpu))

    def census_taken(self, start: int, end: int) -> None:
        """Every living thread was reported between these times, so the ones still unknown have gone."""
        self._mark(end, (Core.reap, start))

    def advance(self, watermark: int, *, all_the_way: bool = False) -> None:
        """No event older than the watermark is still to come.

        Unless asked to go `all_the_way`, this leaves a part slice for later, so an idle host costs little.
        """
        if all_the_way or self.is_due(watermark):
            self._run(watermark, all_the_way, last=False)

    def finish(self, end: int) -> None:
        """Closes the last window, at `end`."""
        self._run(max(end, self.position + 1), all_the_way=True, last=True)

    def is_due(self, watermark: int) -> bool:
        """Whether `advance` has a slice to account."""
        marked = self._marks[0].time if self._marks else _NEVER
        return min(self.window.end, marked) <= watermark or self._core.pending() >= self._slice_events()

    def _slice_events(self) -> int:
        return SLICE_EVENTS * max(1, min(self._core.cpus() // _CPUS_FOR_EACH_SLICE, _LARGEST_SLICE))

    def _run(self, watermark: int, all_the_way: bool, last: bool) -> None:
        most = self._slice_events()
        while self.position < watermark:
            if last and self.window.end > watermark:
                self.window = replace(self.window, end=watermark)
            marked = self._marks[0].time if self._marks else _NEVER
            used = max(self.position, self._used_check)
            unused_check = next((check.start for check in self._checks if check.start > used), _NEVER)
            end = min(self.window.end, marked, self._core.full_at(most), unused_check)
            if end > watermark and not all_the_way:
                break
            end = max(min(end, watermark), self.position)
            self._cut(end, marked, most)
            if end == self.window.end:
                self._close_window(last and end == watermark)

    def _mark(self, time: int, step: Step, wakes_sleepers: bool = False) -> None:
        heapq.heappush(self._marks, _Mark(time, next(self._mark_order), wakes_sleepers, step))

    def _cut(self, end: int, look_until: int, look_ahead: int) -> None:
        self._checks = [check for check in self._checks if check.start >= end]
        if self._checks:
            self._used_check = self._checks[0].start
        due = []
        while self._marks and self._marks[0].time <= end:
            due.append(heapq.heappop(self._marks))
        wakes_sleepers = any(mark.wakes_sleepers for mark in due)
        if end > self.position:
            self._account(end, wakes_sleepers, look_until, look_ahead)
        elif wakes_sleepers and end > self.window.start:
            # Sleepers are accounted lazily, so they need a slice in which to catch up.
            for mark in due:
                heapq.heappush(self._marks, mark._replace(time=end + 1))
            return
        for method, argument in (mark.step for mark in due):
            method(self._core, argument)
            self._steps.append((method, argument))

    def _account(self, end: int, wakes_sleepers: bool, look_until: int, look_ahead: int) -> None:
        window, wanted = self.window, Wanted() if self._warming_up else self._wanted
        taped, snapshot = wanted.snapshot_after_bytes > 0, None
        if taped and self._is_snapshot_due():
            snapshot, self._steps = self._core.snapshot(), []
            self._snapshot_at, self._taped_bytes = self.position, 0
        closes = end == window.end
        cut = (
            end,
            window.start,
            self._warming_up,
            closes,
            wakes_sleepers,
            look_until,
            look_ahead,
            self._checked,
        )
        tables = tables_of(self._core.account(cut, wanted.detail, taped, *next(iter(self._checks), ())))
        if taped:
            self._taped_bytes += len(tables["tape"]["bytes"])
        sliced = Slice(self.position, end, window, tables, self._cgroup_path, snapshot, tuple(self._steps))
        self.position, self._steps = end, []
        if not self._warming_up:
            self._listener.on_slice(sliced)

    def _is_snapshot_due(self) -> bool:
        # One is smallest at a window's start, when the threads that exited have gone.
        apart_ns = _SNAPSHOTS_APART_NS * (1 if self.position == self.window.start else 2)
        return self.position - self._snapshot_at >= apart_ns or (
            self._taped_bytes >= self._wanted.snapshot_after_bytes
            and self._taped_bytes >= _BYTES_TO_SNAPSHOT * self._core.state_bytes()
        )

    def _close_window(self, last: bool) -> None:
        window = self.window
        if self._warming_up:
            self._core.end_warm_up()
            self._warming_up = False
        else:
            tables = tables_of(self._core.close_window(window.start))
            self._steps.append((Core.skip_window, window.start))
            counts = {name: int(values[0]) for name, values in tables["counts"].items()}
            losses, self.losses = self.losses, Counter()
            losses.update({loss: counts[name] for name, loss in _LOSSES.items()})
            threads = Threads(tables["threads"], tables["names"], self._cgroup_path)
            edges = window.start, window.end, window.clock_offset
            self._listener.on_window(ClosedWindow(*edges, tables, threads, counts["events"], +losses, last))
        self.window = self._window_from(self.position)

    def _window_from(self, start: int) -> Window:
        offset = self._clock_offset()
        return Window(start, start + self._window_ns - (start + offset) % self._window_ns, offset)
