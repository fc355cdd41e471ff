"""What a context switch costs under `collect`, runqlat and `perf sched record`, in interleaved rounds.

A virtual machine's speed changes by more than a tracer adds. So each burst of switches is measured in the
passes with no switch that follow it (ping_pong.c), and those are put back into ns at the run's median speed.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import measure
from benchmarks.measure import spread

BURSTS, RUNS = 150, 6  # each run lays out its memory anew, which moves the result by about 2%
WINDOW_S = 10  # the collector's default, so that its own CPU includes one close


class PingPong:
    def __init__(self, directory):
        self._program, self.pass_ns = directory / "ping_pong", []
        subprocess.run(
            ["cc", "-O2", Path(__file__).with_name("ping_pong.c"), "-o", self._program], check=True
        )

    def passes_a_switch(self, runs=RUNS, wrapper=(), bursts=BURSTS):
        command = [*wrapper, "taskset", "-c", str(measure.CPU), self._program, str(bursts)]
        outputs = (subprocess.run(command, check=True, capture_output=True).stdout for _ in range(runs))
        switch_ns, pass_ns = np.array(b"".join(outputs).split(), float).reshape(-1, 2).T
        self.pass_ns += pass_ns.tolist()
        return float(np.median(switch_ns / pass_ns))


def one_round(ping_pong, found, scratch):
    """Each tracer is set against the untraced runs on either side of it."""
    os.environ["STALLSCOPE_PROBE_CACHE"] = tempfile.mkdtemp(dir=scratch)
    with measure.collector() as first:
        found["first ready"].append(first.ready_s)
    untraced = [ping_pong.passes_a_switch()]
    with measure.collector() as daemon:
        pid, readings = daemon.process.pid, []
        time.sleep(0.3)
        began, cpu, switches = time.monotonic(), measure.cpu_ns(pid), measure.context_switches()
        while time.monotonic() < began + WINDOW_S:
            readings.append(ping_pong.passes_a_switch(runs=1, bursts=4 * BURSTS))
        found["own"].append((measure.cpu_ns(pid) - cpu) / (measure.context_switches() - switches))
        found["resident"].append(measure.resident_mb(pid))
        found["maps"].append(measure.unmapped_maps_mb(pid))
    traced = {"stallscope": statistics.median(readings)}
    found["ready"].append(daemon.ready_s)
    found["lost"].append(daemon.health.losses["ring_full"] + daemon.health.losses["late"])
    untraced.append(ping_pong.passes_a_switch())
    with measure.runqlat():
        traced["runqlat"] = ping_pong.passes_a_switch(2 * RUNS)
    untraced.append(ping_pong.passes_a_switch())
    traced["perf sched record"] = ping_pong.passes_a_switch(
        2, measure.perf_sched_record(scratch / "perf.data")
    )
    untraced.append(ping_pong.passes_a_switch())
    found["untraced"] += untraced
    for at, (name, passes) in enumerate(traced.items()):
        found[name].append(passes - statistics.mean(untraced[at : at + 2]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, found = parser.parse_args().rounds, defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        ping_pong = PingPong(Path(scratch))
        for _ in range(rounds):
            one_round(ping_pong, found, Path(scratch))
    ns = {name: np.array(values) * np.median(ping_pong.pass_ns) for name, values in found.items()}
    own = np.array(found["own"])
    print(f"An untraced switch with its wake-up: {spread(ns['untraced'])} ns")
    for name in ("runqlat", "perf sched record"):
        print(f"Added by {name}: {spread(ns[name])} ns")
    for name, cost in {
        "Probes": ns["stallscope"],
        "Collector": own,
        "In all": ns["stallscope"] + own,
    }.items():
        shares = (f"{spread(cost / ns[peer], '.2f')} of {peer}" for peer in ("runqlat", "perf sched record"))
        print(f"{name}: {spread(cost)} ns", *shares, sep="; ")
    print(f"Resident: {spread(found['resident'])} MB")
    print(f"The probes' other maps, in the kernel: {spread(found['maps'], '.1f')} MB")
    print(f"Start to ready: {spread(found['ready'], '.2f')} s")
    print(f"The same with nothing compiled yet: {spread(found['first ready'], '.2f')} s")
    print(f"Events lost: {sum(found['lost'])}")


if __name__ == "__main__":
    main()
