"""Shows the daemons' memory while threads come and go: python -m benchmarks.churn [--minutes 20]

It runs a real broker, aggregator and collector, as root. Every thread has a new name, so that any table
of threads or names that is never pruned shows. It fails if a daemon's memory in the last quarter is more
than a tenth above that in the second; the first is for warming up.
"""

from __future__ import annotations

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import resident_mb
from tests.tracing import Recording, running
from tests.transport.servers import Broker

SAMPLES = 40
ALLOWED_GROWTH = 0.1
CHURN = """
import ctypes, itertools, os, sys, threading, time
name_myself = ctypes.CDLL(None).prctl
began, rate = time.monotonic(), int(sys.argv[1])
for number in itertools.count():
    name = (15, b"churn-%d" % number)
    if number % 20:
        thread = threading.Thread(target=name_myself, args=name)
        thread.start()
        thread.join()
    elif os.fork():
        os.wait()
    else:
        name_myself(*name)
        os._exit(0)
    time.sleep(max(0, began + number / rate - time.monotonic()))
"""


def watch(pids: dict[str, int], minutes: float) -> dict[str, list[float]]:
    series: dict[str, list[float]] = {name: [] for name in pids}
    print(f"{'minute':>7}" + "".join(f"{name + ' MB':>15}" for name in pids))
    began = time.monotonic()
    for sample in range(1, SAMPLES + 1):
        time.sleep(max(0, began + minutes * 60 * sample / SAMPLES - time.monotonic()))
        for name, pid in pids.items():
            series[name].append(resident_mb(pid))
        latest = "".join(f"{values[-1]:15.1f}" for values in series.values())
        print(f"{minutes * sample / SAMPLES:7.1f}{latest}", flush=True)
    return series


def measure(directory: Path, minutes: float, rate: int, options: list[str]) -> dict[str, list[float]]:
    store = Recording(directory / "store")
    with Broker(directory / "broker") as broker:
        as_aggregator, as_host = ({**os.environ, **broker.environment(who)} for who in ("aggregator", "a"))
        options = ["--host", "a", "--spool", str(directory / "spool"), *options]
        with (
            running("aggregate", "--store", store.store, env=as_aggregator) as aggregator,
            running("collect", *options, env=as_host) as collector,
            subprocess.Popen([sys.executable, "-c", CHURN, str(rate)]) as churn,
        ):
            try:
                pids = {"collector": collector.process.pid, "aggregator": aggregator.process.pid}
                series = watch(pids, minutes)
            finally:
                churn.kill()
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"The largest process peaked at {peak_mb:.0f} MB. Samples miss the aggregator's rolling up")
    (seen,) = store.sql(
        """SELECT uniq(thread) AS threads, (SELECT sum(lost_events) FROM collector_health) AS lost
        FROM thread_time WHERE comm LIKE 'churn-%'"""
    )
    print(f"The store has about {seen['threads']:,} of its threads; {seen['lost']:,} events were lost")
    return series


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `collect`.")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=1000, help="threads and processes a second")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="stallscope-churn-") as directory:
        series = measure(Path(directory), arguments.minutes, arguments.rate, options)
    grew = False
    for name, values in series.items():
        early, late = (statistics.median(values[n * SAMPLES // 4 : (n + 1) * SAMPLES // 4]) for n in (1, 3))
        grew |= late > early * (1 + ALLOWED_GROWTH)
        print(f"{name}: {early:.1f} MB in quarter 2, {late:.1f} in quarter 4, {max(values):.1f} at most")
    return int(grew)


if __name__ == "__main__":
    sys.exit(main())
