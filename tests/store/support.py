"""Small batches, and other processes that hold a store."""

import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

from stallscope.schemas.batch import Batch, Header
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows, Text
from stallscope.schemas.tables.sched import THREAD_INTERVALS, THREAD_WINDOWS, State

SECOND = 10**9
DAY = 86_400 * SECOND
# Recent, since rows expire by their time.
START = (time.time_ns() // SECOND - 3600) * SECOND
HOSTILE = [
    "",
    "a b",
    "it's",
    '"',
    "\\",
    "\\'",
    "a\nb\t\0",
    "<script>",
    "\x1b[31m",
    "é😀",
    "{x:String}",
    "%s",
    "\\N",
]


def random_rows(table, count, generator):
    columns = {"time": START + np.arange(count)}
    for name, column in list(table.fields.items())[1:]:
        group = name.rpartition(".")[0]
        size = int(columns[group].sum()) if group else count
        if name in [nested.name for nested in table.nested]:
            columns[name] = generator.integers(0, 4, size)
        elif column.is_text:
            columns[name] = Text(generator.integers(0, len(HOSTILE), size).astype("u4"), HOSTILE)
        elif not isinstance(column.type, str):
            columns[name] = generator.choice(list(column.type), size)
        elif column.type in ("Bool", "Float64", "Time"):
            columns[name] = generator.integers(0, 2 if column.type == "Bool" else 2**60, size)
        else:
            limits = np.iinfo(column.dtype)
            columns[name] = generator.choice(np.array([limits.min, 1, limits.max], column.dtype), size)
    return Rows(table, columns)


def batch_of(host, *tables, run=1, sequence=0, retention=None, clock_offset_ns=0):
    tier = tables[0].table.tier
    if retention is None:
        retention = Retention.SUMMARY if tier is Tier.SUMMARY else Retention.DETAIL
    return Batch(Header(host, run, tier, sequence, retention, clock_offset_ns), tables)


def windows(host, seconds, start=START, **header):
    """One thread that waits 100 ns in each of these one-second windows."""
    records = [
        {"time": start + s * SECOND, "window_ns": SECOND, "thread": 1, "wait_ns": 100} for s in seconds
    ]
    return batch_of(host, Rows.from_records(THREAD_WINDOWS, records), **header)


def intervals(host, seconds, start=START, **header):
    """One thread that runs through each of these seconds."""
    records = [
        {"time": start + s * SECOND, "duration_ns": SECOND, "thread": 1, "state": State.RUN} for s in seconds
    ]
    return batch_of(host, Rows.from_records(THREAD_INTERVALS, records), **header)


def noise(host, sequence):
    """A quarter of a megabyte that does not compress."""
    times = START + sequence * 10**6 + np.arange(50_000)
    lengths = np.random.default_rng(sequence).integers(0, 2**40, len(times))
    rows = Rows(THREAD_INTERVALS, {"time": times, "duration_ns": lengths})
    return batch_of(host, rows, sequence=sequence, retention=Retention.KEEP)


def shown(store, host, view="thread_windows", also=None, start=START):
    """The second at which each of the host's rows starts, paired with the column `also` if given."""
    rows = store.query(
        f"SELECT intDiv(toUnixTimestamp64Nano(time) - {{start:Int64}}, {SECOND}) AS second,"
        f" {also or 0} AS also FROM {view} WHERE host = {{host:String}} ORDER BY time, also",
        {"host": host, "start": start},
    )
    return [(row["second"], row["also"]) if also else row["second"] for row in rows]


@contextmanager
def python(*arguments):
    """A process, and its first line of output. It is killed at the end."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line, "the process failed to start"
            yield process, line
        finally:
            process.kill()


@contextmanager
def holder(path, serve=True):
    """Another process that holds the store until its standard input is closed."""
    script = (
        "import sys\nfrom stallscope.store import open_store\n"
        f"with open_store(sys.argv[1], create=True, serve={serve}):\n"
        "    print('ready', flush=True)\n    sys.stdin.read()"
    )
    with python("-c", script, path) as (process, _):
        yield process


def seconds_by_class(store, host):
    rows = store.query(
        "SELECT toString(retention) AS class, sum(duration_ns) / 1e9 AS s FROM cpu_spans"
        " WHERE host = {host:String} GROUP BY class",
        {"host": host},
    )
    return {row["class"]: row["s"] for row in rows}
