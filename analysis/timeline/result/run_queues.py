"""Run-queue length: the threads that run or wait. It follows from the intervals, so it has no probe."""

import numpy as np

from stallscope.analysis.timeline.result.frame import Frame, before
from stallscope.analysis.timeline.result.model import NONE, HostTimeline
from stallscope.analysis.timeline.result.spans import Spans
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import Cause, State


def queue_lengths(host: HostTimeline, start: int, end: int) -> dict[int | None, Frame]:
    """By CPU, and under None for all: each `time` at which the `length` changes. NONE is not known."""
    runnable = host.intervals.only("start", "end", "cpu")
    runnable = runnable.take(np.isin(host.intervals["state"], (State.RUN, State.WAIT))).sorted_by("cpu")
    blind = {cpu: known.gaps(start, end) for cpu, known in host.known.items()}
    anywhere = _union(*blind.values())
    everywhere = _overflows(host.intervals, anywhere)
    lengths: dict[int | None, Frame] = {None: _steps(runnable, anywhere, start, end)}
    for cpu, spans in blind.items():
        queued = runnable.take(slice(*np.searchsorted(runnable["cpu"], (cpu, cpu + 1))))
        lengths[cpu] = _steps(queued, _union(spans, everywhere), start, end)
    return lengths


def _union(*sets: Spans) -> Spans:
    nothing = np.zeros(0, np.int64)
    return Spans.union(*(np.concatenate([nothing, *(spans[side] for spans in sets)]) for side in (0, 1)))


def _overflows(intervals: Frame, blind: Spans) -> Spans:
    """The blind spans that made threads off the CPU unknown: lost wake-ups could have been for any queue."""
    forgotten = (
        (intervals["state"] == State.UNKNOWN)
        & (intervals["began"] == Cause.NONE)
        & (before(intervals["thread"], NONE) == intervals["thread"])
        & (before(intervals["state"], NONE) > State.RUN)
    )
    found = np.isin(blind.start, intervals["start"][forgotten])
    return Spans(blind.start[found], blind.end[found])


def _steps(runnable: Frame, blind: Spans, start: int, end: int) -> Frame:
    arrivals, departures = np.sort(runnable["start"]), np.sort(runnable["end"])
    edges: Array = np.sort(np.concatenate([[start], arrivals, departures, *blind]), kind="stable")
    edges = edges[edges < end]
    length = np.searchsorted(arrivals, edges, "right") - np.searchsorted(departures, edges, "right")
    length[blind.find(edges) >= 0] = NONE
    changes = length != before(length, NONE - 1)
    return Frame(time=edges[changes], length=length[changes])
