import re

import numpy as np
import pytest

from stallscope.common.times import sql_time
from stallscope.schemas.migrations import all_views
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.health import HEALTH, ProbeState
from stallscope.schemas.tables.sched import (
    CPU_WINDOWS,
    INTERRUPTS,
    THREAD_INTERVALS,
    THREAD_WINDOWS,
    ThiefKind,
)
from stallscope.schemas.views import public_views
from stallscope.store.values import bind
from tests.store.support import SECOND, START, batch_of


def view_of(store, host, table, record, view, columns):
    store.insert([batch_of(host, Rows.from_records(table, [{"time": START, **record}]))])
    return [tuple(row.values()) for row in store.query(f"SELECT {columns} FROM {view} WHERE host = '{host}'")]


def test_every_view_and_every_public_or_stored_column_is_described_in_the_store(store):
    views = store.query("SELECT name, comment FROM system.tables WHERE database = currentDatabase()")
    assert {view.name for view in all_views()} <= {row["name"] for row in views if row["comment"]}
    bare = "SELECT table, name FROM system.columns WHERE database = currentDatabase() AND comment = ''"
    internal = {row["name"] for row in views if row["comment"].startswith("Internal.")}
    assert [row for row in store.query(bare) if row["table"] not in internal] == []


def test_every_public_view_has_a_host_and_a_utc_time(embedded):
    for view in public_views():
        types = {row["name"]: row["type"] for row in embedded.query(f"DESCRIBE {view.name}")}
        assert "host" in types and types["time"] == "DateTime64(9, 'UTC')", view.name


def test_thefts_have_one_row_a_thief_and_null_for_no_id(embedded, host):
    thieves = [
        {"kind": ThiefKind.TASK, "thread": 8, "pid": 80, "tid": 81, "name": "hog", "ns": 70, "count": 2},
        {"kind": ThiefKind.IRQ, "name": "timer", "ns": 5, "count": 1},
    ]
    record = {"thread": 7, "tid": 70, "thieves": thieves}
    columns = "pid, tid, kind, thief_thread, thief_pid, thief_tid, thief_name, stolen_ns, count"
    assert view_of(embedded, host, THREAD_WINDOWS, record, "cpu_thefts", columns) == [
        (None, 70, "task", 8, 80, 81, "hog", 70, 2),
        (None, 70, "irq", None, None, None, "timer", 5, 1),
    ]


def test_thread_time_says_when_the_longest_wait_began(embedded, host):
    record = {"longest_wait_ns": 9, "longest_wait_offset_ns": -4}
    columns = "toUnixTimestamp64Nano(longest_wait_time), longest_block_time, irq_ns"
    assert view_of(embedded, host, THREAD_WINDOWS, record, "thread_time", columns) == [
        (START - 4, None, None)
    ]


def test_irq_time_has_no_extremes_without_a_count(embedded, host):
    irqs = [
        {"name": "eth0", "irq": 0, "total_ns": 3},
        {"name": "timer", "count": 2, "min_ns": 1, "max_ns": 4},
    ]
    assert view_of(embedded, host, CPU_WINDOWS, {"irqs": irqs}, "irq_time", "name, irq, min_ns, max_ns") == [
        ("eth0", 0, None, None),
        ("timer", None, 1, 4),
    ]


def test_an_interrupt_on_an_idle_cpu_has_no_thread(embedded, host):
    assert view_of(embedded, host, INTERRUPTS, {"cpu": 0}, "irq_spans", "cpu, thread") == [(0, None)]


def test_health_keeps_lost_events_and_dropped_batches_apart(embedded, host):
    record = {
        "probes": [
            {"name": "sched"},
            {"name": "rds", "state": ProbeState.UNAVAILABLE, "reason": "no module"},
        ],
        "losses": [
            {"probe": "sched", "name": "ring_full", "count": 5},
            {"probe": "collector", "name": "spool_detail", "count": 2},
        ],
        "labels": [{"name": "rack", "value": "r4"}],
    }
    columns = "probes['rds'], probe_reasons, lost_events, dropped_batches, losses['sched.ring_full'], labels"
    assert view_of(embedded, host, HEALTH, record, "collector_health", columns) == [
        ("unavailable", {"rds": "no module"}, 5, 2, 5, {"rack": "r4"})
    ]


@pytest.mark.parametrize(
    ("table", "view"), [(THREAD_WINDOWS, "thread_time"), (THREAD_INTERVALS, "sched_intervals")]
)
def test_views_read_only_the_hosts_times_and_columns_asked_for(embedded, host, table, view):
    rows = Rows(table, {"time": START + np.arange(100_000) * (SECOND // 100)})
    embedded.insert([batch_of(f"{host}-{name}", rows) for name in "abc"])

    def reading(condition):
        sql = f"EXPLAIN indexes = 1, header = 1 SELECT sum(tid) FROM {view} WHERE {condition}"
        steps = "\n".join(row["explain"] for row in embedded.query(sql)).split("ReadFromMergeTree")
        return next(step for step in steps if f".{table.name}_data)" in step)

    def granules(condition):
        return int(re.search(r"PrimaryKey.*?Granules: (\d+)/", reading(condition), re.DOTALL)[1])

    everyone, one = f"startsWith(host, '{host}')", f"host = '{host}-b'"
    early = bind("time < {until:String}", {"until": sql_time(START + 60 * SECOND)})
    assert granules(one) < granules(everyone) / 2
    assert granules(f"{one} AND {early}") < granules(one) / 2
    assert granules(f"{everyone} AND {early}") < granules(everyone) / 2
    assert "tid" in reading(one) and "cgroup" not in reading(one)
