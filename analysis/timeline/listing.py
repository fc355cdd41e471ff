"""One row for each context switch."""

from collections.abc import Iterator
from datetime import tzinfo
from heapq import merge

import numpy as np

from stallscope.analysis.timeline.result.frame import Frame, at
from stallscope.analysis.timeline.result.model import NONE, HostTimeline, Switch, Timeline
from stallscope.analysis.timeline.result.switches import IDLE, UNKNOWN, handovers, predecessors
from stallscope.common import times
from stallscope.schemas.tables.sched import Cause, State


class Listing:
    def __init__(self, timeline: Timeline, zone: tzinfo) -> None:
        self._zone = zone
        self._hosts = [(host, _switches(host, timeline.filtered)) for host in timeline.hosts]

    def __len__(self) -> int:
        return sum(len(switches) for _, switches in self._hosts)

    def __iter__(self) -> Iterator[Switch]:
        streams = (self._rows(host, switches) for host, switches in self._hosts)
        return (row for _, row in merge(*streams, key=lambda timed: timed[0]))

    def _rows(self, host: HostTimeline, switches: Frame) -> Iterator[tuple[int, Switch]]:
        threads = dict(
            enumerate((pid or None, tid, comm) for pid, tid, comm in host.threads.rows("pid", "tid", "comm"))
        )
        threads |= {IDLE: (0, 0, "<idle>"), UNKNOWN: (None, None, None)}
        wakers = [*host.intervals["waker_name"].words, ""]
        for time, cpu, prev, following, state, sleep_ns, wait_ns, run_ns, waker in switches.rows(
            "time", "cpu", "prev", "next", "prev_state", "sleep_ns", "wait_ns", "run_ns", "waker_name"
        ):
            pid, tid, comm = threads[prev]
            row: Switch = {
                "host": host.name,
                "time": times.iso_time(time, self._zone),
                "cpu": cpu,
                "pid": pid,
                "tid": tid,
                "comm": comm,
                "sleep_ns": None if sleep_ns == NONE else sleep_ns,
                "wait_ns": None if wait_ns == NONE else wait_ns,
                "run_ns": None if run_ns == NONE else run_ns,
                "state": state or None,
                "waker_name": wakers[waker] or None,
                "next_tid": threads[following][1],
                "next_comm": threads[following][2],
            }
            yield time, row


def _switches(host: HostTimeline, filtered: bool) -> Frame:
    found = handovers(host).sorted_by("cpu", "time")
    intervals, previous = host.intervals, predecessors(host.intervals)
    state, began = intervals["state"], intervals["began"]
    length = intervals["end"] - intervals["start"]

    # An idle run is whole if a switch began it, as any other is.
    run = np.arange(len(found)) - 1
    idled = (
        (found["prev"] == IDLE)
        & (at(found["switched"], run, 0) > 0)
        & (at(found["cpu"], run, NONE) == found["cpu"])
    )
    whole = at(began, found["ran"], Cause.NONE) == Cause.SWITCH
    found["run_ns"] = np.where(whole, at(length, found["ran"], NONE), NONE)
    found["run_ns"][idled] = (found["time"] - at(found["time"], run, 0))[idled]

    # Back over the wait, and its migrations, to what began it.
    last = np.where(whole, at(previous, found["ran"], NONE), NONE)
    opening = np.maximum.accumulate(
        np.where((began == Cause.MIGRATE) & (previous != NONE), 0, np.arange(len(began)))
    )
    first = at(opening, last, NONE)
    cause = np.where(at(state, last, NONE) == State.WAIT, at(began, first, NONE), Cause.NONE)
    waited = np.isin(cause, (Cause.WAKEUP, Cause.PREEMPT, Cause.FORK))
    found["wait_ns"] = np.where(
        waited, at(intervals["end"], last, 0) - at(intervals["start"], first, 0), NONE
    )
    found["waker_name"] = np.where(
        waited, at(intervals["waker_name"].codes.astype(np.int64), first, NONE), NONE
    )

    # A trace in microseconds can wake a thread and run it in the same instant, which leaves no wait.
    at_once = (at(state, last, NONE) >= State.BLOCKED) & (at(intervals["ended"], last, NONE) == Cause.WAKEUP)
    found["wait_ns"][at_once] = 0
    asleep = np.where(at_once, last, np.where(cause == Cause.WAKEUP, at(previous, first, NONE), NONE))
    slept = (at(state, asleep, NONE) >= State.BLOCKED) & (at(began, asleep, NONE) == Cause.SWITCH)
    found["sleep_ns"] = np.where(slept, at(length, asleep, NONE), NONE)
    found["sleep_ns"][waited & (cause != Cause.WAKEUP)] = 0

    chosen = found["switched"]
    if filtered:
        chosen = chosen & (at(host.threads["selected"], np.maximum(found["prev"], NONE), 0) > 0)
    return found.take(chosen).sorted_by("time", "cpu")
