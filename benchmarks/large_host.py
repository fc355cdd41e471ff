"""Simulated large hosts through the real rings, accounting, recorder and encoding, on one core.

The host's clock runs on by the collector's CPU time, so rings overflow if it is too slow. The peer is a plain
sort of the same events.
"""

import argparse
import importlib
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.simulated_host import STEP_NS, SimulatedHost, shared, writer
from stallscope.collector.allocator import keep_heap_small
from stallscope.collector.core.events import EVENT
from stallscope.collector.live.rings import DEFAULT_HOST_BYTES, Rings
from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.probes.stacks.summary import StackSummary
from stallscope.collector.probes.workqueues.builder import Workqueues
from stallscope.collector.probes.workqueues.events import TraceSource
from stallscope.collector.recorder.recorder import Recorder
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import DetailMode, Settings
from stallscope.collector.stalls.facts import FACT
from stallscope.collector.stalls.lookups import Lookups
from stallscope.collector.stalls.records import StallRecords
from stallscope.schemas.batch import decode
from stallscope.schemas.tables.health import ProbeState

PARTS = ("run", "irq", "wait", "blocked", "sleep", "unknown")
# CPUs, threads and switches a second. The first two are for the recorder's reach.
HOSTS = (
    (2, 200, 30_000),
    (2, 200, 250_000),
    (13, 2_000, 200_000),
    (128, 20_000, 2_000_000),
    (256, 20_000, 2_000_000),
)


class Spooled:
    """A sink whose batches are added up afterwards."""

    def __init__(self, file):
        self._file, self._count = file, 0

    def put(self, batch):
        pickle.dump(batch.payload, self._file)
        self._count += 1

    def take_losses(self):
        return Counter()

    def totals(self):
        sums, losses = Counter(), Counter()
        self._file.seek(0)
        for rows in (rows for _ in range(self._count) for rows in decode(pickle.load(self._file)).tables):
            if rows.table.name == "thread_windows":
                sums.update({part: int(rows[f"{part}_ns"].sum()) for part in PARTS})
                assert rows["thieves.ns"].sum() == rows["wait_ns"].sum() + rows["irq_ns"].sum()
            elif rows.table.name == "health":
                sums["events"] += int(rows["events"].sum())
                losses.update({loss["name"]: loss["count"] for loss in rows.records()[0]["losses"]})
        return sums, losses


class WithoutFacts(RowBuilder):
    """Keeps the history and makes stall records, though no simulated sleep has a resource."""

    def __init__(self, context):
        self._records = StallRecords(context, Lookups(), Settings.stall_ns)

    def close_window(self, window):
        return self._records.close_window(window, np.zeros(0, FACT), np.zeros(0, FACT))


def collector_for(host, sink):
    """As `collect` has it by default, with the broker's client loaded."""
    importlib.import_module("stallscope.collector.delivery.publisher")
    keep_heap_small()
    context = Context(host, dict.fromkeys(("sched", "irq", "stacks", "workqueues"), (ProbeState.ACTIVE, "")))
    settings = Settings("simulated", window_ns=10 * 10**9, detail=DetailMode.TRIGGERED)
    builders = [*row_builders(context), StackSummary(context, None), Workqueues(context, TraceSource())]
    builders.append(WithoutFacts(context))
    shipper = Shipper(settings, 1, sink)
    recorder = Recorder(settings, RecorderSettings(), shipper, context, builders, bool)
    return Pipeline(settings, context, builders, shipper, 0, lambda: 0, None, recorder).accountant, recorder


def replay(cpus, threads, rate, seconds, spool):
    host, sink = SimulatedHost(cpus, threads, rate, queued=2), Spooled(spool)
    size = min(2 << 20, DEFAULT_HOST_BYTES // cpus) // EVENT.itemsize
    records, heads = shared((cpus, 1 << (size.bit_length() - 1)), EVENT), shared(cpus, np.int64)
    with writer(host, records, heads) as write_step:
        rings, (accountant, recorder) = Rings(records, heads, 0), collector_for(host, sink)
        accountant.feed(host.births())
        end, now, written, busy_s, more = int(seconds * 10**9), 0, 0, 0, False
        made, reach_ns = np.array([len(host.births()), 0.0]), []
        while written < end or more:
            while written < end and (written <= now or not more):
                made += write_step(written)
                written, more = written + STEP_NS, True
            began, drained = time.process_time(), rings.drain(written)
            accountant.feed(drained.events)
            for gap in drained.gaps:
                accountant.lose(gap.cpu, gap.start, gap.end)
                accountant.losses["sched", "ring_full"] += gap.events
            accountant.advance(min(drained.watermark, end - 1))
            if written == end and not drained.more:
                accountant.finish(end)
            used_s, more = time.process_time() - began, drained.more
            busy_s, now = busy_s + used_s, max(now, written - STEP_NS) + used_s * 1e9
            reach_ns += [recorder.tape.span_ns] * (written > 0.8 * end)
    peak_mb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    (sums, losses), (events, sort_s) = sink.totals(), made
    assert sums["events"] == events or losses["ring_full"]
    unknown = sums["unknown"] / sum(sums[part] for part in PARTS)
    print(
        f"{cpus} CPUs, {threads:,} threads, {rate:,} switches/s: {busy_s / seconds:.2f} cores, "
        f"{busy_s / seconds / rate * 1e9:.0f} ns a switch, {busy_s / sort_s:.1f} times the plain sort; "
        f"lost {dict(losses) or 'nothing'}, {unknown:.0%} of thread time unknown; "
        f"peak {peak_mb - records.nbytes / 2**20:.0f} MB besides the rings; "
        f"the recorder reaches {min(reach_ns) / 1e9:.1f} s or more, uncompressed"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--only", type=int, nargs=3, metavar=("CPUS", "THREADS", "RATE"))
    arguments = parser.parse_args()
    if arguments.only:
        with tempfile.TemporaryFile() as spool:
            replay(*arguments.only, arguments.seconds, spool)
        return
    for host in HOSTS:  # each in a new process, for its peak memory
        options = ["--seconds", arguments.seconds, "--only", *host]
        subprocess.run([sys.executable, "-m", __spec__.name, *map(str, options)], check=True)


if __name__ == "__main__":
    main()
