"""Written-out events and facts, and the stall records that the real pipeline makes of them."""

import numpy as np

from stallscope.collector.core.events import join
from stallscope.collector.live.user_stacks import COPY, Unwound, UserStacks
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.privileged.inspection.records import Kind as Copy
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.collector.stalls.facts import FACT, Kind, Mark
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.records import StallRecords
from stallscope.schemas.tables.health import ProbeState
from stallscope.schemas.user_frames import UserStack
from tests.collector.core.script import MS, Collected, Script, ScriptedHost

FLOCK, FUTEX, NANOSLEEP, READ, EPOLL_WAIT = 73, 202, 35, 0, 232
_TIMES = ("start", "end", "lost", "read_at", "usual")


class Named(Lookups):
    def path(self, name):
        return f"/locks/{name}"


class Seen(UserStacks):
    """Copies of threads asleep on a futex, each a time, a tid and an address. They all unwind to `frame`."""

    def __init__(self, copies, pid, frame=None):
        super().__init__()
        self._all, self._frame = np.zeros(len(copies), COPY), frame
        for serial, (time, tid, awaited) in enumerate(sorted(copies), 1):
            fields = {"serial": serial, "time": time * MS, "tid": tid, "pid": pid, "awaited": awaited}
            for name, value in (fields | {"depth": awaited, "syscall": FUTEX, "kind": Copy.ASLEEP}).items():
                self._all[name][serial - 1] = value

    def copies(self, at_switches=False):
        return self._all

    def unwind(self, serials, *_):
        return [self._frame and Unwound(UserStack(*self._frame)) for _ in serials]


class _Builder(RowBuilder):
    def __init__(self, context, facts, user_stacks):
        self._records, self._facts = StallRecords(context, Named(), 100 * MS, (), user_stacks), facts

    def close_window(self, window):
        ends = self._facts["end"]
        inside, soon = (ends > window.start) & (ends <= window.end), ends <= window.end + 100 * MS
        return self._records.close_window(
            window, self._facts[inside], self._facts[soon & (ends > window.end)]
        )


class Waits(Script):
    """Times are in ms. Each thread has the CPU of its own tid."""

    def __init__(self, *names):
        super().__init__(len(names) + 1)
        self.facts, self.user_stacks = [np.zeros(0, FACT)], None
        for tid, name in enumerate(names, 1):
            self.start(0, tid, tid, name)

    def fact(self, kind, **fields):
        self.facts.append(np.zeros(1, FACT))
        for name, value in {"kind": kind, "count": 1, **fields}.items():
            self.facts[-1][name] = round(value * MS) if name in _TIMES else value

    def sleep(self, tid, start, end, call, group=0, **waker):
        self.switch(start, tid, tid, 0, "S", call, group)
        self.wake(end, tid, tid, **waker)
        self.switch(end + 0.001, tid, 0, tid)

    def flock(self, tid, start, end, holder):
        """With what the probe says at each window's end, and at the wake-up."""
        self.sleep(tid, start, end, FLOCK, by=holder)
        lock = {"tid": tid, "pid": tid, "syscall": FLOCK, "name": 7, "object": 7}
        for seen in range(int(start) // 1000 * 1000 + 1050, int(end), 1000):
            self.fact(Kind.FILE_LOCK, start=seen, end=seen, other=holder, flags=Mark.ONGOING, **lock)
        self.fact(Kind.FILE_LOCK, start=start, end=end + 0.01, **lock)

    def open(self, window_ms=1000, clock_offset=lambda: 0, **limits):
        collected, active = Collected(), ("sched", "irq", "waits", "requests", "disk")
        context = Context(ScriptedHost(), dict.fromkeys(active, (ProbeState.ACTIVE, "")))
        context.core.limit(**limits)
        settings = Settings("test", window_ns=window_ms * MS, keep=True)
        builders = [*row_builders(context), _Builder(context, join(self.facts), self.user_stacks)]
        pipeline = Pipeline(settings, context, builders, Shipper(settings, 1, collected), 0, clock_offset, 0)
        return pipeline.accountant, collected
