"""Written-out workqueue events, on top of the scheduler's script."""

import numpy as np

from stallscope.collector.core.events import Flag
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.probes.workqueues.builder import Workqueues
from stallscope.collector.probes.workqueues.events import TraceSource, WorkKind, payload
from stallscope.collector.row_builder import Context
from stallscope.collector.settings import DetailMode, Settings
from stallscope.schemas.tables.health import ProbeState
from stallscope.schemas.tables.workqueues import Origin
from tests.collector.core.script import MS, Collected, Script, ScriptedHost


class KnowingSource(TraceSource):
    """Answers as a live kernel would at the time `clock`."""

    answers = True

    def __init__(self):
        super().__init__()
        self.queued_during = []  # (work, from, until), in ns
        self.clock = 0

    def now(self):
        return self.clock

    def pending_until(self, works, sites):
        now = self.now()
        queued = {work for work, start, end in self.queued_during if start < now <= end}
        return np.array([now * (work in queued) for work in works.tolist()])


class WorkScript(Script):
    def __init__(self, cpus=2, source=None):
        super().__init__(cpus)
        self.source = source or KnowingSource()
        self.stalls = []  # the newest at each window's end

    def worker(self, time, cpu, tid, name=None, new=False):
        """It gets an idle CPU a microsecond later."""
        flags = Flag.KERNEL | Flag.NEW * new
        self.thread(tid, name or f"kworker/{cpu}:{tid}", time, flags=flags, birth=1)
        self.wake(time, cpu, tid, new=new)
        self.switch(time + 0.001, cpu, 0, tid)

    def work_event(self, time, cpu, kind, work, site=0, pool=0, **fields):
        self.add(time, cpu, kind, text=payload(work, site, pool, workers=3, idle=2), **fields)

    def queue(self, time, work, function, queue="events", cpu=0, by=0, held=False, pool=0, origin=None):
        flags = origin or (Origin.TASK if by else Origin.TIMER)
        site = self.source.site(function, queue)
        self.work_event(time, cpu, WorkKind.QUEUE, work, site, pool, tid=by, flags=flags)
        if not held:
            self.activate(time, work, cpu, by)

    def activate(self, time, work, cpu=0, by=0):
        self.work_event(time, cpu, WorkKind.ACTIVATE, work, tid=by)

    def begin(self, time, work, function, worker, cpu=0, flags=0, pool=0):
        site = self.source.site(function)
        self.work_event(time, cpu, WorkKind.START, work, site, pool, tid=worker, flags=flags)

    def end(self, time, work, worker, cpu=0):
        self.work_event(time, cpu, WorkKind.END, work, tid=worker)

    def run(self, start, end, work, function, worker, cpu=0, **more):
        self.begin(start, work, function, worker, cpu, **more)
        self.end(end, work, worker, cpu)

    def stays_queued(self, work, start, end):
        self.source.queued_during.append((work, start * MS, end * MS))

    def open(self, window_ms=1000, clock_offset=0, host="test", detail="always", **limits):
        script, collected = self, Collected()

        class Watched(Workqueues):
            def close_window(self, window):
                script.source.clock = window.end
                script.stalls += self.stalls({})
                return super().close_window(window)

        context = Context(ScriptedHost(), dict.fromkeys(("sched", "workqueues"), (ProbeState.ACTIVE, "")))
        context.core.limit(**limits)
        context.core.watch(0, 0, 50 * MS)
        settings = Settings(host, window_ns=window_ms * MS, detail=DetailMode(detail), keep=True)
        self.builder = Watched(context, self.source)
        both, shipper = [*row_builders(context), self.builder], Shipper(settings, 1, collected)
        accountant = Pipeline(settings, context, both, shipper, 0, lambda: clock_offset, 0).accountant
        accountant.feed(self.source.take_new_sites())
        return accountant, collected

    def account(self, end, polls=(), **options):
        """At each of the times `polls` the kernel is asked, as a live collector does once a second."""
        accountant, collected = self.open(**options)
        accountant.feed(self.array())
        for cpu, start, stop in self.gaps:
            accountant.lose(cpu, start * MS, stop * MS)
        for time in polls:
            accountant.advance(time * MS)
            self.source.clock = time * MS
            self.builder.poll()
        accountant.finish(end * MS)
        return collected


def ms(ns):
    return None if ns is None else ns / MS


def stories(collected, table="work_spans"):
    """Each row's function, outcome, wait and run, in order of queueing."""
    rows = sorted(collected.tables[table], key=lambda row: (row["item"], row["time"]))
    return [(row["function"], row["outcome"], ms(row["wait_ns"]), ms(row["duration_ns"])) for row in rows]


def total(collected, column, table="work_windows"):
    return sum(row[column] for row in collected.tables[table])
