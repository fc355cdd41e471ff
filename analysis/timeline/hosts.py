"""One host's stored rows into its timeline."""

from collections.abc import Mapping

import numpy as np

from stallscope.analysis.timeline.pieces import clipped, whole_intervals
from stallscope.analysis.timeline.result.frame import Frame, after, at
from stallscope.analysis.timeline.result.model import NONE, HostTimeline
from stallscope.analysis.timeline.result.spans import Spans
from stallscope.schemas.rows import Array, Text
from stallscope.schemas.tables.sched import State
from stallscope.schemas.waits import ON_CPU

_THREAD_BITS = 44  # a thread's id counts up from 1


class _ThreadIndex:
    """Numbers the threads that have pieces, over all of a host's runs."""

    def __init__(self, pieces: Frame) -> None:
        self._runs = np.unique(pieces["run"])
        self._keys = np.unique(self._key(pieces["run"], pieces["thread"]))

    def _key(self, run: Array, thread: Array) -> Array:
        key: Array = np.searchsorted(self._runs, run) << _THREAD_BITS | thread
        return key

    def find(self, frame: Frame, column: str) -> Array:
        keys = self._key(frame["run"], frame[column])
        found = np.searchsorted(self._keys, keys)
        known = (at(self._keys, found, NONE) == keys) & np.isin(frame["run"], self._runs)
        return np.where(known, found, NONE)


def host_timeline(name: str, kernel: str, rows: Mapping[str, Frame], start: int, end: int) -> HostTimeline:
    """`rows` holds the results of `reading` by name, each with `start` and `end` on the timeline's clock."""
    spans = clipped(rows["cpu_spans"], start, end)
    covered = Spans.union(spans["start"], spans["end"])
    spans = spans.take(spans["known"] > 0)
    by_cpu = {cpu: spans.take(spans["cpu"] == cpu) for cpu in np.unique(spans["cpu"]).tolist()}

    pieces, lending, work = rows["pieces"], rows["lending"], rows["work"]
    index = _ThreadIndex(pieces)
    pieces["waker"], lending["lender"] = (
        index.find(pieces, "waker_thread"),
        index.find(lending, "lender_thread"),
    )
    for frame in (pieces, lending, work):
        frame["thread"] = index.find(frame, "thread")
    pieces["origin"] = pieces["start"] - pieces["earlier_ns"]
    pieces = pieces.sorted_by("thread", "start")
    threads = _threads(pieces)
    for spent in ("host", "run", "offset", "pid", "tid", "comm", "cgroup", "selected", "waker_thread"):
        del pieces.columns[spent]
    del pieces.columns["earlier_ns"], pieces.columns["duration_ns"], pieces.columns["ksoftirqd"]
    intervals = whole_intervals(pieces, covered, start, end)
    _add_stall_stacks(intervals, threads, clipped(rows["stall_stacks"], start, end))
    return HostTimeline(
        name=name,
        kernel=kernel,
        covered=covered,
        known={cpu: Spans.union(known["start"], known["end"]) for cpu, known in by_cpu.items()},
        threads=threads,
        intervals=intervals,
        interrupts=clipped(rows["interrupts"], start, end).sorted_by("cpu", "start"),
        lending=_loans(lending, covered, start),
        work=clipped(work, start, end).sorted_by("thread", "start"),
        rds=rows["rds"].take((rows["rds"]["end"] > start) & (rows["rds"]["start"] < end)).sorted_by("start"),
    )


def _threads(pieces: Frame) -> Frame:
    """Each by its latest name. One that passed the filters under any name is selected."""
    threads = pieces.only("run", "pid", "tid", "comm", "cgroup", "ksoftirqd")
    threads = threads.take(after(pieces["thread"], NONE) != pieces["thread"])
    threads["selected"] = np.bincount(pieces["thread"], pieces["selected"], len(threads)) > 0
    identities = list(threads.rows("run", "pid", "tid", "comm"))
    leaders = {(run, pid): comm for run, pid, tid, comm in identities if pid == tid}
    threads["process"] = Text.of(leaders.get((run, pid), comm) for run, pid, _, comm in identities)
    return threads


def _add_stall_stacks(intervals: Frame, threads: Frame, stacks: Frame) -> None:
    """A step's stack goes to the sleep that was most of its stall; or as a sample, to its time on a CPU."""
    known: Text = intervals["user_frames"]
    codes, words = known.codes.copy(), {word: code for code, word in enumerate(known.words)}
    is_bare = intervals.equals("user_frames", "")
    for run, tid, start, end, doing, call, frames in stacks.rows(
        "run", "step_tid", "start", "end", "doing", "call", "user_frames"
    ):
        for thread in np.flatnonzero((threads["run"] == run) & (threads["tid"] == tid)).tolist():
            first, last = np.searchsorted(intervals["thread"], [thread, thread + 1])
            own = intervals.take(slice(first, last))
            shared = np.minimum(own["end"], end) - np.maximum(own["start"], start)
            if doing in ON_CPU:
                fits = np.isin(own["state"], (State.RUN, State.WAIT)) & (
                    2 * shared > own["end"] - own["start"]
                )
            else:
                fits = np.isin(own["state"], (State.SLEEP, State.BLOCKED)) & (2 * shared > end - start)
                fits &= own.equals("syscall", call) | (not call)
            codes[first:last][fits & is_bare[first:last]] = words.setdefault(frames, len(words))
    intervals["user_frames"] = Text(codes, list(words))


def _loans(changes: Frame, covered: Spans, start: int) -> Frame:
    """A loan lasts until its thread's next change, or for as long as there is detail to show one."""
    changes = changes.take(changes["thread"] != NONE).sorted_by("thread", "start")
    thread, time = changes["thread"], changes["start"]
    seen_until = at(covered.end, covered.find(np.maximum(time, start)), 0)
    until = np.minimum(seen_until, np.where(after(thread, NONE) == thread, after(time, 0), seen_until))
    changes["end"] = np.where(changes["lent"] > 0, np.maximum(until, time), time)
    changes["start"] = np.maximum(time, start)
    return changes.take((time >= start) | (changes["end"] > start))


def keep_longest_waiters(host: HostTimeline, count: int) -> None:
    """Leaves only so many threads selected: those that waited or were blocked longest."""
    intervals, selected = host.intervals, host.threads["selected"]
    stalled = np.isin(intervals["state"], (State.WAIT, State.BLOCKED))
    ns = np.bincount(intervals["thread"], (intervals["end"] - intervals["start"]) * stalled, len(selected))
    ranked = np.argsort(-ns, kind="stable")
    selected[ranked[selected[ranked]][count:]] = False
