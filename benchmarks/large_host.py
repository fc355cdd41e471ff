"""A simulated large host's events through the real accounting, beside a plain sort of the same events."""

import argparse
import resource
import time
from collections import Counter

import numpy as np

from stallscope.collector.core.events import (
    EVENT,
    LAYER_SHIFT,
    PAYLOAD,
    Flag,
    Kind,
    Layer,
    TaskState,
    in_time_order,
)
from stallscope.collector.live.rings import DEFAULT_HOST_BYTES, Rings
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.row_builder import Context, Host
from stallscope.collector.settings import DetailMode, Settings
from stallscope.schemas.batch import decode
from stallscope.schemas.tables.health import ProbeState

STEP_NS = 50 * 10**6
PARTS = ("run", "irq", "wait", "blocked", "sleep", "unknown")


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
        events = np.zeros(2 * count, EVENT)
        events["cpu"], events["time"] = (
            cpu,
            start + np.sort(self._random.integers(1, STEP_NS - 9, 2 * count)) // 4 * 4,
        )
        wakeups, switches = events[::2], events[1::2]
        wakeups["kind"], wakeups["arg"] = Kind.WAKEUP, cpu
        wakeups["tid"], wakeups["other"] = turns[self._queued :][:count], turns[:count]
        switches["kind"], switches["flags"], switches["arg"] = Kind.SWITCH, TaskState.S, 202
        switches["tid"], switches["other"] = turns[:count], turns[1 : count + 1]
        ticks = np.zeros((STEP_NS // (4 * 10**6), 2), EVENT)
        ticks["cpu"], ticks["kind"], ticks["flags"] = cpu, [Kind.IRQ_ENTER, Kind.IRQ_EXIT], 1
        ticks["ref"], ticks["time"] = (
            Layer.VECTOR << LAYER_SHIFT,
            start + np.arange(len(ticks))[:, None] * 4 * 10**6 + [1, 3],
        )
        return in_time_order([events, ticks.reshape(-1)])


class Checker:
    """A sink that adds up the summaries."""

    def __init__(self):
        self.ns, self.losses, self.cpu_s = Counter(), Counter(), 0

    def put(self, batch):
        began = time.process_time()
        for rows in decode(batch.payload).tables:
            if rows.table.name == "thread_windows":
                self.ns.update({part: int(rows[f"{part}_ns"].sum()) for part in PARTS})
                assert rows["thieves.ns"].sum() == rows["wait_ns"].sum() + rows["irq_ns"].sum()
            elif rows.table.name == "health":
                self.ns["events"] += int(rows["events"].sum())
                self.losses.update({loss["name"]: loss["count"] for loss in rows.records()[0]["losses"]})
        self.cpu_s += time.process_time() - began

    def take_losses(self):
        return Counter()


def replay(cpus, threads, rate, seconds, paced):
    """If `paced`, the host's clock runs on by the collector's CPU time, and rings can overflow."""
    host, sink = SimulatedHost(cpus, threads, rate, queued=2), Checker()
    context = Context(host, dict.fromkeys(("sched", "irq"), (ProbeState.ACTIVE, "")))
    settings = Settings("simulated", window_ns=10 * 10**9, detail=DetailMode.TRIGGERED)
    accountant = Pipeline(
        settings, context, row_builders(context), Shipper(settings, 1, sink), 0, lambda: 0
    ).accountant
    size = min(2 << 20, DEFAULT_HOST_BYTES // cpus) // EVENT.itemsize
    records, heads = np.zeros((cpus, 1 << (size.bit_length() - 1)), EVENT), np.zeros(cpus, np.int64)
    rings = Rings(records, heads, 0)
    accountant.feed(host.births())
    end, now, written, busy_s, peer_s, more = int(seconds * 10**9), 0, 0, 0, 0, False
    while written < end or more:
        while written < end and (written <= now or not more):
            parts = [host.step(cpu, written) for cpu in range(cpus)]
            began = time.process_time()
            in_time_order(parts)
            peer_s += time.process_time() - began
            for cpu, part in enumerate(parts):
                lap, at = np.divmod(heads[cpu] + np.arange(len(part)), records.shape[1])
                part["cpu"] = lap + 1
                records[cpu].view("V32")[at] = part.view("V32")
                heads[cpu] += len(part)
            written, more = written + STEP_NS, True
        began = time.process_time() - sink.cpu_s
        drained = rings.drain(written)
        for part in drained.events:
            accountant.feed(part)
        for gap in drained.gaps:
            accountant.lose(gap.cpu, gap.start, gap.end)
            context.losses["sched", "ring_full"] += gap.events
        accountant.advance(min(drained.watermark, end - 1))
        used_s, more = time.process_time() - sink.cpu_s - began, drained.watermark < written
        busy_s, now = busy_s + used_s, max(now, written - STEP_NS) + used_s * 1e9 if paced else 0
    began = time.process_time() - sink.cpu_s
    accountant.finish(end)
    busy_s += time.process_time() - sink.cpu_s - began

    observed = sum(sink.ns[part] for part in PARTS)
    lost = sink.losses["ring_full"] + sink.losses["shed"]
    assert sink.ns["events"] + lost == heads.sum() + len(host.births())
    print(
        f"{cpus} CPUs, {threads:,} threads, {rate:,} switches/s, {'paced' if paced else 'unhurried'}: "
        f"{busy_s / seconds:.2f} cores, {busy_s / sink.ns['events'] * 2e9:.0f} ns a switch, "
        f"{busy_s / peer_s:.0f} times merging the events alone; {lost / heads.sum():.0%} of events shed and "
        f"counted, {sink.ns['unknown'] / observed:.0%} of thread time unknown; "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    seconds = parser.parse_args().seconds
    replay(13, 2_000, 200_000, seconds, paced=False)
    replay(128, 20_000, 2_000_000, seconds, paced=False)
    replay(128, 20_000, 2_000_000, 2 * seconds, paced=True)


if __name__ == "__main__":
    main()
