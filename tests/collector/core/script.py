"""Written-out events, and the rows that the real pipeline makes of them."""

from collections import Counter, defaultdict

import numpy as np

from stallscope.collector.core.events import (
    EVENT,
    LAYER_SHIFT,
    PAYLOAD,
    SYSCALL_NONE,
    Flag,
    Kind,
    Layer,
    TaskState,
)
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.row_builder import Context, Host
from stallscope.collector.settings import Settings
from stallscope.schemas.batch import decode
from stallscope.schemas.tables.health import ProbeState

MS = 10**6
PARTS = ("run", "irq", "wait", "blocked", "sleep", "unknown")
TIMER = Layer.VECTOR << LAYER_SHIFT
NET_RX = Layer.SOFTIRQ << LAYER_SHIFT | 3
DISK = Layer.DEVICE << LAYER_SHIFT | 36


class ScriptedHost(Host):
    machine = "x86_64"

    def cgroup_path(self, named, cpu_cgroup):
        return f"/group{named}" if named else "/"


class Collected:
    """A sink that keeps each table's rows as dicts, but for those `left_out`."""

    def __init__(self, left_out=()):
        self._left_out = left_out
        self.tables = defaultdict(list)
        self.batches = []

    def put(self, encoded):
        self.batches.append(decode(encoded.payload))
        for rows in self.batches[-1].tables:
            if rows.table.name not in self._left_out:
                self.tables[rows.table.name] += rows.records()

    def take_losses(self):
        return Counter()

    def rows(self, name, table="thread_windows"):
        return [row for row in self.tables[table] if row["comm"] == name]

    def parts(self, name):
        """The thread's time in ms, without the parts that are zero."""
        totals = {part: sum(row[f"{part}_ns"] for row in self.rows(name)) / MS for part in PARTS}
        return {part: ms for part, ms in totals.items() if ms}

    def thieves(self, name):
        stolen = Counter()
        for row in self.rows(name):
            for thief in row["thieves"]:
                stolen[thief["name"] or thief["kind"]] += thief["ns"] / MS
        return dict(stolen)

    def losses(self):
        found = Counter()
        for row in self.tables["health"]:
            found.update({loss["name"]: loss["count"] for loss in row["losses"]})
        return dict(found)


class Script:
    """Times are in ms. Every CPU is idle at 0."""

    def __init__(self, cpus=2):
        self.events, self.gaps, self.censuses = [], [], []
        self.polled = []  # row builders, before any event is fed
        for cpu in range(cpus):
            self.add(0, cpu, Kind.RUNNING)

    def add(self, time, cpu, kind, words=None, text=None, wide=None, **fields):
        event = np.zeros(1, EVENT)
        for name, value in {"time": round(time * MS), "cpu": cpu, "kind": kind, **fields}.items():
            event[name] = value
        if words:
            event.view(PAYLOAD)["words"] = words
        if wide:
            event.view(PAYLOAD)["wide"] = wide
        if text:
            event.view(PAYLOAD)["text"] = text if isinstance(text, bytes) else text.encode()
        self.events.append(event)

    def thread(self, tid, name, time=0, pid=None, cgroup=0, flags=Flag.NEW, birth=0, cpu=0):
        self.add(time, cpu, Kind.IDENTITY, tid=tid, flags=flags, words=(pid or tid, birth, cgroup, 0))
        self.rename(time, tid, name, cpu)

    def rename(self, time, tid, name, cpu=0):
        self.add(time, cpu, Kind.NAME, tid=tid, text=name)

    def switch(self, time, cpu, leaves, follows, state="R", syscall=SYSCALL_NONE, group=0):
        self.add(
            time,
            cpu,
            Kind.SWITCH,
            tid=leaves,
            other=follows,
            flags=TaskState[state],
            arg=syscall,
            group=group,
        )

    def wake(self, time, cpu, tid, by=0, interrupt=0, group=0, new=False):
        self.add(
            time, cpu, Kind.WAKEUP, tid=tid, arg=cpu, other=by, ref=interrupt, group=group, flags=int(new)
        )

    def start(self, time, cpu, tid, name, **identity):
        """A new thread that gets an idle CPU at once."""
        self.thread(tid, name, time, **identity)
        self.wake(time, cpu, tid, new=True)
        self.switch(time, cpu, 0, tid)

    def migrate(self, time, tid, to):
        self.add(time, to, Kind.MIGRATE, tid=tid, arg=to)

    def enter(self, time, cpu, source):
        self.add(time, cpu, Kind.IRQ_ENTER, ref=source)

    def leave(self, time, cpu, source, handled=True):
        self.add(time, cpu, Kind.IRQ_EXIT, ref=source, flags=handled)

    def interrupt(self, start, end, cpu, source, handled=True):
        self.enter(start, cpu, source)
        self.leave(end, cpu, source, handled)

    def throttle(self, time, cpu, group, begins):
        self.add(time, cpu, Kind.THROTTLE, arg=cpu, group=group, flags=begins)

    def check(self, start, end=None):
        """The kernel is asked. What it lists is added with `found` and `found_running`."""
        self.add(start, 0, Kind.CHECK, wide=(round((end or start + 1) * MS), 0))

    def found(self, time, cpu, tid, state, switches=0):
        self.add(time, cpu, Kind.FOUND, tid=tid, flags=TaskState[state], other=switches)

    def found_running(self, time, cpu, tid):
        self.add(time, cpu, Kind.RUNNING, other=tid, flags=Flag.IF_UNKNOWN)

    def array(self):
        events = np.concatenate(self.events)
        return events[np.argsort(events["time"], kind="stable")]

    def open(self, window_ms=1000, start=0, clock_offset=lambda: 0, probes=("sched", "irq"), **limits):
        collected = Collected()
        context = Context(ScriptedHost(), dict.fromkeys(probes, (ProbeState.ACTIVE, "")))
        context.core.limit(**limits)
        settings = Settings("test", window_ns=window_ms * MS)
        shipper, builders = Shipper(settings, 1, collected), row_builders(context)
        return Pipeline(
            settings, context, builders, shipper, start * MS, clock_offset, 0
        ).accountant, collected

    def account(self, end, **options):
        accountant, collected = self.open(**options)
        for builder in self.polled:
            builder.poll()
        accountant.feed(self.array())
        for cpu, start, stop in self.gaps:
            accountant.lose(cpu, start * MS, stop * MS)
        for start, stop in self.censuses:
            accountant.census_taken(start * MS, stop * MS)
        accountant.finish(end * MS)
        return collected
