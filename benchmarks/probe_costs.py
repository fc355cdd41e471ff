"""Three workloads without the collector, with the scheduler probe, and with each other probe on top of it.

A virtual machine's neighbours slow these workloads by more than any probe does, for seconds on end. So each
runs in many short bursts on one CPU, over all the rounds, and the fastest twentieth of them are compared.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import nullcontext

from benchmarks import measure

PROBES = ("sched", "sched,irq", "sched,stacks", "sched,workqueues", "all")
BURSTS = 12


def hackbench():
    """Yields each burst's microseconds for a message, as the others do for a write and a packet."""
    command = ["perf", "bench", "--format", "simple", "sched", "messaging", "-g", "1", "-l", "50"]
    for _ in range(BURSTS):
        yield float(subprocess.run(command, check=True, capture_output=True).stdout) * 1e6 / (20 * 20 * 50)


def fio():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        job = "--ioengine=libaio --direct=1 --fallocate=none --rw=randwrite --iodepth=8 --size=4M --stonewall"
        names = [f"--name=burst{number}" for number in range(BURSTS)]
        command = ["fio", f"--directory={scratch}", "--output-format=json", "--thread", *job.split(), *names]
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return [1e6 / burst["write"]["iops"] for burst in report["jobs"]]


def loopback_flood():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver, socket.socket(type=socket.SOCK_DGRAM) as sender:
        receiver.bind(("127.0.0.1", 0))
        sender.connect(receiver.getsockname())
        for _ in range(4 * BURSTS):
            began = time.monotonic()
            for _ in range(3000):
                sender.send(b"x")
            yield (time.monotonic() - began) * 1e6 / 3000


WORKLOADS = (hackbench, fio, loopback_flood)


def on_one_cpu(workload):
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [measure.CPU])
    try:
        return list(workload())
    finally:
        os.sched_setaffinity(0, everywhere)


def fastest(rounds):
    return statistics.quantiles((burst for bursts in rounds for burst in bursts), n=20)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=6)
    took = defaultdict(list)
    for _ in range(parser.parse_args().rounds):
        for probes in (None, *PROBES):
            with measure.collector("--probes", probes) if probes else nullcontext():
                for workload in WORKLOADS:
                    took[workload, probes].append(on_one_cpu(workload))
    for workload in WORKLOADS:
        untraced = took[workload, None]
        print(
            f"{workload.__name__}: {fastest(untraced):.1f} us untraced; traced / untraced (odd, even rounds):"
        )
        for probes in PROBES:
            whole, odd, even = (
                fastest(took[workload, probes][part]) / fastest(untraced[part])
                for part in (slice(None), slice(0, None, 2), slice(1, None, 2))
            )
            print(f"  {probes}: {whole:.2f} ({odd:.2f}, {even:.2f})")


if __name__ == "__main__":
    main()
