"""What the accounting knows about one slice of time. Probes' row builders read this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import State

# A thread is named by its slot in the ThreadTable. These two are not threads.
IDLE = 0
NOBODY = -1


@dataclass(frozen=True)
class Window:
    start: int  # monotonic ns
    end: int
    clock_offset: int  # add it for UTC

    @property
    def time(self) -> int:
        return self.start + self.clock_offset

    @property
    def length(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class Axis:
    """Lays the CPUs' timelines end to end, so that one sorted search serves them all."""

    start: int
    end: int

    def place(self, cpu: Array, time: Array) -> Array:
        placed = cpu.astype("i8")
        placed *= self.end - self.start
        placed += time
        placed -= self.start
        return placed


@dataclass
class Segments:
    """Who held each CPU, by CPU and then time. They cover the axis with no gap."""

    edges: Array  # on the axis; one more than there are segments
    cpu: Array
    holder: Array  # a slot, IDLE, or NOBODY where not known
    entrant: Array  # who was reported to take the CPU, even if that was contradicted later
    event: Array  # the index of the event that began it; negative if it goes on from the last slice
    switched: Array  # whether that event is a switch
    firsts: Array  # by CPU, its first segment; and then the number of segments


@dataclass(frozen=True)
class Stays:
    """The intervals in one state."""

    rows: Array
    slot: Array
    cpu: Array
    start: Array
    end: Array


@dataclass
class Intervals:
    """What each thread did, by thread and then time. Some have no length.

    Every thread that has an event, is runnable or is blocked is here, up to the slice's end. A thread that
    only sleeps is left out, and catches up later with an interval that starts before the slice.
    """

    slots: Array  # the threads here, rising
    slot: Array
    start: Array
    end: Array
    state: Array
    cpu: Array
    began: Array  # a Cause
    ended: Array
    # records[source] is the event that began the state, even in an earlier slice or before a migration.
    records: Array
    source: Array
    origin: Array  # that event's time
    segment_of: Array  # by record: the segment that a run which it began lies in

    def segment(self, rows: Array) -> Array:
        """For runs, their indexes in Segments."""
        segment: Array = self.segment_of.take(self.source.take(rows, mode="clip"))
        return segment

    @cached_property
    def waits(self) -> Stays:
        rows = np.flatnonzero(self.state == State.WAIT.value)
        return Stays(rows, *(column.take(rows) for column in (self.slot, self.cpu, self.start, self.end)))


@dataclass
class Spans:
    """Interrupts, the part of each that lies in the slice."""

    cpu: Array
    source: Array
    entered: Array  # monotonic ns, perhaps before the slice
    left: Array  # or the slice's end
    ended: Array  # false if it goes on
    handled: Array
    own_ns: Array  # in this slice, less nested interrupts
    earlier_ns: Array  # the same in earlier slices and parts
    parts_ns: Array  # of that, what came before `entered`: a softirq that was switched out resumes there
    segment: Array
    steals: Array  # false for a softirq in ksoftirqd, which is that thread's own work


@dataclass
class Pieces:
    """The innermost interrupt that takes time from the CPU's holder: disjoint, in order on the axis."""

    start: Array
    end: Array
    source: Array
    first: Array  # whether its interrupt had not held the CPU before


@dataclass
class Thefts:
    victim: Array  # a slot
    thief: Array  # a code, see thieves.py
    ns: Array
    count: Array


@dataclass
class Slice:
    start: int
    end: int
    window: Window
    events: Array
    kind: Array  # each event's, side by side, which numpy compares many times faster
    subject: Array  # each event's `tid` as a slot
    other: Array  # the same for `other`, where that is a tid; IDLE for a waker that is not known
    segments: Segments
    intervals: Intervals
    spans: Spans
    segment_irq_ns: Array  # for each segment, the time that interrupts took from its holder
    throttled_ns: Array | None  # for each interval; None if there was no throttling
    thefts: list[Thefts]
    has_gap: bool  # some CPU's events are missing from it
    confirmed: Array | None  # by slot, up to when the kernel has confirmed its stay; None if it is not asked
