"""Three workloads without the collector, with the scheduler probe, and with each other probe on top of it."""

import argparse
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import nullcontext

from benchmarks import measure

PROBES = ("sched", "sched,irq", "sched,stacks", "sched,workqueues", "all")


def hackbench():
    subprocess.run(
        ["perf", "bench", "sched", "messaging", "-g", "4", "-l", "300"], check=True, capture_output=True
    )


def fio():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        job = "--name=j --ioengine=libaio --direct=1 --fallocate=none --rw=randwrite --iodepth=8 --size=48M"
        subprocess.run(["fio", f"--directory={scratch}", *job.split()], check=True, capture_output=True)


def loopback_flood():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver, socket.socket(type=socket.SOCK_DGRAM) as sender:
        receiver.bind(("127.0.0.1", 0))
        sender.connect(receiver.getsockname())
        for _ in range(250_000):
            sender.send(b"x")


def seconds(workload):
    began = time.monotonic()
    workload()
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    workloads, took = (hackbench, fio, loopback_flood), defaultdict(list)
    for _ in range(parser.parse_args().rounds):
        for probes in (None, *PROBES):
            with measure.collector("--probes", probes) if probes else nullcontext():
                for workload in workloads:
                    took[workload, probes].append(seconds(workload))
    for workload in workloads:
        untraced = took[workload, None]
        print(f"{workload.__name__}: {measure.spread(untraced, '.2f')} s untraced; traced / untraced:")
        for probes in PROBES:
            ratios = [traced / alone for traced, alone in zip(took[workload, probes], untraced, strict=True)]
            print(f"  {probes}: {measure.spread(ratios, '.2f')}")


if __name__ == "__main__":
    main()
