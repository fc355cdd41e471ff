"""What reports that never end cost a store: how soon they stop, and how much they slow inserts."""

import json
import signal
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from stallscope.store import open_store
from stallscope.store.sharing import REPORT_QUERIES_AT_ONCE
from tests.store.servers import server
from tests.store.support import holder, windows
from tests.tracing import Daemon, wait_until

RUNAWAY = "SELECT sum(cityHash64(number)) FROM numbers_mt(1000000000000000)"
ROUNDS = 5


def running(store):
    return len(store.query("SELECT 1 FROM system.processes WHERE query LIKE 'SELECT sum(cityHash64%'"))


def start(store, location, clients=1):
    started = [Daemon("sql", RUNAWAY, "--store", location, "--max-time", "10m") for _ in range(clients)]
    wait_until(lambda: running(store) == min(clients, REPORT_QUERIES_AT_ONCE), "the queries")
    return started


def spread(seconds):
    return {"median_s": round(statistics.median(seconds), 3), "most_s": round(max(seconds), 3)}


def stopping(store, location, number):
    seconds = []
    for _ in range(ROUNDS):
        (client,) = start(store, location)
        began = time.monotonic()
        client.stop(number, 130 if number == signal.SIGINT else -number)
        wait_until(lambda: not running(store), "the query to stop")
        seconds.append(time.monotonic() - began)
    return spread(seconds)


def stopping_embedded(location):
    seconds = []
    for _ in range(ROUNDS):
        client = Daemon("sql", RUNAWAY, "--store", location)
        time.sleep(3)  # nothing can ask a store that a short command holds
        began = time.monotonic()
        client.stop(signal.SIGINT, 130)
        seconds.append(time.monotonic() - began)
    return spread(seconds)


def inserting(store, name):
    seconds = []
    for number in range(4 * ROUNDS):
        batches = [windows(f"{name}{host}", range(100), sequence=number) for host in range(200)]
        began = time.monotonic()
        store.insert(batches)
        seconds.append(time.monotonic() - began)
    return statistics.median(seconds)


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or clients would inherit it ignored
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory, url = str(folder / "store"), stack.enter_context(server(folder))
        with holder(directory), open_store(directory) as held, open_store(url, create=True) as served:
            for kind, store, location in (("socket", held, directory), ("server", served, url)):
                for number in (signal.SIGINT, signal.SIGKILL):
                    print(
                        json.dumps({"store": kind, "signal": number.name} | stopping(store, location, number))
                    )
            alone = inserting(held, "alone")
            clients = start(held, directory, 2 * REPORT_QUERIES_AT_ONCE)
            try:
                beside = inserting(held, "beside")
            finally:
                for client in clients:
                    client.stop(signal.SIGKILL, -signal.SIGKILL)
            print(
                json.dumps({"insert_alone_s": round(alone, 3), "beside_runaways": round(beside / alone, 2)})
            )
        print(json.dumps({"store": "embedded", "signal": "SIGINT"} | stopping_embedded(directory)))


if __name__ == "__main__":
    main()
