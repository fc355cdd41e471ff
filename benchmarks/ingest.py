"""Ingest through a real nats-server into the embedded store.

python -m benchmarks.ingest detail [--rows N]                 how fast a backlog of detail is stored
python -m benchmarks.ingest fleet [--hosts N] [--seconds N]   lag and memory under many collectors

The fleet is simulated: it replays batches that are first recorded on this host, which needs root.
"""

import argparse
import asyncio
import json
import os
import resource
import signal
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.simulated_fleet import WINDOW_S, Fleet, record
from stallscope.schemas.batch import encode
from stallscope.schemas.columns import Tier
from stallscope.store import open_store
from stallscope.transport.broker import SENT_HEADER
from stallscope.transport.connection import connected
from stallscope.transport.streams import StreamOptions, ensure_streams
from stallscope.transport.subjects import subject
from tests.aggregator.batches import detail
from tests.transport.servers import STALLSCOPE, Broker, Process, eventually, free_port

BATCH_ROWS = 50_000


@contextmanager
def aggregator(directory, broker):
    """Yields a function that reads one of its metrics, summed over the tiers."""
    port = free_port()
    command = [STALLSCOPE, "aggregate", "--store", directory / "store", "--metrics", port]
    process = Process(command, directory / "log", "ready", os.environ | broker.environment("aggregator"))

    def metric(name):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as answer:
            lines = answer.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"stallscope_{name}"))

    try:
        process.start()
        yield metric
    finally:
        process.end(signal.SIGTERM)


def stored(directory, table):
    with open_store(str(directory / "store")) as store:
        return store.query(f"SELECT count() AS rows FROM {table}")[0]["rows"]


def detail_backlog(directory, options):
    batches = options.rows // BATCH_ROWS
    rows = batches * BATCH_ROWS

    async def publish(connection):
        for sequence in range(batches):
            await connection.request(subject(Tier.DETAIL, "a"), detail(sequence, rows=BATCH_ROWS).payload)

    with Broker(directory / "broker") as broker:
        broker.call("aggregator", lambda connection: ensure_streams(connection, StreamOptions()))
        broker.call("a", publish)
        with aggregator(directory, broker) as metric:
            began, cpu_before, peak = time.monotonic(), metric("process_cpu"), 0
            while metric("stored_rows") < rows:
                peak = max(peak, metric("process_resident"))
                time.sleep(0.05)
            seconds, cpu = time.monotonic() - began, metric("process_cpu") - cpu_before
    assert stored(directory, "sched_intervals") == rows
    rates = {"rows_per_s": round(rows / seconds), "rows_per_cpu_s": round(rows / cpu)}
    return {"rows": rows, **rates, "peak_mb": peak // 2**20}


def fleet(directory, options):
    recorded = record(options.recording or directory / "recording")
    simulated = Fleet(recorded, options.hosts, options.threads, time.time_ns())
    hosts, windows = simulated.hosts, options.seconds // WINDOW_S
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    async def collector(number, host, settings, start):
        async with connected(settings, None, host) as connection:
            for sequence in range(windows):
                # Hosts encode on their own CPUs. Here they take turns, between the bursts.
                turn = start + (sequence - 0.6 + 0.5 * number / len(hosts)) * WINDOW_S
                await asyncio.sleep(turn - time.monotonic())
                payload = encode(simulated.batch(number, sequence))
                # Windows align to UTC, so a whole fleet publishes in the same moment.
                await asyncio.sleep(start + sequence * WINDOW_S - time.monotonic())
                await connection.request(
                    subject(Tier.SUMMARY, host), payload, {SENT_HEADER: str(time.time_ns())}
                )

    async def run(broker, metric):
        start, samples = time.monotonic() + WINDOW_S, []
        everyone = asyncio.gather(
            *(collector(n, host, broker.settings(host), start) for n, host in enumerate(hosts))
        )
        while not everyone.done():
            await asyncio.wait([everyone], timeout=0.5)
            samples.append((metric("ingest_lag"), metric("process_resident") // 2**20))
        await everyone
        return samples

    with Broker(directory / "broker", hosts) as broker, aggregator(directory, broker) as metric:
        cpu_before = metric("process_cpu")
        lags, sizes = zip(*asyncio.run(run(broker, metric)), strict=True)
        eventually(lambda: metric("stored_batches") >= len(hosts) * windows)
        cores = (metric("process_cpu") - cpu_before) / options.seconds
    assert stored(directory, "thread_windows") == simulated.rows("thread_windows", windows)
    step = len(sizes) // 5
    peaks = [max(sizes[part * step : (part + 1) * step]) for part in range(5)]
    return {
        "hosts": len(hosts),
        "worst_lag_s": round(max(lags), 2),
        "cores": round(cores, 2),
        "peak_mb_by_fifth": peaks,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=["detail", "fleet"])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=100, help="active threads on each host")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--recording", type=Path, metavar="DIR", help="keep the recording here, and reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print(json.dumps({"detail": detail_backlog, "fleet": fleet}[options.case](Path(directory), options)))


if __name__ == "__main__":
    main()
