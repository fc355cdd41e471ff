"""What a context switch costs under `collect`, runqlat and `perf sched record`, in interleaved rounds."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import pipe_ns_per_switch, spread

LOOPS, REPEATS = 4_000, 40
SUSTAINED_LOOPS = 500_000  # for the collector's own CPU, which also counts its keeper


def pipe(repeats=REPEATS, **options):
    return measure.undisturbed(pipe_ns_per_switch(LOOPS, **options) for _ in range(repeats))


def one_round(found):
    """Each tracer is set against the untraced runs on either side of it."""
    untraced = [pipe()]
    with measure.collector() as daemon:
        pid = daemon.process.pid
        time.sleep(0.3)
        traced = {"stallscope": pipe()}
        cpu, switches = measure.cpu_ns(pid), measure.context_switches()
        pipe_ns_per_switch(SUSTAINED_LOOPS)
        found["own"].append((measure.cpu_ns(pid) - cpu) / (measure.context_switches() - switches))
        found["resident"].append(measure.resident_mb(pid))
    found["ready"].append(daemon.ready_s)
    found["lost"].append(daemon.health.losses["ring_full"] + daemon.health.losses["late"])
    untraced.append(pipe())
    with measure.runqlat():
        traced["runqlat"] = pipe()
    untraced.append(pipe())
    with tempfile.TemporaryDirectory() as scratch:
        traced["perf sched record"] = pipe(8, wrapper=measure.perf_sched_record(Path(scratch, "perf.data")))
    untraced.append(pipe())
    found["untraced"] += untraced
    for at, (name, ns) in enumerate(traced.items()):
        found[name].append(ns - statistics.mean(untraced[at : at + 2]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    found = defaultdict(list)
    for _ in range(parser.parse_args().rounds):
        one_round(found)
    print(f"An untraced switch with its wake-up: {spread(found['untraced'])} ns")
    for name in ("stallscope", "runqlat", "perf sched record"):
        print(f"Added by {name}: {spread(found[name])} ns")
    print(f"The collector's own CPU: {spread(found['own'])} ns a switch")
    costs = {"Probes": found["stallscope"], "Collector": found["own"]}
    costs["Probes and collector"] = list(map(sum, zip(*costs.values(), strict=True)))
    for peer in ("runqlat", "perf sched record"):
        for name, ns in costs.items():
            ratios = [ours / theirs for ours, theirs in zip(ns, found[peer], strict=True)]
            print(f"{name} / {peer}: {spread(ratios, '.2f')}")
    print(f"Resident: {spread(found['resident'])} MB")
    print(f"Start to ready: {spread(found['ready'], '.2f')} s")
    print(f"Events lost: {sum(found['lost'])}")


if __name__ == "__main__":
    main()
