"""Threads, CPUs and interrupts: the window summaries and their detail."""

from __future__ import annotations

import enum

from stallscope.schemas.columns import Column, Lifetime, Nested, Table, Tier
from stallscope.schemas.histogram import histogram


class State(enum.IntEnum):
    UNKNOWN = 0
    RUN = 1
    WAIT = 2
    BLOCKED = 3
    SLEEP = 4


class Cause(enum.IntEnum):
    """What began or ended an interval."""

    NONE = 0  # nothing: the interval was cut here and goes on, or observation began or ended
    SWITCH = 1  # got the CPU, or gave it up to sleep
    PREEMPT = 2  # lost the CPU while still runnable
    WAKEUP = 3
    MIGRATE = 4
    FORK = 5
    EXIT = 6


class ThiefKind(enum.IntEnum):
    UNKNOWN = 0
    TASK = 1
    IRQ = 2
    SOFTIRQ = 3
    WAKEUP = 4
    THROTTLED = 5
    OTHER = 6


class IrqKind(enum.IntEnum):
    IRQ = 0
    SOFTIRQ = 1


class SleepKind(enum.IntEnum):
    PLAIN = 0
    TIMED = 1  # on a futex
    MUTEX = 2
    FOR_WORK = 3  # of a worker of io_uring
    UNSEEN = 4  # it began unobserved
    BLOCKED = 5


class WakerKind(enum.IntEnum):
    NONE = 0
    TASK = 1
    IRQ = 2
    SOFTIRQ = 3


WINDOW_NS = Column("window_ns", "UInt64", "the window's length; a run's first and last are shorter")
THREAD_ID = Column("thread", "UInt64", "the thread's id within its run; never reused", rising=True)
THREAD = (
    THREAD_ID,
    Column("pid", "UInt32", "process id in the host's initial namespace; 0 if not recorded"),
    Column("tid", "UInt32", "thread id in the host's initial namespace"),
    Column("comm", "Text", "the thread's latest name"),
    Column("cgroup", "Text", "the thread's latest cgroup path; empty if not recorded"),
)
CPU = Column("cpu", "UInt16", "CPU number")
IRQ_SOURCE = (
    Column("kind", IrqKind, "irq (device, timer or IPI) or softirq"),
    Column(
        "irq", "UInt32", "the device's or softirq's number; null for timer and IPI vectors", nullable=True
    ),
    Column("name", "Text", "the handlers, vector or softirq"),
)
_IRQ_STATS = (
    *IRQ_SOURCE,
    Column("count", "UInt32", "handled interrupts that ended in the window"),
    Column(
        "total_ns", "UInt64", "time inside the window, less nested interrupts, declined handlers included"
    ),
    Column("sum_ns", "UInt64", "the summed lengths of the counted interrupts"),
    Column("min_ns", "UInt64", "the shortest counted; 0 if none"),
    Column("max_ns", "UInt64", "the longest counted"),
    Column("sum_squares", "Float64", "the summed squares of their lengths, in ns squared"),
)

THREAD_WINDOWS = Table(
    "thread_windows",
    Tier.SUMMARY,
    "One thread in one window. A thread that slept through the window has no row.",
    key=("thread",),
    lifetime=Lifetime.THREAD,
    columns=(
        WINDOW_NS,
        *THREAD,
        Column("kernel_thread", "Bool", "whether it is a kernel thread"),
        Column("run_ns", "UInt64", "on a CPU, less measured interrupts"),
        Column("irq_ns", "UInt64", "on a CPU while an interrupt ran; null if not measured", nullable=True),
        Column("wait_ns", "UInt64", "runnable but off the CPU"),
        Column("blocked_ns", "UInt64", "in uninterruptible sleep"),
        Column("sleep_ns", "UInt64", "in any other sleep"),
        Column("unknown_ns", "UInt64", "events were lost or not reported"),
        Column("switches", "UInt32", "times it left a CPU"),
        Column("preemptions", "UInt32", "those of the switches after which it was still runnable"),
        Column("migrations", "UInt32", "moves to another CPU; null if not measured", nullable=True),
        Column("longest_wait_ns", "UInt64", "the longest wait that reaches into the window, from its start"),
        Column("longest_wait_offset_ns", "Int64", "when that wait began, after `time`; negative if before"),
        Column("longest_block_ns", "UInt64", "the same for uninterruptible sleep"),
        Column("longest_block_offset_ns", "Int64", "when that sleep began, after `time`; negative if before"),
        Column("family", "UInt32", "for a forked worker, the process that ran its program; else 0", since=3),
    ),
    nested=(
        Nested(
            "thieves",
            "who took the thread's time; sums to wait_ns + irq_ns",
            (
                Column("kind", ThiefKind, "task, irq, softirq, wakeup, throttled, other or unknown"),
                Column("thread", "UInt64", "the thief's thread id; 0 unless it is one thread"),
                Column("pid", "UInt32", "its process; a folded row has the victim's pid for its own, else 0"),
                Column("tid", "UInt32", "its tid; 0 unless it is one thread"),
                Column("name", "Text", "its comm or the interrupt's name; for throttled, the cgroup"),
                Column("cgroup", "Text", "a task's cgroup"),
                Column("ns", "UInt64", "time taken"),
                Column("count", "UInt32", "times it held the CPU"),
                Column("related", "Bool", "whether it and the victim were forked from one program", since=3),
            ),
        ),
        Nested("irqs", "the interrupts that hit it while it ran", _IRQ_STATS),
        Nested(
            "sleeps",
            "its sleep by system call; sums to sleep_ns and blocked_ns",
            (
                Column("syscall", "Text", "the system call; empty if in none, ? if not recorded"),
                Column("sleep_ns", "UInt64", "asleep in it"),
                Column("blocked_ns", "UInt64", "blocked in it"),
            ),
        ),
        histogram("on_cpu", "whole stays on a CPU that ended in the window"),
        histogram("off_cpu", "whole absences from the CPU, sleep included, that ended in the window"),
        histogram("waits", "whole waits that ended in the window"),
    ),
)

THREAD_LIVES = Table(
    "thread_lives",
    Tier.SUMMARY,
    "Supplies the sleep of windows in which a thread has no row. Written when the thread first sleeps "
    "through a window, again if its name, cgroup or system call differ the next time, at least hourly "
    "while it sleeps, and when it exits. A thread that is in no row here has a row in each of its windows.",
    key=("thread",),
    lifetime=Lifetime.THREAD,
    columns=(
        *THREAD,
        Column("kernel_thread", "Bool", "whether it is a kernel thread"),
        Column("observed_from", "Time", "when it was forked, or first seen"),
        Column("exited_after_ns", "UInt64", "when it exited, after `time`; null while alive", nullable=True),
        Column("syscall", "Text", "the system call that it sleeps in; empty if in none, ? if not recorded"),
    ),
)

CPU_WINDOWS = Table(
    "cpu_windows",
    Tier.SUMMARY,
    "One CPU in one window. task_ns, idle_ns, irq_ns and unknown_ns sum to window_ns.",
    key=("cpu",),
    lifetime=Lifetime.THREAD,
    columns=(
        WINDOW_NS,
        CPU,
        Column("task_ns", "UInt64", "running threads, less measured interrupts"),
        Column("idle_ns", "UInt64", "idle, less measured interrupts"),
        Column("irq_ns", "UInt64", "in interrupts; null if not measured", nullable=True),
        Column("unknown_ns", "UInt64", "events were lost or not reported"),
        Column("wait_ns", "UInt64", "the summed waits of threads queued here"),
        Column("switches", "UInt32", "context switches"),
        Column(
            "steal_ns",
            "UInt64",
            "taken by the hypervisor, in 10 ms steps; null if not measured",
            nullable=True,
        ),
    ),
    nested=(Nested("irqs", "its interrupts, softirqs in ksoftirqd included", _IRQ_STATS),),
)

THREAD_INTERVALS = Table(
    "thread_intervals",
    Tier.DETAIL,
    "A stretch of one thread's life in one state. Long ones come in pieces.",
    key=("thread",),
    grouped_by=("thread",),
    columns=(
        *THREAD,
        Column("duration_ns", "UInt64", "the length of this piece; never 0"),
        Column("state", State, "run (interrupts included), wait, blocked, sleep or unknown"),
        Column("cpu", "UInt16", "where it ran, was queued or fell asleep; null if not known", nullable=True),
        Column("began", Cause, "what began it; none if it continues an earlier piece"),
        Column("ended", Cause, "what ended it; none if it goes on"),
        Column("earlier_ns", "UInt64", "how long the thread had been in this state before this piece"),
        Column(
            "irq_ns", "UInt64", "the part of a run spent in interrupts; null if not measured", nullable=True
        ),
        Column("throttled_ns", "UInt64", "the part of a wait spent throttled by its cgroup's quota"),
        Column("prio", "Int16", "the kernel's priority: below 100 real-time, 120 nice 0", nullable=True),
        Column("task_state", "Text", "the kernel's letter for a sleep: S, D, I, T, t or P"),
        Column(
            "syscall", "Text", "the system call in which it left the CPU; empty if in none, ? if not recorded"
        ),
        Column("waker_kind", WakerKind, "for a wait begun by a wake-up or fork: task, irq or softirq"),
        Column("waker_thread", "UInt64", "the waking thread's id; 0 for an interrupt"),
        Column("waker_name", "Text", "the waking thread's or interrupt's name"),
        Column("sleep_kind", SleepKind, "for a sleep or a block, what its call showed of it", since=4),
    ),
)

INTERRUPTS = Table(
    "interrupts",
    Tier.DETAIL,
    "One run of one interrupt handler.",
    key=("cpu", "kind", "name"),
    grouped_by=("cpu",),
    columns=(
        CPU,
        *IRQ_SOURCE,
        Column("duration_ns", "UInt64", "from entry to exit"),
        Column("nested_ns", "UInt64", "the part of it spent in nested interrupts"),
        Column(
            "handled", "Bool", "false if it declined a shared line, or is a softirq that was switched out"
        ),
        Column("thread", "UInt64", "the thread that was on the CPU; 0 if idle or unknown"),
    ),
)
