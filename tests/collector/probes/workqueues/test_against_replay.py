"""A small random kernel that keeps its own books, against the rows made from its events."""

import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest

from stallscope.schemas.pools import pool_name
from tests.collector.probes.workqueues.script import MS, WorkScript, ms, total

END, WORKERS, ADDRESSES = 400, 3, 6
WORKER, HOG = 10, 20  # plus the CPU


@dataclass
class Item:
    work: int
    function: str
    pool: int
    queued: int
    active: int | None
    started: int | None = None
    ended: int | None = None
    parts: Counter = field(default_factory=Counter)

    def story(self):
        lengths = (self.started - self.queued, self.active - self.queued, self.ended - self.started)
        return self.function, *lengths, *(self.parts[part] for part in ("on_cpu", "blocked", "preempted"))


class Kernel:
    """Does one thing each ms. Each worker has a CPU, which a hog can take. Timers queue on another."""

    def __init__(self, seed, cancels):
        self.random, self.script, self.cancels = random.Random(seed), WorkScript(WORKERS + 2), cancels
        self.items, self.pending = [], {}
        self.running, self.state = [None] * WORKERS, ["on_cpu"] * WORKERS
        for cpu in range(WORKERS):
            self.script.worker(0, cpu, WORKER + cpu)
            self.script.thread(HOG + cpu, "hog")
        for now in range(1, END):
            self.random.choice([self.queue, self.touch, self.work, self.work, self.schedule])(now)
            for item, state in zip(self.running, self.state, strict=True):
                if item:
                    item.parts[state] += 1
        for item in self.pending.values():
            self.script.stays_queued(item.work, item.queued, END)

    def queue(self, now):
        work, held = self.random.randrange(1, ADDRESSES + 1), self.random.random() < 0.3
        if work not in self.pending:
            item = Item(work, self.random.choice("fg"), self.random.randrange(2), now, None if held else now)
            self.script.queue(now, work, item.function, cpu=WORKERS, held=held, pool=item.pool)
            self.pending[work] = item
            self.items.append(item)

    def touch(self, now):
        item = self.pending.get(self.random.randrange(1, ADDRESSES + 1))
        if item and self.cancels and self.random.random() < 0.4:
            self.dequeue(item, now)
        elif item and item.active is None:
            item.active = now
            self.script.activate(now, item.work, cpu=WORKERS + 1)

    def dequeue(self, item, now):
        del self.pending[item.work]
        self.script.stays_queued(item.work, item.queued, now)

    def work(self, now):
        cpu = self.random.randrange(WORKERS)
        ready = [item for item in self.pending.values() if item.active]
        if self.state[cpu] != "on_cpu":
            self.schedule(now, cpu)
        elif item := self.running[cpu]:
            item.ended, self.running[cpu] = now, None
            self.script.end(now, item.work, WORKER + cpu, cpu)
        elif ready:
            self.running[cpu] = item = self.random.choice(ready)
            item.started = now
            self.dequeue(item, now)
            self.script.begin(now, item.work, item.function, WORKER + cpu, cpu)

    def schedule(self, now, cpu=None):
        cpu = self.random.randrange(WORKERS) if cpu is None else cpu
        script, worker, hog, state = self.script, WORKER + cpu, HOG + cpu, self.state[cpu]
        self.state[cpu] = self.random.choice(["blocked", "preempted"]) if state == "on_cpu" else "on_cpu"
        if state == "blocked":
            script.wake(now, cpu, worker)
            script.switch(now, cpu, 0, worker)
        elif state == "preempted":
            script.switch(now, cpu, hog, worker, "S")
        elif self.state[cpu] == "blocked":
            script.switch(now, cpu, worker, 0, self.random.choice("SDI"))
        else:
            script.wake(now, cpu, hog)
            script.switch(now, cpu, worker, hog)

    def account(self, lost=None):
        """In slices of random lengths. `lost` is a CPU and the times between which its events are missing."""
        accountant, collected = self.script.open(window_ms=100)
        events = self.script.array()
        if lost:
            cpu, start, end = lost[0], lost[1] * MS, lost[2] * MS
            events = events[(events["cpu"] != cpu) | (events["time"] < start) | (events["time"] >= end)]
            accountant.lose(cpu, start, end)
        accountant.feed(events)
        for cut in sorted(self.random.sample(range(1, END), 6)):
            accountant.advance(cut * MS, all_the_way=True)
        accountant.finish(END * MS)
        return collected


def finished(collected):
    lengths = ("wait", "held", "duration", "on_cpu", "blocked", "preempted")
    return {
        ms(row["time"]): (row["function"], *(ms(row[f"{name}_ns"]) for name in lengths))
        for row in collected.tables["work_spans"]
        if row["outcome"] == "finished"
    }


@pytest.mark.parametrize("seed", range(15))
def test_every_item_has_its_true_story(seed):
    kernel = Kernel(seed, cancels=True)
    collected = kernel.account()
    started = [item for item in kernel.items if item.started]
    assert finished(collected) == {item.started: item.story() for item in started if item.ended}
    assert (total(collected, "queued"), total(collected, "started")) == (len(kernel.items), len(started))
    assert ms(total(collected, "wait_ns")) == sum(item.started - item.queued for item in started)
    assert total(collected, "cancelled") <= len(kernel.items) - len(started) - len(kernel.pending)
    assert not collected.losses()


@pytest.mark.parametrize("seed", range(10))
def test_each_windows_backlog_and_busy_workers_are_true(seed):
    kernel = Kernel(seed, cancels=False)
    levels = {pool_name(pool): np.zeros((2, END), int) for pool in range(2)}
    for item in kernel.items:
        levels[pool_name(item.pool)][0, item.queued : item.started] += 1
        levels[pool_name(item.pool)][1, item.started or END : item.ended] += 1
    rows = kernel.account().tables["pool_windows"]
    assert len(rows) == 8
    for row in rows:
        window = slice(row["time"] // MS, row["time"] // MS + 100)
        assert [row["max_backlog"], row["max_busy"]] == levels[row["pool"]][:, window].max(axis=1).tolist()


@pytest.mark.parametrize("seed", range(15))
def test_an_overflow_invents_no_wait_and_no_run(seed):
    kernel = Kernel(seed, cancels=True)
    truth = {item.started: item for item in kernel.items}
    stories = finished(kernel.account(lost=(seed % (WORKERS + 2), 120, 120 + 10 * seed + 5)))
    assert len(stories) > 5
    for started, (function, wait, _, run, *_) in stories.items():
        item = truth[started]
        assert (function, run) == (item.function, item.ended - started)
        assert wait in (None, started - item.queued)
