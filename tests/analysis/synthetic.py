"""Small written-out recordings for the tests of reports.

    run = Run("db1")
    run.window(0, thread_windows=[thread(1, "victim", run_ns=4 * S, thieves=[thief(2, "hog", 6 * S)])])
    store.insert(run.batches)

Window n covers the ten seconds from T0 + 10 n.
"""

import itertools
from contextlib import contextmanager

import numpy as np

from stallscope.schemas.batch import Batch, Header
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.histogram import bucket_of
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.health import ProbeState
from stallscope.schemas.tables.sched import IrqKind, ThiefKind
from tests.store.servers import new_store

MS = 10**6
S = 10**9
WINDOW = 10 * S
T0 = 1_772_334_000 * S  # 2026-03-01 03:00:00 UTC, a Sunday

_run_ids = itertools.count(1)


def probe(name, state="active", reason=""):
    return {"name": name, "state": ProbeState[state.upper()], "reason": reason}


class Run:
    """One collector's run. Each window becomes one summary batch, with its health row."""

    def __init__(self, host, probes=None, labels=None, clock_offset_ns=T0 - 1000 * S):
        self.host = host
        self.id = next(_run_ids)
        self.probes = probes or [probe("sched"), probe("irq")]
        self.labels = [{"name": name, "value": value} for name, value in (labels or {}).items()]
        self.clock_offset_ns = clock_offset_ns
        self.batches = []

    def window(self, number, health=None, **tables):
        """Adds a window. `tables` maps a table's name to its records, which need no time or length."""
        edges = {"time": T0 + number * WINDOW, "window_ns": WINDOW}
        described = {"kernel": "6.1.0", "machine": "x86_64", "cpus": 2, "version": "0.1.0", "source": "live"}
        described |= {"detail": "off", "probes": self.probes, "labels": self.labels}
        tables["health"] = [described | (health or {})]
        rows = [
            Rows.from_records(all_tables()[name], [edges | record for record in records])
            for name, records in tables.items()
            if records
        ]
        header = Header(
            self.host, self.id, Tier.SUMMARY, len(self.batches), Retention.KEEP, self.clock_offset_ns
        )
        self.batches.append(Batch(header, rows))
        return self


def _identity(number, comm, columns):
    return {"thread": number, "pid": 100 + number, "tid": 100 + number, "comm": comm, "cgroup": "/"} | columns


def thread(number, comm, thieves=(), **columns):
    """Thread n has pid and tid 100 + n. Its wait and irq follow from its thieves, and it sleeps the rest."""
    irq_ns = sum(t["ns"] for t in thieves if t["kind"] in (ThiefKind.IRQ, ThiefKind.SOFTIRQ))
    row = {"irq_ns": irq_ns, "wait_ns": sum(t["ns"] for t in thieves) - irq_ns, "migrations": 0} | columns
    awake = sum(row.get(part) or 0 for part in ("run_ns", "irq_ns", "wait_ns", "blocked_ns", "unknown_ns"))
    return _identity(number, comm, {"sleep_ns": WINDOW - awake, "thieves": list(thieves)} | row)


def life(number, comm, observed_from=T0, **columns):
    return _identity(number, comm, {"observed_from": observed_from} | columns)


def thief(number, comm, ns, count=1, **columns):
    """A task. Number 0, with pid and tid 0, is a fold."""
    row = _identity(number, comm, columns if number else {"pid": 0, "tid": 0} | columns)
    return row | {"kind": ThiefKind.TASK, "name": comm, "ns": ns, "count": count}


def taken_by(kind, ns, name="", count=1):
    """Any thief but a task."""
    return {"kind": ThiefKind[kind.upper()], "name": name, "ns": ns, "count": count}


def irq(name, lengths, number=None, kind="irq"):
    return {
        "kind": IrqKind[kind.upper()],
        "irq": number,
        "name": name,
        "count": len(lengths),
        "total_ns": sum(lengths),
        "sum_ns": sum(lengths),
        "min_ns": min(lengths, default=0),
        "max_ns": max(lengths, default=0),
        "sum_squares": float(sum(length**2 for length in lengths)),
    }


def cpu(number, irqs=(), **columns):
    irq_ns = sum(row["total_ns"] for row in irqs)
    return {"cpu": number, "irq_ns": irq_ns, "idle_ns": WINDOW - irq_ns, "irqs": list(irqs)} | columns


def histogram(*lengths):
    buckets, counts = np.unique(bucket_of(np.array(lengths)), return_counts=True)
    return [{"bucket": b, "count": c} for b, c in zip(buckets.tolist(), counts.tolist(), strict=True)]


@contextmanager
def stored(folder, runs):
    """A real store that holds these runs."""
    with new_store(folder) as store:
        store.insert([batch for run in runs for batch in run.batches])
        yield store


def pick(rows, *fields):
    return [tuple(row[field] for field in fields) for row in rows]
