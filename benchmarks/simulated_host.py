"""A large host's events, written into rings by a process of its own so that it costs the reader nothing."""

import mmap
import multiprocessing
import time
from contextlib import contextmanager

import numpy as np

from stallscope.collector.core.events import (
    EVENT,
    LAYER_SHIFT,
    PAYLOAD,
    Flag,
    Kind,
    Layer,
    TaskState,
    join,
    take,
)
from stallscope.collector.row_builder import Host

STEP_NS = 50 * 10**6


class SimulatedHost(Host):
    """Each CPU runs its own threads in a shuffled order. Each is woken a few switches before its turn."""

    machine = "x86_64"

    def __init__(self, cpus, threads, switches_per_s, queued):
        self._cpus, self._each, self._queued = cpus, max(2, threads // cpus // 2 * 2), queued
        self._per_step = switches_per_s * STEP_NS // 10**9 // cpus
        self._random = np.random.default_rng(1)
        self._turns = [np.zeros(1, np.uint32) for _ in range(cpus)]

    def online_cpus(self):
        return list(range(self._cpus))

    def births(self):
        tids = np.arange(1, self._cpus * self._each + 1)
        events = np.zeros((2, len(tids)), EVENT)
        events["tid"], events["kind"], events["flags"] = (
            tids,
            [[Kind.IDENTITY], [Kind.NAME]],
            [[Flag.NEW], [0]],
        )
        events[0].view(PAYLOAD)["words"][:, 0] = tids // 50 + 1
        events[1].view(PAYLOAD)["text"] = [b"worker%d" % (tid % 40) for tid in tids]
        return events.reshape(-1)

    def step(self, cpu, start):
        count, half = self._per_step, self._each // 2
        if len(self._turns[cpu]) <= count + self._queued:
            # Two halves take turns, so that no thread is woken again before it has run.
            laps = np.tile(
                np.arange(self._each).reshape(2, half), ((count + self._queued) // self._each + 1, 1)
            )
            shuffled = self._random.permuted(laps, axis=1)
            self._turns[cpu] = np.append(self._turns[cpu], 1 + cpu * self._each + shuffled)
        turns, self._turns[cpu] = self._turns[cpu], self._turns[cpu][count:]
        events = np.zeros(3 * count, EVENT)
        events["cpu"], events["time"] = (
            cpu,
            start + np.sort(self._random.integers(1, STEP_NS - 9, 3 * count)) // 4 * 4,
        )
        wakings, wakeups, switches = events[::3], events[1::3], events[2::3]
        wakeups["kind"], wakeups["arg"] = Kind.WAKEUP, cpu
        wakings["tid"] = wakeups["tid"] = turns[self._queued :][:count]
        wakings["kind"], wakings["other"] = Kind.WAKING, turns[:count]
        switches["kind"], switches["flags"], switches["arg"] = Kind.SWITCH, TaskState.S, 202
        switches["tid"], switches["other"] = turns[:count], turns[1 : count + 1]
        ticks = np.zeros((STEP_NS // (4 * 10**6), 2), EVENT)
        ticks["cpu"], ticks["kind"], ticks["flags"] = cpu, [Kind.IRQ_ENTER, Kind.IRQ_EXIT], 1
        ticks["ref"], ticks["time"] = (
            Layer.VECTOR << LAYER_SHIFT,
            start + np.arange(len(ticks))[:, None] * 4 * 10**6 + [1, 3],
        )
        both = join([events, ticks.reshape(-1)])
        return take(both, np.argsort(both["time"], kind="stable"))


def shared(shape, dtype):
    return np.frombuffer(mmap.mmap(-1, int(np.prod(shape)) * np.dtype(dtype).itemsize), dtype).reshape(shape)


@contextmanager
def writer(host, records, heads):
    """Gives a function that writes the step from a time. It returns how many of the events reach the
    accounting, and the CPU time in which numpy sorts them."""
    ours, theirs = multiprocessing.Pipe()

    def serve():
        while (start := theirs.recv()) is not None:
            parts = [host.step(cpu, start) for cpu in range(len(heads))]
            began, merged = time.process_time(), join(parts)
            merged = take(merged, np.argsort(merged["time"], kind="stable"))
            sort_s = time.process_time() - began
            for cpu, part in enumerate(parts):
                lap, at = np.divmod(heads[cpu] + np.arange(len(part)), records.shape[1])
                part["cpu"] = lap + 1
                records[cpu].view("V32")[at] = part.view("V32")
                heads[cpu] += len(part)
            theirs.send((np.count_nonzero(merged["kind"] != Kind.WAKING), sort_s))

    process = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
    process.start()
    yield lambda start: ours.send(start) or ours.recv()
    ours.send(None)
    process.join()
