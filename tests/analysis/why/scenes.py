"""Written-out stalls, each on a host of its own name. Times are in ms, and the victim is thread 1."""

from dataclasses import replace

from stallscope.collector.core.events import Flag, Kind
from stallscope.schemas.batch import Batch
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables import all_tables
from tests.analysis.synthetic import T0
from tests.collector.core.script import DISK, MS, NET_RX, TIMER, Script

READ, NANOSLEEP, SENDTO, FSYNC, FUTEX, EPOLL_WAIT = 0, 35, 44, 74, 202, 232
TIMER_SOFTIRQ = NET_RX - 2
KERNEL = Flag.NEW | Flag.KERNEL
SCENES = {}


def scene(end, **options):
    def register(write):
        SCENES[write.__name__] = (write, end, options)
        return write

    return register


class Scene(Script):
    def __init__(self):
        super().__init__()
        self.extra, self.steal_ms = [], None

    def add(self, time, cpu, kind, **fields):
        super().add(time, cpu, kind, **({"other_prio": 120} if kind is Kind.SWITCH else {}), **fields)

    def resume(self, time, cpu, tid, **waker):
        """Woken on an idle CPU, which it gets a microsecond later."""
        self.wake(time, cpu, tid, **waker)
        self.switch(time + 0.001, cpu, 0, tid)

    def displace(self, start, end, cpu, victim, hog, name="hog", **identity):
        self.thread(hog, name, start, **identity)
        self.wake(start, cpu, hog, new=True)
        self.switch(start, cpu, victim, hog)
        self.switch(end, cpu, hog, victim, "X")

    def row(self, table, time, of=None, **columns):
        """A row of another probe's table. `of` is the tid of its thread."""
        self.extra.append((table, of, {"time": T0 + round(time * MS), **columns}))

    def item(self, start, end, worker, function, waited=0):
        times = {"wait_ns": round(waited * MS), "duration_ns": round((end - start) * MS)}
        named = {"item": len(self.extra), "function": function, "workqueue": "events"}
        self.row("work_spans", start, worker, on_cpu_ns=times["duration_ns"], **times, **named)


def _with_steal(rows, steal_ms):
    if not steal_ms or rows.table.name != "cpu_windows":
        return rows
    return Rows.from_records(
        rows.table, [row | {"steal_ns": steal_ms[row["cpu"]] * MS} for row in rows.records()]
    )


def batches(name, host=None, detail=True):
    write, end, options = SCENES[name]
    script = Scene()
    write(script)
    collected = script.account(end, clock_offset=lambda: T0, **options)
    found = [
        Batch(b.header, [_with_steal(rows, script.steal_ms) for rows in b.tables]) for b in collected.batches
    ]
    identity = ("thread", "pid", "tid", "comm", "cgroup")
    threads = {row["tid"]: {key: row[key] for key in identity} for row in collected.tables["thread_windows"]}
    for table, tid, record in script.extra:
        declared = all_tables()[table]
        index = next(i for i, batch in enumerate(found) if batch.header.tier is declared.tier)
        rows = Rows.from_records(declared, [threads.get(tid, {}) | record])
        others = [each for each in found[index].tables if each.table is not declared]
        same = [each for each in found[index].tables if each.table is declared]
        found[index] = Batch(found[index].header, [*others, Rows.joined([*same, rows])])
    kept = [batch for batch in found if detail or batch.header.tier is Tier.SUMMARY]
    return [
        Batch(replace(batch.header, host=host or name, retention=Retention.KEEP), batch.tables)
        for batch in kept
    ]


@scene(2000)
def hog(s):
    s.start(0, 0, 1, "victim")
    s.interrupt(100, 110, 0, TIMER)
    s.displace(500, 1700, 0, 1, 2, cgroup=7)


@scene(2000)
def many_small_neighbours(s):
    s.start(0, 0, 1, "victim")
    s.interrupt(0.5, 150.5, 0, DISK)
    for n in range(30):
        s.displace(200 + 50 * n, 240 + 50 * n + (n == 3), 0, 1, 10 + n, f"job{n}")


@scene(1000)
def own_threads(s):
    s.start(0, 0, 1, "victim")
    s.displace(100, 300, 0, 1, 2, "neighbour")
    for n in range(3):
        s.displace(400 + 150 * n, 500 + 150 * n, 0, 1, 3 + n, f"pool{n}", pid=1)


@scene(1000)
def quota(s):
    s.start(0, 0, 1, "victim", cgroup=7)
    s.throttle(200, 0, 5, True)
    s.switch(200, 0, 1, 0, group=5)
    s.start(300, 0, 2, "bystander")
    s.switch(800, 0, 2, 0, "X")
    s.throttle(900, 0, 5, False)
    s.switch(900, 0, 0, 1)


@scene(1000)
def ksoftirqd(s):
    s.start(0, 0, 1, "victim")
    s.interrupt(50, 150, 0, NET_RX)
    s.displace(200, 700, 0, 1, 2, "ksoftirqd/0", flags=KERNEL)


@scene(1000)
def busy_worker(s):
    s.start(0, 0, 1, "victim")
    s.displace(200, 700, 0, 1, 2, "kworker/0:1", flags=KERNEL)
    s.item(210, 690, 2, "scrub")


@scene(1000)
def ksoftirqd_of_timers(s):
    s.start(0, 0, 1, "victim")
    s.interrupt(50, 60, 0, TIMER_SOFTIRQ)
    s.displace(200, 600, 0, 1, 2, "ksoftirqd/0", flags=KERNEL)
    s.interrupt(250, 300, 0, TIMER_SOFTIRQ)


@scene(1000)
def false_ksoftirqd(s):
    s.start(0, 0, 1, "victim")
    s.interrupt(50, 60, 0, NET_RX)
    s.displace(200, 800, 0, 1, 2, "ksoftirqd/0", birth=1)
    s.interrupt(250, 300, 0, NET_RX)


@scene(1000)
def false_kworker(s):
    s.start(0, 0, 1, "victim")
    s.displace(200, 800, 0, 1, 2, "kworker/0:1", birth=1)
    s.item(810, 900, 2, "scrub")


@scene(1000)
def forked_workers(s):
    s.start(0, 0, 1, "victim")
    s.displace(200, 900, 0, 1, 2, "victim")


@scene(1000)
def one_cpu_stolen(s):
    s.start(0, 0, 1, "victim")
    s.start(0, 1, 2, "spared")
    s.steal_ms = [700, 0]


@scene(1000)
def scattered_losses(s):
    s.start(0, 0, 1, "victim")
    s.interrupt(100, 250, 0, TIMER)
    s.displace(400, 550, 0, 1, 2)


@scene(5000)
def idle(s):
    """It sleeps through whole windows in two calls, while a hog has its CPU."""
    s.start(0, 0, 1, "victim")
    s.switch(100, 0, 1, 0, "S", EPOLL_WAIT)
    s.start(200, 0, 2, "hog")
    s.switch(2400, 0, 2, 0, "X")
    s.resume(2499.999, 0, 1, interrupt=NET_RX)
    s.switch(2600, 0, 1, 0, "S", NANOSLEEP)


def _lock(s, call=FUTEX, state="S", starved=True):
    s.start(0, 0, 1, "victim")
    s.start(0, 1, 2, "holder")
    s.switch(100, 0, 1, 0, state, call)
    if starved:
        s.displace(200, 2800, 1, 2, 3)
    s.resume(2900, 0, 1, by=2)


@scene(3000)
def starved_holder(s):
    _lock(s)


@scene(3000)
def busy_holder(s):
    _lock(s, starved=False)


@scene(3000)
def signalled_nap(s):
    _lock(s, NANOSLEEP)


@scene(3000)
def kernel_lock(s):
    _lock(s, FSYNC, "D")


@scene(60_000, window_ms=10_000)
def one_long_sleep(s):
    _lock(s)


@scene(60_000)
def bad_seconds(s):
    """Over the whole minute, the timer takes more than the hog."""
    s.start(0, 0, 1, "victim")
    for second in range(60):
        s.interrupt(1000 * second + 1, 1000 * second + 51, 0, TIMER)
    for second in (20, 21, 22):
        s.displace(1000 * second + 100, 1000 * second + 500, 0, 1, second)


def _relay(s, wakers):
    """Each thread sleeps until the next wakes it, and the last is starved."""
    last = wakers + 1
    s.start(0, 1, last, "root")
    s.displace(100, 900, 1, last, 99)
    for tid in range(1, last):
        s.start(tid, 0, tid, f"link{tid}" if tid > 1 else "victim")
        s.switch(tid + 0.5, 0, tid, 0, "S", READ)
        s.resume(950 - tid, 0, tid, by=tid + 1)
        s.switch(951.0005 - tid, 0, tid, 0, "X")


@scene(1000)
def three_threads(s):
    _relay(s, 2)


@scene(1000)
def too_deep(s):
    _relay(s, 7)


@scene(4000)
def many_short_sleeps(s):
    """Of each 4 ms, the victim sleeps for 3, in which its waker is behind a hog for 2."""
    s.start(0, 0, 1, "victim")
    s.start(0, 1, 3, "hog")
    s.thread(2, "holder")
    s.wake(0, 1, 2, new=True)
    s.switch(0.1, 1, 3, 2)
    for at in range(0, 4000, 4):
        s.switch(at + 0.5, 0, 1, 0, "S", FUTEX)
        s.switch(at + 1, 1, 2, 3)
        s.switch(at + 3, 1, 3, 2)
        s.resume(at + 3.5, 0, 1, by=2)


@scene(1000)
def disk(s):
    s.start(0, 0, 1, "victim")
    s.switch(100, 0, 1, 0, "D", READ)
    s.resume(700, 0, 1, interrupt=DISK)
    s.switch(800, 0, 1, 0, "D", FSYNC)
    stack = {
        "state": 0,
        "syscall": "read",
        "stack": 1,
        "reason": "block I/O",
        "frames": "io_schedule;vfs_read",
    }
    s.row("stack_windows", 0, 1, window_ns=1000 * MS, blocked_ns=600 * MS, **stack)
    s.row("stack_intervals", 100, 1, duration_ns=600 * MS, **stack)


def _flush(s):
    s.start(0, 0, 1, "victim")
    s.start(0, 1, 2, "kworker/1:0")
    s.switch(100, 0, 1, 0, "D", FSYNC)
    s.item(800, 850, 2, "wanted", waited=700)
    s.item(850, 851, 2, "wq_barrier_func")
    s.resume(851.5, 0, 1, by=2)  # after the barrier has ended, as on another CPU


@scene(1000)
def behind_an_item(s):
    _flush(s)
    s.item(50, 800, 2, "slow")


@scene(1000)
def held_by_max_active(s):
    _flush(s)
    s.thread(3, "kworker/1:1", 10)
    s.wake(10, 1, 3, new=True)
    s.switch(20, 1, 2, 3, "I")
    s.item(50, 799, 3, "slow")
    s.wake(799, 1, 2, by=3)
    s.switch(800, 1, 3, 2, "I")


@scene(3000)
def dead_link(s):
    s.start(0, 0, 1, "victim")
    s.switch(100, 0, 1, 0, "S", SENDTO)
    s.start(200, 0, 2, "other")
    s.switch(201, 0, 2, 0, "S", SENDTO)
    for at in (0, 1000, 2000):
        link = {"local": "10.0.0.1", "peer": "10.0.0.9", "connected": 0, "blocked_senders": 1}
        s.row("rds_windows", at, window_ns=1000 * MS, senders=[{"pid": 1, "comm": "victim"}], **link)


@scene(1000)
def lost_events(s):
    s.start(0, 0, 1, "victim")
    s.gaps.append((0, 200, 900))


@scene(1000)
def hostile_names(s):
    s.start(0, 0, 1, "\x1b[31m{a}'\n")
    s.displace(100, 900, 0, 1, 2, "{0}\x1b]0;x\a")
