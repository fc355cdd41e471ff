"""Written-out events, taken through the real accounting into a real store. Times are ms after T0."""

import itertools
from dataclasses import replace

from stallscope.collector.core.events import Flag, Kind, TaskState
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes.priorities import probe as priorities
from stallscope.collector.probes.sched import probe as sched
from stallscope.collector.row_builder import Context
from stallscope.collector.settings import DetailMode, Settings
from stallscope.schemas.batch import Batch
from stallscope.schemas.columns import Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.health import ProbeState
from stallscope.schemas.tables.rds import RDS_WINDOWS
from stallscope.schemas.tables.stacks import STACK_INTERVALS
from stallscope.schemas.tables.stalls import STALL_WINDOWS
from stallscope.schemas.tables.workqueues import WORK_SPANS
from tests.analysis.synthetic import T0
from tests.collector.core.script import DISK, MS, TIMER, Collected, Script, ScriptedHost

PROBES = ("sched", "irq", "priorities", "stacks", "workqueues")
WINDOW = 20 * MS
FSYNC, FUTEX = 74, 202
HOSTILE = [
    b"two words",
    b'say "hi", a:b',
    b"line\nbreak",
    b"</script><b>x",
    b"<script>alert()",
    b"<!--{{script}}",
    b"=1+1",
    b"[red]",
    b"\x1b[31mred",
    b"a/b\\c tid 7",
    "ünï".encode(),
    "cut é".encode()[:-1],
]
_runs = itertools.count(2**63)  # beyond a signed integer, as half of all real ones are


class Scene(Script):
    def switch(self, time, cpu, leaves, follows, *arguments, prio=120, next_prio=120, **options):
        super().switch(time, cpu, leaves, follows, *arguments, **options)
        self.events[-1]["prio"], self.events[-1]["other_prio"] = prio, next_prio

    def wake(self, *arguments, prio=120, **options):
        super().wake(*arguments, **options)
        self.events[-1]["prio"] = prio

    def found(self, tid, name, state="S", cpu=0, pid=None):
        """A thread that was there before the recording."""
        self.thread(tid, name, pid=pid, flags=0)
        if state == "running":
            self.add(0, cpu, Kind.RUNNING, other=tid, other_prio=120)
        else:
            self.add(0, cpu, Kind.FOUND, tid=tid, flags=TaskState[state], arg=FUTEX, prio=120)

    def lend(self, time, tid, old, new, lender=0):
        flags = priorities.LENT * (new < old)
        self.add(time, 0, priorities.PRIORITY, tid=tid, other=lender, prio=old, other_prio=new, flags=flags)

    def batches(self, host, end, detail=DetailMode.ALWAYS, clock_offset=lambda: T0):
        collected = Collected()
        context = Context(ScriptedHost(), dict.fromkeys(PROBES, (ProbeState.ACTIVE, "")))
        settings = Settings(host, detail=detail, keep=True)
        object.__setattr__(settings, "window_ns", WINDOW)  # shorter than --window allows
        builders = [*sched.row_builders(context), priorities.PriorityChanges()]
        accountant = Pipeline(
            settings, context, builders, Shipper(settings, next(_runs), collected), 0, clock_offset
        ).accountant
        accountant.feed(self.array())
        for cpu, start, stop in self.gaps:
            accountant.lose(cpu, start * MS, stop * MS)
        accountant.finish(end * MS)
        return collected.batches


def shop():
    """100 ms on two CPUs, in windows of 20 ms. `api` and `wal` are one process."""
    scene = Scene()
    scene.found(10, "api")
    scene.found(11, "wal", pid=10, cpu=1)
    scene.found(20, "hog", "running")
    scene.interrupt(4, 6, 1, DISK)
    scene.wake(5, 1, 11, interrupt=DISK)
    scene.switch(7, 1, 0, 11)
    scene.wake(10, 0, 10, by=11)  # api waits behind hog and a tick, and is then pulled to the idle CPU
    scene.switch(12, 1, 11, 0, "D", FSYNC)
    scene.interrupt(15, 16, 0, TIMER)
    scene.migrate(30, 10, 1)
    scene.switch(32, 1, 0, 10)
    scene.lend(35, 20, 120, 110, lender=10)
    scene.switch(36, 1, 10, 0, "S", FUTEX)
    scene.lend(45, 20, 110, 120)
    scene.thread(30, "child", 50)
    scene.wake(50, 0, 30, by=20, new=True)
    scene.switch(52, 0, 20, 30)
    scene.switch(55, 0, 30, 20, "X", next_prio=125)
    scene.wake(90, 1, 11, by=20)
    scene.switch(91, 1, 0, 11)
    return scene


def shop_batches(host, **options):
    """With a stack, a work item and an RDS connection, which have analyses and tests of their own."""
    batches = shop().batches(host, 100, **options)
    wal = {"thread": 2, "pid": 10, "tid": 11, "comm": "wal"}
    stack = {"time": T0 + 12 * MS, "duration_ns": 8 * MS, "reason": "journal", "frames": "jbd2_wait;do_fsync"}
    item = {
        "time": T0 + 92 * MS,
        "duration_ns": 6 * MS,
        "wait_ns": MS,
        "workqueue": "events",
        "function": "flush",
    }
    sends = {"time": T0, "window_ns": 20 * MS, "local": "10.0.0.1", "peer": "10.0.0.2", "transport": "ib"}
    steps = [
        {"tid": 10, "doing": "locking", "syscall": "futex", "user_frames": "lock;checkout"},
        {"tid": 20, "doing": "computing", "user_frames": "crunch"},
    ]
    stall = {"time": T0, "window_ns": 20 * MS, "began_offset_ns": 36 * MS, "span_ns": 64 * MS, "steps": steps}
    extras = {
        Tier.DETAIL: [
            Rows.from_records(STACK_INTERVALS, [wal | stack | {"user_frames": "fsync;flush_log"}]),
            Rows.from_records(WORK_SPANS, [wal | item]),
        ],
        Tier.SUMMARY: [
            Rows.from_records(RDS_WINDOWS, [sends | {"send_msg": 10}]),
            Rows.from_records(STALL_WINDOWS, [stall]),
        ],
    }
    return [Batch(batch.header, [*batch.tables, *extras.pop(batch.header.tier, ())]) for batch in batches]


def captured_twice(host):
    """The shop with no detail from 40 to 80 ms."""
    batches = shop().batches(host, 100)
    details = [batch for batch in batches if batch.header.tier is Tier.DETAIL]
    kept = [Batch(replace(b.header, sequence=n), b.tables) for n, b in enumerate(details[:2] + details[4:])]
    return [batch for batch in batches if batch.header.tier is Tier.SUMMARY] + kept


def lossy():
    """CPU 0 never reports that `ghost` left it, and CPU 1's ring overflows from 60 to 70 ms."""
    scene = Scene()
    for tid, name in ((1, "ghost"), (2, "next"), (3, "queued")):
        scene.found(tid, name)
    scene.wake(1, 0, 1)
    scene.switch(2, 0, 0, 1)
    scene.switch(10, 0, 0, 2)
    scene.wake(50, 0, 3)
    scene.gaps.append((1, 60, 70))
    scene.add(70, 1, Kind.RUNNING)
    return scene


def hostile():
    scene = Scene(cpus=1)
    for index, name in enumerate(HOSTILE):
        time, tid = 1 + 3 * index, 100 + index
        scene.thread(tid, name, time, flags=Flag.NEW)
        scene.wake(time, 0, tid, by=tid - 1 if index else 0, new=True)
        scene.switch(time + 2, 0, tid - 1 if index else 0, tid, "S" if index else "R")
    return scene


def stepping():
    """Its wall clock goes back by 15 ms after the first window."""
    offsets = itertools.chain([T0], itertools.repeat(T0 - 15 * MS))
    return shop().batches("stepped", 100, clock_offset=lambda: next(offsets))


def everything():
    return [
        *shop_batches("shop"),
        *captured_twice("captured"),
        *lossy().batches("lossy", 100),
        *hostile().batches("hostile</title><i>", 40),
        *stepping(),
        *shop().batches("summaries", 100, DetailMode.OFF),
    ]
