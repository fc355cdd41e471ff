"""The web interface and alerts, on a simulated fleet with a week of history. Recording needs root.

python -m benchmarks.web --keep DIR [page] [browsing] [watching]   DIR is that of benchmarks.history
python -m benchmarks.web alert                                     real faults, until Alertmanager has them
"""

import argparse
import asyncio
import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from html import unescape
from pathlib import Path
from types import SimpleNamespace

from benchmarks import history
from benchmarks.history import show
from benchmarks.ingest import aggregator
from benchmarks.recorded_host import WINDOW_NS, WINDOW_S
from benchmarks.varied_fleet import VariedFleet, host_name
from stallscope.common.times import SECOND
from stallscope.schemas.batch import encode
from stallscope.schemas.columns import Tier
from stallscope.store import open_store
from stallscope.transport.broker import SENT_HEADER
from stallscope.transport.connection import connected
from stallscope.transport.subjects import subject
from tests.tracing import running, wait_until
from tests.transport.servers import Broker
from tests.workflows.alerts.receivers import alertmanager, webhook
from tests.workflows.on_call import CULPRITS, on_call

HOSTS, PEOPLE, FLEET = 100, 10, "host=host0*"
THINKING_S = 5  # between a page and the next, on average
# On a tenth of the hosts, some of the recorded stalls are made 30 times as long, under several culprits.
_FAULTS = """INSERT INTO stall_windows_data SELECT * REPLACE (
        stall + 500000000 AS stall, lost_ns * 30 AS lost_ns,
        span_ns * 30 AS span_ns, began_offset_ns - toInt64(source.span_ns * 29) AS began_offset_ns,
        arrayMap(comm -> concat(comm, char(97 + cityHash64(host) % 5)), `steps.comm`) AS `steps.process`)
    FROM stall_windows_data AS source WHERE stalled AND match(host, '^host0.0$')"""


@contextmanager
def week(options):
    """A copy of the history's store, of links to its files, with faults in it."""
    bench = history.Bench(SimpleNamespace(keep=options.keep, rounds=1, only=""))
    bench.fill_week()
    with tempfile.TemporaryDirectory(dir=options.keep) as name:
        folder = Path(name)
        shutil.copytree(bench.store, folder / "store", symlinks=True, copy_function=os.link)
        (folder / "store/lock").unlink()
        with open_store(str(folder / "store")) as store:
            store.connection.engine.execute(_FAULTS)
            history.settle(store)
        yield folder, bench


@contextmanager
def served(folder):
    """Yields a function that fetches a page."""
    with running("serve", "--store", folder / "store", "--listen", 0) as server:
        base, token = re.search(r"ready: (\S+)\?token=(\S+)", server.log).groups()

        def fetch(address):
            request = urllib.request.Request(base + address, headers={"Authorization": f"Bearer {token}"})
            began = time.monotonic()
            with urllib.request.urlopen(request) as answer:
                return answer.read().decode(), time.monotonic() - began

        yield fetch


def spread(seconds):
    return {"median_s": round(statistics.median(seconds), 2), "most_s": round(max(seconds), 2)}


def page(folder, bench, options):
    """Each round has a new server. Beside it is the command `compare`, whose heat map it was before."""
    ranges = {"the last hour": "", "the week": f"&since={bench.end_s - 7 * 86_400}"}
    with open_store(str(folder / "store"), serve=True):
        for name, since in ranges.items():
            first, later = [], []
            for _ in range(options.rounds):
                with served(folder) as fetch:
                    text, seconds = fetch(f"?{FLEET}&until={bench.end_s}{since}")
                    first.append(seconds)
                    later += [fetch(f"?{FLEET}&until={bench.end_s}{since}")[1] for _ in range(2)]
            words = ["compare", f"--{FLEET}", f"--until={bench.end_s}", *since.replace("&", "--").split()]
            peer = history.timed([*words, "--format=html"], folder / "store", options.rounds)["median_s"]
            counts = {"incidents": text.count("<h2><a"), "hosts": text.count('class="strip"')}
            show(page=name, **counts, first=spread(first), later=spread(later), compare_s=peer)


@contextmanager
def ingesting(folder, bench):
    """The fleet publishes through a real broker, from now on. Yields the aggregator's metrics."""
    stop = threading.Event()
    names = [host_name(number) for number in range(HOSTS)]

    with open_store(str(folder / "store")) as store:  # or the aggregator would begin with that
        list(store.rolling_up(everything=True))
        history.settle(store)

    fleet = VariedFleet(bench.recorded, HOSTS, time.time_ns() // WINDOW_NS * WINDOW_NS)

    async def collector(number, settings):
        async with connected(settings, None, names[number]) as connection:
            window = 0
            while not stop.is_set():
                batch = fleet.batch(number, window)
                payload = encode(
                    replace(batch, header=replace(batch.header, run=2**32 + number, sequence=window))
                )
                window += 1
                await asyncio.sleep((fleet.start_ns + window * WINDOW_NS - time.time_ns()) / SECOND)
                sent = {SENT_HEADER: str(time.time_ns())}
                await connection.request(subject(Tier.SUMMARY, names[number]), payload, sent)
                await asyncio.sleep(WINDOW_S * (0.3 + 0.4 * number / HOSTS))  # hosts encode on their own CPUs

    async def everyone(broker):
        await asyncio.gather(*(collector(n, broker.settings(name)) for n, name in enumerate(names)))

    with Broker(folder / "broker", names) as broker, aggregator(folder, broker) as metric:
        thread = threading.Thread(target=asyncio.run, args=(everyone(broker),))
        thread.start()
        try:
            wait_until(lambda: metric("stored_batches") >= 2 * HOSTS, "two windows")
            yield metric
        finally:
            stop.set()
            thread.join()


def _lags(metric, seconds):
    lags, stored, end = [], metric("stored_batches"), time.monotonic() + seconds
    while time.monotonic() < end:
        lags.append(metric("ingest_lag"))
        time.sleep(0.5)
    return {
        "worst_lag_s": round(max(lags), 1),
        "batches_a_window": round((metric("stored_batches") - stored) * WINDOW_S / seconds),
    }


def browsing(folder, bench, options):
    """Each person starts at the first page, follows two links at random, and starts again."""

    def person(fetch, seed):
        chance, end, times = random.Random(seed), time.monotonic() + options.seconds, []
        while time.monotonic() < end:
            address = f"?{FLEET}"
            for _ in range(3):
                time.sleep(chance.uniform(0, 2 * THINKING_S))
                try:
                    text, seconds = fetch(address)
                except urllib.error.HTTPError as error:
                    assert error.code == 404, error  # as for a timeline with no detail
                    break
                times.append(seconds)
                found = re.findall(r'<a [^>]*href="([^"#]+)"', text.partition("<main")[2])
                address = unescape(chance.choice(found or [f"?{FLEET}"])).removeprefix("./")
        return times

    with ingesting(folder, bench) as metric, served(folder) as fetch, ThreadPoolExecutor(PEOPLE) as pool:
        show(people=0, **_lags(metric, options.seconds / 2))
        people = [pool.submit(person, fetch, seed) for seed in range(PEOPLE)]
        lags = _lags(metric, options.seconds)
        times = [seconds for each in people for seconds in each.result()]
        show(people=PEOPLE, **lags, pages=len(times), **spread(times))


def watching(folder, bench, options):
    """What an alerting watch costs, in its own process and in the store's.

    It runs in every other window, since rolling up and merging come and go and cost more than it does.
    """

    def cores(metric, watch, state):
        def used():
            own = sum(map(int, Path(f"/proc/{watch.pid}/stat").read_text().split()[13:15]))
            return metric("process_cpu") + own / os.sysconf("SC_CLK_TCK")

        before = used()
        watch.send_signal(state)
        time.sleep(WINDOW_S)
        return (used() - before) / WINDOW_S

    with ingesting(folder, bench) as metric, webhook() as hook:
        words = ["--watch", f"--{FLEET}", "--webhook", hook.url, "--state", folder / "alerts.json"]
        with running("incidents", "--store", folder / "store", *words) as watch:
            pairs = [
                [cores(metric, watch.process, state) for state in (signal.SIGSTOP, signal.SIGCONT)]
                for _ in range(options.seconds // int(2 * WINDOW_S))
            ]
            rss = subprocess.check_output(["ps", "-o", "rss=", "-p", str(watch.process.pid)])
    alone, watched = (sorted(round(each, 2) for each in side) for side in zip(*pairs, strict=True))
    show(aggregator_cores=alone, with_watch=watched, watch_mb=int(rss) >> 10)


def alert(options):
    """With default settings and no filter. The faults begin at another point of a window each time."""
    for round_ in range(options.rounds):
        with tempfile.TemporaryDirectory() as name, on_call(folder := Path(name)) as (services, pipeline):
            words = ["--watch", "--store", pipeline.store, "--state", folder / "alerts.json"]
            with alertmanager(folder) as manager, running("incidents", *words, "--alertmanager", manager.url):
                pipeline.wait_for_data(time.time_ns())
                time.sleep((8.5 + 10 * round_ / options.rounds - time.time()) % 10)
                began = time.monotonic()
                services.break_three(4)
                services.end_job()
                wait_until(
                    lambda: {a["labels"]["culprit"] for a in manager.firing()} >= CULPRITS.keys(), "alerts"
                )
                show(seconds=round(time.monotonic() - began, 1), alerts=len(manager.firing()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=["page", "browsing", "watching", "alert"])
    parser.add_argument("--keep", type=Path, metavar="DIR", default=Path("/var/tmp/stallscope-history"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    for case in options.cases:
        if case == "alert":
            alert(options)
            continue
        os.makedirs(options.keep, exist_ok=True)
        with week(options) as (folder, bench):
            {"page": page, "browsing": browsing, "watching": watching}[case](folder, bench, options)


if __name__ == "__main__":
    main()
