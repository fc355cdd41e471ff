"""Takes events as they come, and cuts time into slices and windows."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from stallscope.collector.core.checks import Check, Checks
from stallscope.collector.core.cpus import CpuHolders
from stallscope.collector.core.events import EVENT, NO_CPU, Kind, in_time_order, join, take
from stallscope.collector.core.interrupts import Interrupts
from stallscope.collector.core.slices import IDLE, NOBODY, Axis, Slice, Window
from stallscope.collector.core.states import DEAD, RUN, UNKNOWN, UNSEEN, ThreadStates
from stallscope.collector.core.thefts import interrupt_thefts, wait_thefts
from stallscope.collector.core.threads import ThreadTable
from stallscope.collector.core.throttles import Throttles
from stallscope.schemas.rows import Array

# Larger slices spread numpy's cost per call over more events; smaller ones take less memory.
SLICE_EVENTS = 1 << 14
_CPUS_FOR_EACH_SLICE = 8  # a larger host takes larger slices, since each also costs something per thread


class Listener(Protocol):
    def on_slice(self, sliced: Slice) -> None: ...

    def on_window(self, window: Window, last: bool) -> None: ...


class _Beyond(NamedTuple):
    """What has been fed from after a cut."""

    upcoming: Array  # a slice's worth of events, or those up to a gap's edge
    check: Check | None
    until_checked: Array  # the events up to that check's end


class Accountant:
    """Times are monotonic ns. Events from `warm_up_from` to `start` only establish who is doing what."""

    def __init__(
        self,
        listener: Listener,
        threads: ThreadTable,
        states: ThreadStates,
        start: int,
        window_ns: int,
        clock_offset: Callable[[], int],
        warm_up_from: int | None = None,
    ) -> None:
        self._listener = listener
        self._threads, self._states = threads, states
        self._cpus, self._interrupts, self._throttles = CpuHolders(), Interrupts(), Throttles()
        self._checks = Checks(threads)
        self._window_ns, self._clock_offset = window_ns, clock_offset
        self._warming_up = warm_up_from is not None and warm_up_from < start
        self.position = warm_up_from if self._warming_up and warm_up_from is not None else start
        self.window = Window(self.position, start, 0) if self._warming_up else self._window_from(start)
        self._pending: list[Array] = []
        self._marks: list[tuple[int, int, bool, Callable[[], None]]] = []
        self._mark_order = itertools.count()
        self._open_gaps: Counter[int] = Counter()
        self._late = self._shed = 0

    def feed(self, events: Array) -> None:
        """In any order, but none older than a watermark already given."""
        if len(events):
            self._pending.append(events)

    def lose(self, cpu: int, start: int, end: int) -> None:
        """This CPU's events from `start` up to `end` are missing."""
        start = max(start, self.position)
        self._mark(start, lambda: self._begin_gap(cpu), cuts_everyone=True)
        # Long enough for one slice in the gap even if the first mark is put off, so that row builders see it.
        self._mark(max(start + 2, end), lambda: self._end_gap(cpu))

    def census_taken(self, start: int, end: int) -> None:
        """Every living thread was reported between these times, so the ones still unknown have gone."""
        self._mark(end, lambda: self._reap(start))

    def take_losses(self) -> Counter[tuple[str, str]]:
        unreported = self._cpus.unreported + self._states.unreported + self._checks.unreported
        losses = Counter(
            {
                ("sched", "late"): self._late,
                ("sched", "shed"): self._shed,
                ("sched", "unreported"): unreported,
                ("irq", "unreported"): self._interrupts.unreported,
            }
        )
        self._late = self._shed = self._checks.unreported = 0
        self._cpus.unreported = self._states.unreported = self._interrupts.unreported = 0
        return +losses

    def advance(self, watermark: int, *, all_the_way: bool = False) -> None:
        """No event older than the watermark is still to come.

        Unless asked to go `all_the_way`, this leaves a part slice for later, so an idle host costs little.
        """
        self._run(watermark, all_the_way, last=False)

    def finish(self, end: int) -> None:
        """Closes the last window, at `end`."""
        self._run(max(end, self.position + 1), all_the_way=True, last=True)

    def is_due(self, watermark: int) -> bool:
        """Whether `advance` has a slice to account."""
        return (
            self.window.end <= watermark
            or (bool(self._marks) and self._marks[0][0] <= watermark)
            or sum(map(len, self._pending)) >= self._slice_events()
        )

    def _slice_events(self) -> int:
        return SLICE_EVENTS * max(1, len(self._cpus.holder) // _CPUS_FOR_EACH_SLICE)

    def _run(self, watermark: int, all_the_way: bool, last: bool) -> None:
        if not all_the_way and not self.is_due(watermark):
            return
        most = self._slice_events()
        events = self._checks.take_from(in_time_order(self._pending)) if self._pending else np.zeros(0, EVENT)
        self._pending = []  # frees the parts before the slices take memory
        times = np.ascontiguousarray(events["time"])
        done = int(times.searchsorted(self.position))
        self._late += done
        while self.position < watermark:
            if last and self.window.end > watermark:
                self.window = replace(self.window, end=watermark)
            mark_at = self._marks[0][0] if self._marks else None
            end = self.window.end if mark_at is None else min(self.window.end, mark_at)
            if done + most < len(times):
                end = min(end, max(int(times[done + most]), int(times[done]) + 1))
            end = min(end, self._checks.cut_by(self.position) or end)
            if end > watermark and not all_the_way:
                break
            end = max(min(end, watermark), self.position)
            stop = int(times.searchsorted(end))
            ahead = len(times) if mark_at is None else max(stop, int(times.searchsorted(mark_at)))
            check = self._checks.after(end)
            checked = int(times.searchsorted(check.end, "right")) if check else stop
            beyond = _Beyond(events[stop : min(ahead, stop + most)], check, events[stop:checked])
            self._cut(end, events[done:stop], beyond)
            done = stop
            if end == self.window.end:
                self._close_window(last and end == watermark)
        self.feed(join([events[done:]]))

    def _mark(self, time: int, action: Callable[[], None], cuts_everyone: bool = False) -> None:
        heapq.heappush(self._marks, (time, next(self._mark_order), cuts_everyone, action))

    def _cut(self, end: int, events: Array, beyond: _Beyond) -> None:
        due = []
        while self._marks and self._marks[0][0] <= end:
            due.append(heapq.heappop(self._marks))
        everyone = any(mark[2] for mark in due)
        if end > self.position:
            self._account(Axis(self.position, end), events, beyond, everyone)
            self.position = end
        elif everyone and end > self.window.start:
            # Sleepers are accounted lazily, so they need a slice in which to catch up.
            for mark in due:
                heapq.heappush(self._marks, (end + 1, *mark[1:]))
            return
        for mark in due:
            mark[3]()

    def _account(self, axis: Axis, events: Array, beyond: _Beyond, everyone: bool) -> None:
        threads, states, cpus = self._threads, self._states, self._cpus
        checks, upcoming = self._checks, beyond.upcoming
        has_gap = any(self._open_gaps.values())
        if has_gap:
            events = self._without_cpus_in_gap(events)
        kind, time, on_cpu = (np.ascontiguousarray(events[name]) for name in ("kind", "time", "cpu"))
        subject, other = threads.resolve(events, kind)
        states.include(threads.capacity)
        # Where each event leaves its thread. Arithmetic is several times faster than np.where.
        queues = (kind == Kind.WAKEUP.value) | (kind == Kind.MIGRATE.value)
        place = on_cpu + (events["arg"] - on_cpu) * queues
        named_cpus: tuple[Array, ...] = (on_cpu, place * (place != NO_CPU), upcoming["cpu"])
        cpus.include(1 + max(int(column.max(initial=0)) for column in named_cpus))

        segments = cpus.segments(axis, events, kind, time, on_cpu, subject, other)
        cpus.check_ahead(segments, upcoming, threads.tid)
        wanted = states.unfinished(axis.end == self.window.end, everyone)
        believed = checks.screen(events, kind, subject)
        refuted = partial(checks.refuted, axis.end, beyond.check, beyond.until_checked)
        intervals = states.intervals(
            axis,
            self.window.start,
            events,
            time,
            place,
            believed,
            threads.replaced,
            segments,
            wanted,
            has_gap,
            refuted,
        )
        cpus.carry(segments)
        spans, pieces = self._interrupts.spans(axis, events, kind, segments, threads.ksoftirqd)
        throttles = self._throttles.spans(axis, events, kind)
        if self._warming_up:
            return
        irq_ns = np.zeros(len(segments.cpu), np.int64)
        np.add.at(irq_ns, spans.segment, spans.own_ns * spans.steals)
        thefts, throttled_ns = wait_thefts(axis, intervals, segments, irq_ns, pieces, throttles, threads)
        thefts.append(interrupt_thefts(spans, segments))
        self._listener.on_slice(
            Slice(
                axis.start,
                axis.end,
                self.window,
                events,
                kind,
                subject,
                other,
                segments,
                intervals,
                spans,
                irq_ns,
                throttled_ns,
                thefts,
                has_gap,
                checks.confirmed if checks.active else None,
            )
        )

    def _close_window(self, last: bool) -> None:
        states = self._states
        if self._warming_up:
            # Nothing may seem to have begun before the recording did.
            states.record["time"], states.record["kind"] = self.position, Kind.FOUND
            states.first_seen[:] = self.position
            self._interrupts = Interrupts()
            self.take_losses()
            self._warming_up = False
        else:
            self._listener.on_window(self.window, last)
        gone = np.flatnonzero(states.state == DEAD)
        self._threads.release(gone)
        self._checks.release(gone)
        states.state[gone] = UNSEEN
        states.active[:] = False
        self.window = self._window_from(self.position)

    def _window_from(self, start: int) -> Window:
        offset = self._clock_offset()
        return Window(start, start + self._window_ns - (start + offset) % self._window_ns, offset)

    def _begin_gap(self, cpu: int) -> None:
        # That CPU may have woken, pulled or run any thread that is not running elsewhere.
        states = self._states
        elsewhere = (states.state == RUN) & (states.cpu != cpu)
        states.forget(np.flatnonzero((states.state < DEAD) & ~elsewhere), self.position)
        self._cpus.include(cpu + 1)
        self._cpus.holder[cpu] = NOBODY
        self._interrupts.forget(cpu)
        self._throttles.forget(cpu)
        self._open_gaps[cpu] += 1

    def _end_gap(self, cpu: int) -> None:
        self._open_gaps[cpu] -= 1
        self._throttles.forget(cpu)  # another CPU may have reported one whose end was lost

    def _without_cpus_in_gap(self, events: Array) -> Array:
        """What little is known of a CPU inside its gap could only mislead. Threads' identities stay."""
        kind = events["kind"]
        in_gap = np.zeros(NO_CPU + 1, bool)
        in_gap[list(+self._open_gaps)] = True
        dropped = in_gap[events["cpu"]]
        dropped &= (kind < Kind.IDENTITY.value) | (kind > Kind.SWAP_TIDS.value)
        from_census = (kind == Kind.FOUND.value) | (kind == Kind.RUNNING.value)
        self._shed += int(np.count_nonzero(dropped & ~from_census))
        return take(events, np.flatnonzero(~dropped))

    def _reap(self, census_start: int) -> None:
        states = self._states
        unheard = (states.state == UNKNOWN) | (
            (states.state == UNSEEN) & (self._threads.id[: len(states.state)] > 0)
        )
        unheard &= self._threads.identified[: len(states.state)] < census_start
        self._mark_dead(np.flatnonzero(unheard & (states.record["time"] < census_start)))

    def _mark_dead(self, slots: Array) -> None:
        """Ends threads whose exit was lost, where their accounting stands."""
        if len(slots):
            self._states.state[slots] = DEAD
            holder = self._cpus.holder
            holder[(self._states.state[holder] == DEAD) & (holder > IDLE)] = NOBODY
