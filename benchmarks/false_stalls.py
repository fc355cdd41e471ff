"""The stall records of an idle host and of a healthy pgbench, beside the kernel's own pressure counters.

A record is confirmed if /proc/pressure grew over its span by as much as its loss implies. One that ends at no
CPU, disk or memory has no counter, so it is never confirmed.
"""

import argparse
import os
import re
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from stallscope.analysis.shared.selection import Selection
from stallscope.store import open_store
from tests import servers
from tests.analysis.reports import answer
from tests.tracing import running, stallscope

COUNTERS = {"starved": "cpu", "throttled": "cpu", "blocked": "io", "reclaiming": "memory"}
SAMPLE_S = 0.05
RECORDS = """
    SELECT toUnixTimestamp64Nano(time) AS begins, duration_ns, lost_ns, chain, doing
    FROM stalls WHERE status = 'stalled' ORDER BY time"""


@contextmanager
def pressures():
    """For each resource, pairs of a time and the nanoseconds in which some task had waited for it."""
    samples, stop = {name: [] for name in set(COUNTERS.values())}, threading.Event()

    def sample():
        while not stop.wait(SAMPLE_S):
            for name, found in samples.items():
                total_us = re.search(r"total=(\d+)", Path("/proc/pressure", name).read_text())[1]
                found.append((time.time_ns(), int(total_us) * 1000))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        stop.set()
        sampler.join()


def pressure_ns(record, samples):
    counter = COUNTERS.get([doing for doing in record["doing"] if doing != "causing"][-1])
    if not counter:
        return 0
    margin = SAMPLE_S * 1e9
    span = record["begins"] - margin, record["begins"] + record["duration_ns"] + margin
    return np.diff(np.interp(span, *zip(*samples[counter], strict=True)))[0]


def trial(title, load):
    with tempfile.TemporaryDirectory() as scratch:
        batches, folder = Path(scratch, "batches"), Path(scratch, "store")
        with pressures() as samples, running("collect", "--output", batches):
            load()
        stallscope("import", *sorted(batches.glob("*summary*.batch")), "--store", folder)
        with open_store(str(folder)) as store:
            records = store.query(RECORDS)
            (verdict,) = answer("why", store, Selection(since=0))["verdict"]
    confirmed = 0
    for record in records:
        # The kernel averages over the CPUs, and a culprit takes half of a wait or more.
        pressed = pressure_ns(record, samples)
        confirmed += (is_real := 2 * os.cpu_count() * pressed >= record["lost_ns"])
        steps = " < ".join(map(" ".join, zip(record["chain"], record["doing"], strict=True)))
        lengths = f"{record['lost_ns'] / 1e6:.0f} ms lost, {pressed / 1e6:.0f} ms of pressure"
        print(f"  {'confirmed' if is_real else 'NOT CONFIRMED'}: {lengths}: {steps}")
    print(f"{title}: {len(records)} stall records, of which the kernel confirms {confirmed}")
    print(f"  why: {verdict['text']}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="of each")
    parser.add_argument("--only", choices=["idle", "pgbench"])
    arguments = parser.parse_args()
    if arguments.only != "pgbench":
        trial("An idle host", lambda: time.sleep(arguments.seconds))
    if arguments.only != "idle":
        with servers.postgres(parent="/var/tmp") as server:
            servers.run("pgbench", *server.login, "-i", "-q", "-s", 10, "postgres")
            os.sync()
            options = ["-c", 4, "-j", 2, "--rate", 500, "-T", arguments.seconds, "postgres"]
            trial("pgbench at 500 a second", lambda: servers.run("pgbench", *server.login, *options))


if __name__ == "__main__":
    main()
