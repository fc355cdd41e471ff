"""Who held each CPU while some thread waited for it."""

import enum

import numpy as np

from stallscope.analysis.shared.holders import NONE, cpu_holders
from stallscope.analysis.timeline.result.frame import Frame
from stallscope.analysis.timeline.result.model import HostTimeline
from stallscope.analysis.timeline.result.spans import Spans
from stallscope.schemas.tables.sched import IrqKind, State


class Holder(enum.IntEnum):
    IDLE = 0
    TASK = 1
    IRQ = 2
    SOFTIRQ = 3


def holders_in_waits(host: HostTimeline, cpu: int) -> Frame:
    """By time: start, end, holder. Where the holder is not known there is no row."""
    here = host.intervals.only("start", "end", "state", "thread").take(host.intervals["cpu"] == cpu)
    runs, waits = here.take(here["state"] == State.RUN), here.take(here["state"] == State.WAIT)
    irqs = host.interrupts.only("start", "end", "kind").take(host.interrupts["cpu"] == cpu)
    soft, ksoftirqd = (
        np.flatnonzero(irqs["kind"] == IrqKind.SOFTIRQ),
        np.flatnonzero(host.threads["ksoftirqd"][runs["thread"]]),
    )
    held = cpu_holders(
        host.known[cpu], (runs["start"], runs["end"]), (irqs["start"], irqs["end"]), soft, ksoftirqd
    )
    interrupt = np.where(np.isin(held.interrupt, soft), Holder.SOFTIRQ, Holder.IRQ)
    holder = np.where(held.interrupt != NONE, interrupt, np.where(held.run != NONE, Holder.TASK, Holder.IDLE))
    waited = Spans.union(waits["start"], waits["end"])
    in_wait = np.searchsorted(waited.start, held.end) > np.searchsorted(waited.end, held.start, "right")
    return Frame(start=held.start, end=held.end, holder=holder).take(held.known & in_wait)
