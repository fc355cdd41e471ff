"""How long whole report commands take on a simulated fleet, and how that grows with hosts and range.

python -m benchmarks.queries                     1,000 hosts for 10 minutes, and one host for a day
python -m benchmarks.queries --keep DIR          keeps the recording and the stores, and reuses them

Rows are stored in the order in which they would arrive, and parts are left as ClickHouse merged them.
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.simulated_fleet import WINDOW_NS, WINDOW_S, WORKER, Fleet, record
from stallscope.store import open_store
from tests.tracing import stallscope, wait_until

COMMANDS = ("thieves", f"thieves --comm {WORKER}*", "compare", f"compare --comm {WORKER}*", "rds")
_LEAST_INSERT = 500  # batches; one host's day would otherwise take 8,640 inserts for each table


def fill(path, fleet, windows):
    with open_store(str(path), create=True) as store:
        pending = []
        for window in range(windows):
            pending += [fleet.batch(host, window) for host in range(len(fleet.hosts))]
            if len(pending) >= _LEAST_INSERT or window == windows - 1:
                store.insert(pending)
                pending = []
        wait_until(lambda: not store.query("SELECT 1 FROM system.merges"), "merges", 1800)


def timed(command, store, rounds):
    walls, cpus = [], []
    for _ in range(rounds):
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        stallscope(*command, "--store", store)
        walls.append(time.monotonic() - began)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpus.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return {
        "median_s": round(statistics.median(walls), 2),
        "spread_s": [round(min(walls), 2), round(max(walls), 2)],
        "cpu_s": round(statistics.median(cpus), 2),
    }


def run(directory, options):
    recorded = record(directory / "recording")
    fleet_windows, host_windows = options.minutes * 60 // WINDOW_S, options.hours * 3600 // WINDOW_S
    sizes = [
        (options.hosts // 10, fleet_windows),
        (options.hosts, fleet_windows // 10),
        (options.hosts, fleet_windows),
        (1, host_windows // 10),
        (1, host_windows),
    ]
    for hosts, windows in (size for size in sizes if all(size)):
        fleet = Fleet(recorded, hosts, options.threads, time.time_ns() - windows * WINDOW_NS)
        store = directory / f"store-{hosts}-{windows}-{options.threads}"
        if not store.exists():
            fill(store.with_suffix(".partial"), fleet, windows)
            store.with_suffix(".partial").rename(store)
        size = {"hosts": hosts, "range_s": windows * WINDOW_S}
        size["thread_rows"] = fleet.rows("thread_windows", windows)
        # The first is the floor under the others: starting Python and opening the store.
        for name, command in [
            ("sql", ["sql", "SELECT 1"]),
            *((c, [*c.split(), "--since", "0"]) for c in COMMANDS),
        ]:
            print(json.dumps(size | {"command": name} | timed(command, store, options.rounds)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--minutes", type=int, default=10, help="the fleet's range")
    parser.add_argument("--hours", type=int, default=24, help="the single host's range")
    parser.add_argument("--threads", type=int, default=30, help="active threads on each host")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="DIR")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        run(options.keep or Path(directory), options)


if __name__ == "__main__":
    main()
