"""A made-up host's whole trace, and what recorders that miss parts of it would print."""

import random
from dataclasses import dataclass

from tests.collector.importers.support import NAMES, line, switch, wake


@dataclass(frozen=True)
class Event:
    name: str
    cpu: int
    current: int
    tid: int  # who is woken or moved, or follows in a switch
    text: str


class Host:
    """Some CPUs never get a thread. As in a real kernel, one that has a thread queued does not stay idle."""

    def __init__(self, seed, cpus=3, threads=5, steps=40, longest_us=400_000, balances=True):
        self._chance = chance = random.Random(seed)
        self.events, self._now = [], 0
        self._holders, self._queues = [0] * cpus, [[] for _ in range(cpus)]
        self._asleep = {tid: chance.randrange(cpus + 2) for tid in range(1, threads + 1)}  # where it last ran
        for _ in range(steps):
            self._now += chance.randrange(1, longest_us)
            act = chance.choice([self._wake, self._switch] * 2 + [self._tick] + [self._pull] * balances)
            act(chance.randrange(cpus))
            for cpu in range(cpus):
                if self._queues[cpu] and not self._holders[cpu]:
                    self._switch(cpu)

    def _add(self, name, cpu, tid, text):
        self.events.append(Event(name, cpu, self._holders[cpu], tid, text))
        self._now += 2

    def _line(self, cpu, tid, text):
        self._add(text.partition(":")[0], cpu, tid, line(self._now, self._holders[cpu], text, cpu))

    def _move(self, cpu, tid, origin, target):
        self._line(
            cpu,
            tid,
            f"sched_migrate_task: comm={NAMES[tid]} pid={tid} prio=120 orig_cpu={origin} dest_cpu={target}",
        )

    def _wake(self, cpu):
        if not self._asleep:
            return
        tid, target = self._chance.choice(sorted(self._asleep)), self._chance.randrange(len(self._queues))
        last = self._asleep.pop(tid)
        for event, named in (("sched_waking", last), ("sched_wakeup", target)):
            if event == "sched_wakeup" and last != target:
                self._move(cpu, tid, last, target)
            text = wake(self._now, self._holders[cpu], tid, named, cpu, event=event)
            self._add(event, cpu, tid, text)
        self._queues[target].append(tid)

    def _switch(self, cpu):
        old, queue = self._holders[cpu], self._queues[cpu]
        if not old and not queue:
            return
        state = self._chance.choice("SDRR" if queue else "SD") if old else "R"
        new = queue.pop(0) if queue else 0
        self._add("sched_switch", cpu, new, switch(self._now, old, state, new, cpu))
        self._holders[cpu] = new
        if old and state == "R":
            queue.append(old)
        elif old:
            self._asleep[old] = cpu

    def _pull(self, cpu):
        if others := [other for other, queue in enumerate(self._queues) if queue and other != cpu]:
            origin = self._chance.choice(others)
            self._queues[cpu].append(tid := self._queues[origin].pop())
            self._move(cpu, tid, origin, cpu)

    def _tick(self, cpu):
        for edge in ("local_timer_entry: vector=236", "softirq_entry: vec=1"):
            self._line(cpu, 0, edge)
            self._line(cpu, 0, edge.replace("entry", "exit"))


def printed(events, without=()):
    return [event.text for event in events if event.name not in without]


def on_cpus(events, cpus):
    return [event for event in events if event.cpu in cpus]


def in_tasks(events, tids):
    """As `perf record -p`: what happens while they run."""
    return [event for event in events if event.current in tids]


def about_tasks(events, tids):
    """As ftrace's set_event_pid: also what happens to them."""
    return [event for event in events if event.current in tids or event.tid in tids]
