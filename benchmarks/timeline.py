"""What a large timeline costs to write, and to draw in headless Chromium.

python -m benchmarks.timeline [--intervals N] [--formats html,perfetto,ktr]

The trace is made up: 8 CPUs, on each of which 3 threads take turns to wake, wait, run and sleep, so that
every interval is in a track on the screen. Times are CPU time, which other load on the machine changes least.
"""

import argparse
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from stallscope.collector.core.events import EVENT, Kind, TaskState
from stallscope.store import open_store
from tests.browser import chromium, opened
from tests.collector.core.script import Script
from tests.tracing import STALLSCOPE

CPUS, THREADS_ON_EACH, FRAMES = 8, 3, 30


def store_trace(folder, intervals):
    script, random = Script(CPUS), np.random.default_rng(0)
    turns, end = intervals // 3 // CPUS, 0
    for cpu in range(CPUS):
        tids = 1000 + cpu * THREADS_ON_EACH + np.arange(turns) % THREADS_ON_EACH
        for tid in set(tids.tolist()):
            script.thread(tid, f"worker-{tid}")
        wakes, switches = events = np.zeros((2, turns), EVENT)
        events["cpu"] = wakes["arg"] = cpu
        wakes["time"], switches["time"] = (
            np.cumsum(random.integers(1000, 200_000, 2 * turns)).reshape(-1, 2).T
        )
        wakes["kind"], wakes["tid"] = Kind.WAKEUP, tids
        switches["kind"], switches["flags"], switches["other"] = Kind.SWITCH, TaskState.S, tids
        wakes["other"][1:] = switches["tid"][1:] = tids[:-1]
        script.events += [wakes, switches]
        end = max(end, int(switches["time"][-1]))
    with open_store(str(folder), create=True) as store:
        # Into 2096, so that no row has expired.
        store.insert(script.account(end // 10**6 + 1, clock_offset=lambda: 4 * 10**18).batches)


def write(store, path, format):
    command = [STALLSCOPE, "timeline", "--store", store, "--format", format, "-o", path]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    seconds, size = usage.ru_utime + usage.ru_stime, path.stat().st_size / 2**20
    print(f"{format}: {seconds:.1f} s, {usage.ru_maxrss >> 10} MB resident, file {size:.1f} MB", flush=True)


def draw(path):
    with chromium() as browser, opened(browser, path, 1400, 1300) as page:
        page.wait_for_selector("body[data-ready]", timeout=300_000)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable")

        def spent():
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

        for share in (1, 0.1, 0.001):
            frame = f"page.chart.show(0, described.length * {share}); page.chart.draw();"
            before = spent()
            page.evaluate(f"for (let n = 0; n < {FRAMES}; n++) {{ {frame} }}")
            print(
                f"a frame of {share:.1%} of the range: {(spent() - before) / FRAMES * 1000:.1f} ms",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--intervals", type=int, default=500_000)
    parser.add_argument("--formats", default="html,perfetto,ktr")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        store = Path(directory, "store")
        # Apart, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as apart:
            apart.submit(store_trace, store, options.intervals).result()
        for format in options.formats.split(","):
            path = Path(directory, f"timeline.{format}")
            write(store, path, format)
            if format == "html":
                draw(path)


if __name__ == "__main__":
    main()
