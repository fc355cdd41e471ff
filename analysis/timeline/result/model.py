"""The timeline that every format is written from.

Times are UTC nanoseconds. A thread is its index in its host's `threads`. A number that was not recorded,
and a thread that is none, is NONE.
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from stallscope.analysis.shared.holders import NONE as NONE
from stallscope.analysis.shared.result import Range, RangeResult
from stallscope.analysis.timeline.result.frame import Frame
from stallscope.analysis.timeline.result.spans import Spans

NO_PRIO = 0x7FFF  # a deadline task's priority is -1


@dataclass
class HostTimeline:
    name: str
    kernel: str
    # Where the host has detail, and for each CPU where that says who held it.
    covered: Spans
    known: dict[int, Spans]
    # run, pid, tid, comm, cgroup, ksoftirqd, process (its leader's comm), selected (by the thread filters).
    threads: Frame
    # Whole intervals, by thread and time. thread_intervals' columns, and: start, end, origin (when the state
    # began, perhaps before the range or a migration), waker (a thread), reason and frames (of its stack),
    # and user_frames.
    intervals: Frame
    # By CPU and time: cpu, start, end, kind, irq, name, handled.
    interrupts: Frame
    # Priority inheritance, by thread and time: thread, start, end (of the loan; `start` if not lent), cpu,
    # old_prio, new_prio, lent, lender (a thread), lender_name.
    lending: Frame
    # Work items, by thread and time: thread (NONE in a softirq), start, end, cpu, wait_ns, workqueue,
    # function.
    work: Frame
    # RDS connections in each window, by time: connection, start, end, messages, bytes, errors.
    rds: Frame


@dataclass
class Timeline:
    start: int
    end: int
    range: Range
    hosts: list[HostTimeline]
    filtered: bool  # whether the user chose among the threads
    warnings: list[str]


class Switch(TypedDict):
    """It describes the run that the switch ends."""

    host: str
    time: str
    cpu: int
    pid: int | None
    tid: int | None
    comm: str | None
    sleep_ns: int | None
    wait_ns: int | None
    run_ns: int | None
    state: str | None
    waker_name: str | None
    next_tid: int | None
    next_comm: str | None


@dataclass(frozen=True)
class Switches(RangeResult):
    switches: list[Switch] | None  # for JSON and CSV
    _: KW_ONLY
    timeline: Timeline
    stream: Iterable[Switch] = ()  # for a table, which may be too long to hold
