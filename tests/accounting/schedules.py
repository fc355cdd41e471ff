"""Random schedules that a kernel could have produced."""

import random
from dataclasses import dataclass

from stallscope.collector.events import Kind
from tests.accounting.script import DISK, NET_RX, TIMER, Script


@dataclass
class Thread:
    tid: int
    cpu: int
    group: int
    state: str = "queued"


class Scheduler:
    def __init__(self, seed, cpus, most_threads, wakes_running=True):
        self.random = random.Random(seed)
        self.script = Script(cpus)
        self.time = 0
        self._needlessly_woken = ("running", "queued") if wakes_running else ("queued",)
        self.threads = {}
        self.running = [0] * cpus
        self.interrupts = [[] for _ in range(cpus)]
        self.throttled = set()
        self._most_threads, self._born = most_threads, 0

    def run(self, steps, ties):
        actions = [self.switch] * 6 + [self.wake] * 4 + [self.interrupt] * 4
        actions += [self.fork, self.fork, self.migrate, self.migrate, self.throttle]
        for _ in range(steps):
            self.time += self.random.choice((0, 0, 1, 3) if ties else (1, 1, 2, 9))
            self.random.choice(actions)(self.random.randrange(len(self.running)))
        return self.script

    def pick(self, *states, cpu=None):
        among = [t for t in self.threads.values() if t.state in states and cpu in (None, t.cpu)]
        return self.random.choice(among) if among else None

    def fork(self, cpu):
        # Few tids, so that they are reused; and pairs that share their low 16 bits.
        tids = [tid for n in range(1, self._most_threads // 2 + 1) for tid in (n, n + 65536)]
        if free := [tid for tid in tids if tid not in self.threads]:
            tid, self._born = self.random.choice(free), self._born + 1
            self.threads[tid] = Thread(tid, cpu, self.random.randrange(3))
            self.script.thread(tid, f"t{self._born}", self.time, pid=1000 + self._born % 3)
            self.script.wake(self.time, cpu, tid, group=self.threads[tid].group, new=True)

    def switch(self, cpu):
        leaves, follows = self.threads.get(self.running[cpu]), self.pick("queued", cpu=cpu)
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
            leaves.state = "queued" if state == "R" else "asleep"
            if state == "X":
                del self.threads[leaves.tid]

    def wake(self, cpu):
        thread = self.pick("asleep") if self.random.random() < 0.8 else self.pick(*self._needlessly_woken)
        if not thread:
            return
        if thread.state == "asleep":
            if thread.cpu != cpu:
                self.script.migrate(self.time, thread.tid, cpu)
            thread.state, thread.cpu = "queued", cpu
        self.script.wake(self.time, thread.cpu, thread.tid, by=self.running[cpu], group=thread.group)

    def migrate(self, cpu):
        thread = self.pick("queued", "asleep")
        if thread and thread.cpu != cpu:
            thread.cpu = cpu
            self.script.migrate(self.time, thread.tid, cpu)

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
        queue = cpu, self.random.choice((1, 2))
        self.throttled ^= {queue}
        self.script.throttle(self.time, *queue, begins=queue in self.throttled)
