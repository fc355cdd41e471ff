"""Stored pieces into whole intervals."""

import numpy as np

from stallscope.analysis.timeline.result.frame import Frame, after, at, before
from stallscope.analysis.timeline.result.model import NONE
from stallscope.analysis.timeline.result.spans import Spans
from stallscope.schemas.tables.sched import Cause, State


def whole_intervals(pieces: Frame, covered: Spans, start: int, end: int) -> Frame:
    """From pieces in order of thread and time. The result lies between `start` and `end`."""
    _reach_over_quiet_windows(pieces, covered)
    intervals = _joined(pieces)
    intervals["began"] = np.where(intervals["start"] < start, Cause.NONE, intervals["began"])
    intervals["ended"] = np.where(intervals["end"] > end, Cause.NONE, intervals["ended"])
    return clipped(intervals, start, end)


def clipped(spans: Frame, start: int, end: int) -> Frame:
    spans["start"], spans["end"] = np.maximum(spans["start"], start), np.minimum(spans["end"], end)
    return spans.take(spans["end"] > spans["start"])


def _reach_over_quiet_windows(pieces: Frame, covered: Spans) -> None:
    """A sleeper has no pieces in the windows that it sleeps through."""
    thread, start, end = pieces["thread"], pieces["start"], pieces["end"]
    asleep = pieces["state"] == State.SLEEP
    previous_end = np.where(before(thread, NONE) == thread, before(end, 0), 0)
    resumed = asleep & (pieces["began"] == Cause.NONE)
    pieces["start"] = start = np.where(resumed, np.clip(pieces["origin"], previous_end, start), start)
    # While there is detail, anything that happened to it would have made a piece.
    quiet_until = at(covered.end, covered.find(end - 1), 0)
    next_start = np.where(after(thread, NONE) == thread, after(start, 0), quiet_until)
    goes_on = asleep & (pieces["ended"] == Cause.NONE) & (next_start >= quiet_until)
    pieces["end"] = np.where(goes_on, np.maximum(end, quiet_until), end)


def _joined(pieces: Frame) -> Frame:
    continues = (
        (pieces["began"] == Cause.NONE)
        & (before(pieces["ended"], NONE) == Cause.NONE)
        & (before(pieces["end"], NONE) == pieces["start"])
    )
    for name in ("thread", "state", "cpu"):
        continues &= before(pieces[name], NONE) == pieces[name]
    first, last = np.flatnonzero(~continues), np.flatnonzero(~after(continues, False))
    whole = pieces.take(first)
    whole["end"], whole["ended"] = pieces["end"][last], pieces["ended"][last]
    if len(first):
        whole["throttled_ns"] = np.add.reduceat(pieces["throttled_ns"], first)
        whole["irq_ns"] = np.maximum(np.add.reduceat(pieces["irq_ns"], first), NONE)
    return whole
