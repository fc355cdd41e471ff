"""Context switches, put back together from the intervals on either side of them."""

import numpy as np

from stallscope.analysis.shared.holders import cpu_holders
from stallscope.analysis.timeline.result.frame import Frame, after, at, before
from stallscope.analysis.timeline.result.model import NONE, HostTimeline
from stallscope.analysis.timeline.result.spans import Spans
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.sched import Cause, State

# Who holds a CPU, where that is no thread.
IDLE = -1
UNKNOWN = -2


def handovers(host: HostTimeline) -> Frame:
    """Each change of a CPU's holder, by time and CPU.

    time, cpu
    switched       false if no switch was seen: detail begins or ends here, or events were lost
    prev, next     who left and who followed: a thread, IDLE or UNKNOWN
    holder         who is known to have held it afterwards; UNKNOWN if later events contradicted `next`
    ran, runs      the intervals in which `prev` ran up to here and `next` runs from here, or NONE
    prev_state     the kernel's letter: R, S, D, X and so on; empty if not known
    """
    intervals = host.intervals
    by_cpu = np.argsort(intervals["cpu"], kind="stable")
    cpus = intervals["cpu"][by_cpu]
    letters = _letters(intervals)
    parts = [
        _on_cpu(intervals, letters, by_cpu[slice(*np.searchsorted(cpus, (cpu, cpu + 1)))], cpu, known)
        for cpu, known in host.known.items()
    ]
    parts = parts or [_on_cpu(intervals, letters, by_cpu[:0], 0, Spans(cpus[:0], cpus[:0]))]
    found = Frame(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns})
    return found.sorted_by("time", "cpu")


def _letters(intervals: Frame) -> Array:
    """The kernel's letter for each interval's state."""
    words = intervals["task_state"]
    letters: Array = np.array([*words.words, ""], "U1")[words.codes]
    letters[intervals["state"] == State.WAIT] = "R"
    return letters


def _on_cpu(intervals: Frame, letters: Array, rows: Array, cpu: int, known: Spans) -> Frame:
    thread, start, end, state, began, ended = (
        intervals[name] for name in ("thread", "start", "end", "state", "began", "ended")
    )
    runs = rows[state[rows] == State.RUN]
    runs = runs[np.argsort(start[runs], kind="stable")]
    # The run itself is missing where it began before the trace, or where its other end was lost.
    leaving = rows[(state[rows] > State.RUN) & np.isin(began[rows], (Cause.SWITCH, Cause.PREEMPT))]
    entering = rows[(state[rows] == State.WAIT) & (ended[rows] == Cause.SWITCH)]
    time = np.sort(np.concatenate([start[runs], end[runs], start[leaving], end[entering], *known]))
    time = time[time != before(time, NONE)]

    def row_at(chosen: Array, times: Array) -> Array:
        found = np.full(len(time), NONE)
        found[np.searchsorted(time, times[chosen])] = chosen
        return found

    held = cpu_holders(known, (start[runs], end[runs]))
    holders = np.where(
        held.run != NONE, at(thread[runs], held.run, NONE), np.where(held.known, IDLE, UNKNOWN)
    )

    def holder_at(times: Array) -> Array:
        return at(holders, Spans(held.start, held.end).find(times), UNKNOWN)

    ran, next_run = row_at(runs, end), row_at(runs, start)
    left, entered = row_at(leaving, start), row_at(entering, end)
    previous, holder = holder_at(time - 1), holder_at(time)
    cause = at(ended, ran, Cause.NONE)
    switched = (cause != Cause.NONE) | (at(began, next_run, Cause.NONE) == Cause.SWITCH)
    switched |= (left >= 0) | (entered >= 0)
    prev_state = np.append(letters, "")[left]
    prev_state[cause == Cause.PREEMPT], prev_state[cause == Cause.EXIT] = "R", "X"
    found = Frame(
        time=time,
        cpu=np.full(len(time), cpu),
        switched=switched,
        prev=np.where((ran < 0) & (left >= 0), at(thread, left, NONE), previous),
        next=np.where((next_run < 0) & (entered >= 0), at(thread, entered, NONE), holder),
        holder=holder,
        ran=ran,
        runs=next_run,
        prev_state=prev_state,
    )
    return found.take(switched | (previous != holder))


def predecessors(intervals: Frame) -> Array:
    """The interval of the same thread that ends where each begins, or NONE."""
    touches = (before(intervals["thread"], NONE) == intervals["thread"]) & (
        before(intervals["end"], NONE) == intervals["start"]
    )
    return np.where(touches, np.arange(len(intervals)) - 1, NONE)


def process_exits(host: HostTimeline) -> Array:
    """For each interval, whether it ends with the exit of the last of its process's threads.

    A process lives on past its leader only rarely, and its sleeping threads may not be in the timeline at
    all, so the leader must be among those that exited.
    """
    intervals, threads = host.intervals, host.threads
    last = np.flatnonzero(after(intervals["thread"], NONE) != intervals["thread"])
    lives = threads.only("pid", "tid", "run").take(intervals["thread"][last])
    lives["row"], lives["end"] = last, intervals["end"][last]
    lives["exited"] = intervals["ended"][last] == Cause.EXIT
    lives["start"] = intervals["start"][before(last, NONE) + 1]
    ends = np.zeros(len(intervals), bool)
    members: dict[tuple[int, int], list[tuple[int, int, int, int, bool]]] = {}
    for run, pid, *life in lives.take(lives["pid"] > 0).rows(
        "run", "pid", "start", "end", "tid", "row", "exited"
    ):
        members.setdefault((run, pid), []).append(tuple(life))
    for (_, pid), lifetimes in members.items():
        lifetimes.sort()
        until, final, leader_gone = 0, NONE, False
        for start, end, tid, row, exited in [*lifetimes, (np.iinfo(np.int64).max, 0, 0, NONE, False)]:
            if start >= until:  # nobody is left: the process has ended, and a later thread reuses its pid
                if leader_gone and final != NONE:
                    ends[final] = True
                leader_gone = False
            leader_gone |= exited and tid == pid
            if end >= until:
                until, final = end, row if exited else NONE
    return ends
