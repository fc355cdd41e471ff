"""Made-up batches whose totals are easy to check."""

import time

import numpy as np

from stallscope.schemas.batch import Batch, Encoded, Header, encode
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.health import HEALTH
from stallscope.schemas.tables.sched import THREAD_INTERVALS, THREAD_WINDOWS, State

SECOND = 10**9
START = (time.time_ns() // SECOND - 7200) * SECOND


def _encoded(host, run, tier, sequence, tables):
    header = Header(host, run, tier, sequence, Retention[tier.name], 0)
    return Encoded(header, encode(Batch(header, tables)))


def summary(sequence, host="a", run=1, losses=None, threads=1, start=START, window_ns=SECOND):
    """One window, in which each thread ran for 1,000 ns."""
    window = {"time": start + sequence * window_ns, "window_ns": window_ns}
    lost = [{"probe": "collector", "name": name, "count": count} for name, count in (losses or {}).items()]
    ids = np.arange(1, threads + 1)
    columns = {**window, "time": np.full(threads, window["time"]), "thread": ids, "tid": ids, "pid": ids}
    tables = [
        Rows.from_records(HEALTH, [{**window, "source": "live", "losses": lost}]),
        Rows(THREAD_WINDOWS, {**columns, "comm": "worker", "run_ns": 1000, "sleep_ns": window_ns - 1000}),
    ]
    return _encoded(host, run, Tier.SUMMARY, sequence, tables)


def detail(sequence, host="a", run=1, rows=10, start=START, window_ns=SECOND):
    """Intervals with random times and lengths, so that they take about 7 bytes each."""
    random = np.random.default_rng(sequence)
    step = window_ns // rows
    threads = random.integers(1, 200, rows)
    columns = {
        "time": start + sequence * window_ns + np.arange(rows) * step + random.integers(0, step, rows),
        "thread": threads,
        "tid": threads,
        "comm": "worker",
        "duration_ns": random.integers(1, 2**16, rows),
        "state": State.RUN,
        "cpu": threads % 4,
    }
    return _encoded(host, run, Tier.DETAIL, sequence, [Rows(THREAD_INTERVALS, columns)])
