"""What pgbench and redis-benchmark lose under `collect` and under runqlat, in interleaved rounds."""

import argparse
import http.client
import os
import socket
import statistics
import sys
import time
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

from benchmarks import measure, service_loads
from benchmarks.measure import spread
from tests import servers

TRACERS = {"stallscope": measure.collector, "runqlat": measure.runqlat}
UNTRACED = "untraced"


class Burst(NamedTuple):
    rate: float
    p99_us: float
    switches: float  # a second


def burst(load, seconds=1):
    began, switches = time.monotonic(), measure.context_switches()
    rate, p99_us = load(seconds)
    return Burst(rate, p99_us, (measure.context_switches() - switches) / (time.monotonic() - began))


def interleaved(loads, rounds):
    """Each service's bursts by tracer, and each traced burst as a ratio to the untraced on either side."""
    found = {service: defaultdict(list) for service in loads}
    ratios = {service: defaultdict(list) for service in loads}

    def each_service(tracer):
        for service, load in loads.items():
            found[service][tracer].append(burst(load))

    each_service(UNTRACED)
    for _ in range(rounds):
        for tracer, tracing in TRACERS.items():
            with tracing():
                each_service(tracer)
            each_service(UNTRACED)
            for service, bursts in found.items():
                around = map(statistics.mean, zip(*bursts[UNTRACED][-2:], strict=True))
                ratio = (ours / usual for ours, usual in zip(bursts[tracer][-1], around, strict=True))
                ratios[service][tracer].append(Burst(*ratio))
    return found, ratios


def percent(changes):
    """The middle half shows whether a median stands out from the noise."""
    values = [100 * change for change in changes]
    low, _, high = statistics.quantiles(values, method="inclusive") if len(values) > 1 else values * 3
    return f"{spread(values, '.1f')} %, middle half {low:.1f} to {high:.1f}"


def print_bursts(service, found, ratios):
    print(f"{service}, median (range):")
    for tracer, bursts in found.items():
        rate, p99_us, switches = (spread(values, ",.0f") for values in zip(*bursts, strict=True))
        print(f"  {tracer}: {rate} a second; p99 {p99_us} us; {switches} switches a second")
    for tracer, each in ratios.items():
        print(f"  Throughput lost to {tracer}: {percent(1 - ratio.rate for ratio in each)}")
        print(f"  p99 added by {tracer}: {percent(ratio.p99_us - 1 for ratio in each)}")


def metrics(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("stallscope_"): float(value) for name, value in pairs}


def sustained(service, load, seconds):
    """A burst is too short to close a window or to fill the recorder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with measure.collector("--metrics", port) as daemon:
        pid, readings = daemon.process.pid, []
        began, cpu, switches = time.monotonic(), measure.cpu_ns(pid), measure.context_switches()
        while (elapsed := time.monotonic() - began) < seconds:
            load(min(5, seconds))
            readings.append(metrics(port) | {"resident": measure.resident_mb(pid)})
        cpu, switches = measure.cpu_ns(pid) - cpu, measure.context_switches() - switches
    last = readings[-1]
    used = last["recorder_bytes"] / last["recorder_limit_bytes"]
    losses = ", ".join(f"{name} {count:,}" for name, count in daemon.health.losses.items()) or "none"
    print(
        f"The collector under {elapsed:.0f} s of {service}, at {switches / elapsed:,.0f} switches a second:"
    )
    print(f"  Its own CPU: {cpu / elapsed / 1e7:.1f}% of a core, {cpu / switches:.0f} ns a switch")
    print(f"  Resident: {max(reading['resident'] for reading in readings):.0f} MB at most")
    print(f"  Losses in {daemon.health.events:,} events: {losses}")
    print(f"  The recorder reaches back {last['recorder_seconds']:.2f} s, and is {used:.0%} full")


def require_tools():
    missing = {package for name, package in servers.PACKAGES.items() if not servers.program(name)}
    if not os.path.exists("/usr/sbin/runqlat"):
        missing.add("libbpf-tools")
    if missing:
        sys.exit(
            f"Programs are missing: sudo apt-get install {' '.join(sorted(missing))}\n"
            "Debian also starts the servers that it installs. This starts its own, so you may disable those"
        )
    if os.geteuid():
        sys.exit("Tracing needs root: run it with sudo")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="each has a 1 s burst under each tracer")
    parser.add_argument(
        "--sustained",
        type=int,
        default=20,
        metavar="SECONDS",
        help="of each load, for the collector's figures",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.sustained < 1:
        parser.error("--rounds and --sustained must be positive")
    require_tools()
    with service_loads.postgres() as pgbench, service_loads.redis() as redis_benchmark:
        loads = {"pgbench": pgbench, "redis-benchmark": redis_benchmark}
        found, ratios = interleaved(loads, arguments.rounds)
        for service in loads:
            print_bursts(service, found[service], ratios[service])
        for service, load in loads.items():
            sustained(service, load, arguments.sustained)


if __name__ == "__main__":
    main()
