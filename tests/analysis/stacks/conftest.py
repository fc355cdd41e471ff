"""A small fleet, for the tests of the report."""

import pytest

from stallscope.collector.probes.stacks.catalog import Stack
from stallscope.schemas.batch import Batch, Header
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.stacks import StackState
from tests.analysis.synthetic import MS, T0, WINDOW, Run, S, probe, stored, thread

HOSTILE = "</script><img src=x onerror=alert(1)>\n\x1b[31m"


def stack(sites, state="blocked", syscall="io_submit", comm="db", number=1, **figures):
    found = Stack.of(sites.split(";")) if "+" in sites else Stack(0, 1, sites)
    names = {"thread": number, "pid": 100 + number, "tid": 100 + number, "comm": comm, "cgroup": f"/{comm}"}
    fields = {name: getattr(found, name) for name in ("variant", "reason", "frames", "sites")}
    return (
        names | fields | {"stack": found.id, "state": StackState[state.upper()], "syscall": syscall} | figures
    )


def lock(offset, **columns):
    return stack(f"__schedule+0x1;down_write+0x2;ext4_file_write_iter+{offset} [ext4];submit+0x4", **columns)


def disk(**columns):
    return stack("__schedule+0x1;io_schedule+0x2;submit+0x5", **columns)


def collector(host, rules="blocked,submit,rate=2000"):
    return Run(host, [probe("sched"), probe("stacks", reason=rules)])


def detail(run, pieces, **span):
    tables = {"stack_intervals": pieces, "cpu_spans": [{"cpu": 0, "known": True, **span}]}
    rows = [Rows.from_records(all_tables()[name], records) for name, records in tables.items()]
    run.batches.append(
        Batch(Header(run.host, run.id, Tier.DETAIL, 0, Retention.KEEP, run.clock_offset_ns), rows)
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    db1, db2 = collector("db1"), collector("db2")
    db1.window(
        0,
        health={"losses": [{"probe": "stacks", "name": "stack_rate", "count": 5}]},
        thread_windows=[thread(1, "db", cgroup="/db")],
        stack_windows=[
            lock("0x3", count=60, blocked_ns=500 * MS, wait_ns=100 * MS, longest_ns=30 * MS),
            disk(count=2, blocked_ns=3 * S),
            disk(state="preempted", reason="preempted", count=1, wait_ns=100 * MS),
            stack("no stack: rate cap", count=5, blocked_ns=200 * MS),
        ],
    )
    db2.window(
        0,
        thread_windows=[thread(1, "db", cgroup="/db"), thread(2, HOSTILE)],
        stack_windows=[
            lock("0x9", count=40, blocked_ns=1 * S),
            stack(f"{HOSTILE}+0x1", syscall="fsync", comm=HOSTILE, number=2, count=3, blocked_ns=100 * MS),
        ],
    )
    pieces = [
        disk(time=T0 + 1 * S, duration_ns=1 * S),
        disk(time=T0 + 2 * S, duration_ns=5 * MS, earlier_ns=1 * S, woken=True, ended=True),
        lock("0x3", time=T0 + 3 * S, duration_ns=2 * S),
    ]
    detail(db1, pieces, time=T0, duration_ns=WINDOW // 2)
    with stored(tmp_path_factory.mktemp("fleet"), [db1, db2, Run("plain").window(0)]) as store:
        yield store
