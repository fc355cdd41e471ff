"""The collector on an idle host, at the highest switch rate, and under 1,000 runnable threads."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import measure
from tests.tracing import STALLSCOPE

SPINNERS = """
import hashlib, os, threading, time
go = threading.Event()
spin = lambda: go.wait() and hashlib.pbkdf2_hmac("sha1", b"", b"", 2**30)  # outside the interpreter's lock
for _ in range(1000):
    threading.Thread(target=spin, daemon=True).start()
threading.Timer({seconds}, os._exit, [0]).start()
go.set()
"""


def idle(seconds):
    time.sleep(seconds)


def pipes_on_every_cpu(seconds):
    cpus = os.sched_getaffinity(0)
    with ThreadPoolExecutor(len(cpus)) as pool:
        list(pool.map(lambda cpu: measure.pipe_ns_per_switch(seconds * 100_000, cpu=cpu), cpus))


def spinners(seconds):
    subprocess.run([sys.executable, "-c", SPINNERS.format(seconds=seconds)], check=True)


def hackbench(seconds):
    command = [
        "perf",
        "bench",
        "sched",
        "messaging",
        "--pipe",
        "--thread",
        "-g",
        "25",
        "-l",
        str(seconds * 40),
    ]
    subprocess.run(command, check=True, capture_output=True)


def help_beside_python():
    def seconds(command):
        began = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        return time.monotonic() - began

    ours, bare = zip(
        *((seconds([STALLSCOPE, "--help"]), seconds([sys.executable, "-c", ""])) for _ in range(9)),
        strict=True,
    )
    print(
        f"stallscope --help: {measure.spread(ours, '.3f')} s; a bare Python: {measure.spread(bare, '.3f')} s"
    )


def main():
    loads = {
        "idle": (idle, 40),
        "pipes": (pipes_on_every_cpu, 15),
        "spinners": (spinners, 15),
        "hackbench": (hackbench, 15),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=loads)
    only = parser.parse_args().only
    for name, (load, seconds) in loads.items():
        if only not in (None, name):
            continue
        with measure.collector() as daemon:
            pid = daemon.process.pid
            time.sleep(2)
            began, cpu, switches = time.monotonic(), measure.cpu_ns(pid), measure.context_switches()
            load(seconds)
            elapsed, cpu = time.monotonic() - began, measure.cpu_ns(pid) - cpu
            switches, resident = measure.context_switches() - switches, measure.resident_mb(pid)
        print(
            f"{name}: {switches / elapsed:,.0f} switches/s for {elapsed:.0f} s, "
            f"{cpu / elapsed / 1e7:.2f}% of a core, {cpu / switches:,.0f} ns a switch, {resident:.0f} MB, "
            f"{daemon.health.events:,} events, lost {dict(daemon.health.losses)}"
        )
    help_beside_python()


if __name__ == "__main__":
    main()
