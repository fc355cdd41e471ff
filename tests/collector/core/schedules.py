"""Random schedules that a kernel could have produced, and the ways in which their events go missing."""

import random
from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.events import Kind
from tests.collector.core.script import DISK, MS, NET_RX, TIMER, Script


@dataclass
class Thread:
    tid: int
    cpu: int
    group: int
    birth: int
    state: str = "R"  # a TaskState's name, or "running"
    switches: int = 0


class Scheduler:
    """With `checks`, the kernel is asked now and then, as on a live host."""

    def __init__(self, seed, cpus, most_threads, wakes_running=True, checks=False):
        self.random = random.Random(seed)
        self.script = Script(cpus)
        self.time = 0
        self._needlessly_woken = ("running", "R") if wakes_running else ("R",)
        self.threads = {}
        self.running = [0] * cpus
        self.interrupts = [[] for _ in range(cpus)]
        self.throttled = set()
        self._most_threads, self._born = most_threads, 0
        self._next_check = 0 if checks else float("inf")

    def run(self, steps, ties, ms=300):
        """With `ties`, steps share their time so that they take about `ms` in all. Without, none do."""
        actions = [self.switch] * 6 + [self.wake] * 4 + [self.interrupt] * 4
        actions += [self.fork, self.fork, self.migrate, self.migrate, self.throttle]
        for _ in range(steps):
            if self.time >= self._next_check:
                self.check()
            if not ties or self.random.random() < 0.4 * ms / steps:
                self.time += self.random.choice((1, 1, 2, 6))
            self.random.choice(actions)(self.random.randrange(len(self.running)))
        return self.script

    def pick(self, *states, cpu=None):
        among = [t for t in self.threads.values() if t.state in states and cpu in (None, t.cpu)]
        return self.random.choice(among) if among else None

    def identify(self, thread, cpu, **options):
        identity = {"pid": 1000 + thread.birth % 3, "birth": thread.birth, "cpu": cpu, **options}
        self.script.thread(thread.tid, f"t{thread.birth}", self.time, **identity)

    def fork(self, cpu):
        # Few tids, so that they are reused; and pairs that share their low 16 bits.
        tids = [tid for n in range(1, self._most_threads // 2 + 1) for tid in (n, n + 65536)]
        if free := [tid for tid in tids if tid not in self.threads]:
            tid, self._born = self.random.choice(free), self._born + 1
            thread = self.threads[tid] = Thread(tid, cpu, self.random.randrange(3), self._born)
            self.identify(thread, cpu)
            self.script.wake(self.time, cpu, tid, group=thread.group, new=True)

    def switch(self, cpu):
        leaves, follows = self.threads.get(self.running[cpu]), self.pick("R", cpu=cpu)
        state = self.random.choice("RRRRRRSSSDDITX") if leaves else "R"
        if self.interrupts[cpu] or not (leaves or follows):
            return
        self.running[cpu] = follows.tid if follows else 0
        details = (
            (leaves.tid, self.running[cpu], state, self.random.randrange(3), leaves.group) if leaves else ()
        )
        self.script.switch(self.time, cpu, *(details or (0, follows.tid)))
        if follows:
            follows.state = "running"
        if leaves:
            leaves.state, leaves.switches = state, leaves.switches + 1
            if state == "X":
                del self.threads[leaves.tid]

    def wake(self, cpu):
        thread = self.pick(*"SDIT") if self.random.random() < 0.8 else self.pick(*self._needlessly_woken)
        if not thread:
            return
        if thread.state not in ("R", "running"):
            if thread.cpu != cpu:
                self.script.migrate(self.time, thread.tid, cpu)
            thread.state, thread.cpu = "R", cpu
        details = {"tid": thread.tid, "arg": thread.cpu, "other": self.running[cpu], "group": thread.group}
        self.script.add(self.time, self.anywhere(thread.cpu), Kind.WAKEUP, **details)

    def migrate(self, cpu):
        thread = self.pick(*"RSDIT")
        if thread and thread.cpu != cpu:
            thread.cpu = cpu
            self.script.add(self.time, self.anywhere(cpu), Kind.MIGRATE, tid=thread.tid, arg=cpu)

    def interrupt(self, cpu):
        stack = self.interrupts[cpu]
        deeper = [source for source in (NET_RX, TIMER, DISK) if not stack or source > stack[-1]]
        if deeper and self.random.random() < (0.25 if stack else 0.5):
            stack.append(self.random.choice(deeper))
            self.script.add(self.time, cpu, Kind.RUNNING, other=self.running[cpu])
            self.script.enter(self.time, cpu, stack[-1])
        elif stack:
            self.script.leave(self.time, cpu, stack.pop(), handled=self.random.random() < 0.9)

    def throttle(self, cpu):
        group = self.random.choice((1, 2))
        self.throttled ^= {(cpu, group)}
        begins = (cpu, group) in self.throttled
        reporter = self.anywhere(cpu) if begins else cpu
        self.script.add(self.time, reporter, Kind.THROTTLE, arg=cpu, group=group, flags=begins)

    def anywhere(self, cpu):
        """The CPU that reports an event which concerns this one."""
        return self.random.choice((cpu, self.random.randrange(len(self.running))))

    def check(self):
        self.script.check(self.time, self.time + self.random.randrange(1, 4))
        self._next_check = self.time + self.random.randrange(5, 150)
        whole = self.random.random() < 0.3
        for thread in self.threads.values():
            if whole or thread.state in ("running", "R", "D"):
                self.identify(thread, thread.cpu, flags=0)
                if thread.state == "running":
                    self.script.found_running(self.time, thread.cpu, thread.tid)
                else:
                    self.script.found(self.time, thread.cpu, thread.tid, thread.state, thread.switches)


def is_from_rings(events):
    """Not from a census, which no loss touches."""
    kind, flags = events["kind"], events["flags"]
    identity = (kind == Kind.IDENTITY) & (flags == 0)
    named = identity | ((kind == Kind.NAME) & np.roll(identity, 1))
    return ~(named | np.isin(kind, (Kind.CHECK, Kind.FOUND)) | ((kind == Kind.RUNNING) & (flags != 0)))


def overflow(events, chance, cpus, end):
    """Returns the events that remain, and the gaps. Some gaps overlap, and some are shared by many CPUs."""
    gaps = []
    for _ in range(chance.randrange(1, 4)):
        start = chance.choice((chance.randrange(1, end), 100))
        stop = chance.choice((start + chance.randrange(1, 60), start // 100 * 100 + 100))
        gaps += [
            (cpu, start * MS, stop * MS)
            for cpu in chance.sample(range(cpus), chance.choice((1, -(-cpus // 4))))
        ]
    lost = np.zeros(len(events), bool)
    for cpu, start, stop in gaps:
        # A few events from inside a gap do arrive, when it is widened to match another CPU's.
        lost |= (
            (events["cpu"] == cpu)
            & (events["time"] >= start)
            & (events["time"] < stop - chance.choice((0, 3)) * MS)
        )
    return events[~(lost & is_from_rings(events))], gaps


def drop_at_random(events, chance):
    share = chance.choice((0.01, 0.05, 0.2))
    dropped = np.array([chance.random() < share for _ in events])
    # A softirq with no exit looks like one that is preempted, which has tests of its own.
    dropped &= (events["kind"] != Kind.IRQ_EXIT) | (events["ref"] != NET_RX)
    return events[~(dropped & is_from_rings(events))]


def withhold(events, chance):
    """The kernel reports no switches for some tids. Of some of those it reports nothing but wake-ups."""
    kind, tids = events["kind"], sorted(set(events["tid"].tolist()) - {0})
    silent = chance.sample(tids, -(-len(tids) // 5))
    hidden = silent[::2]
    on_cpu = np.isin(kind, (Kind.SWITCH, Kind.RUNNING)) & np.isin(events["other"], silent)
    dropped = (on_cpu | ((kind == Kind.SWITCH) & np.isin(events["tid"], silent))) & is_from_rings(events)
    dropped |= np.isin(events["tid"], hidden) & ~np.isin(kind, (Kind.WAKEUP, Kind.MIGRATE))
    return events[~(dropped | (on_cpu & np.isin(events["other"], hidden)))]
