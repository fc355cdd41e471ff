import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from stallscope.schemas.limits import Limits
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.sched import THREAD_WINDOWS
from stallscope.store import QueryFailed, open_store
from tests.store.support import HOSTILE, SECOND, START, batch_of, intervals, random_rows, shown, windows


def test_every_column_of_every_table_comes_back_as_it_went_in(store, host):
    generator = np.random.default_rng(1)
    for table in all_tables().values():
        rows = random_rows(table, 20, generator)
        store.insert([batch_of(host, rows.take(part)) for part in (np.arange(7), np.arange(7, 20))])
        times = [name for name, column in table.fields.items() if column.type == "Time"]
        as_ns = ", ".join(f"toUnixTimestamp64Nano({name}) AS {name}" for name in times)
        found = store.query(
            f"SELECT * REPLACE ({as_ns}) FROM {table.name} WHERE host = {{host:String}} ORDER BY time",
            {"host": host},
        )
        expected = rows.records()
        for record in expected:
            for group in table.nested:
                items = record.pop(group.name)
                record |= {f"{group.name}.{c.name}": [item[c.name] for item in items] for c in group.columns}
        assert [{name: row[name] for name in expected[0]} for row in found] == expected, table.name


@pytest.mark.parametrize("count", [256, 257, 65_537])
def test_text_survives_each_width_of_dictionary(embedded, host, count):
    ids = np.arange(count)
    rows = Rows(THREAD_WINDOWS, {"time": np.full(count, START), "thread": ids, "comm": map(str, ids)})
    embedded.insert([batch_of(host, rows)])
    matching = "SELECT countIf(comm = toString(thread)) AS n FROM thread_windows WHERE host = {host:String}"
    assert embedded.query(matching, {"host": host}) == [{"n": count}]


def test_parameters_stay_values(store):
    moment = datetime(2026, 1, 2, 3, 4, 5, 678, UTC)
    cases = [
        *(("String", text) for text in [*HOSTILE, "'); DROP TABLE runs_data; --"]),
        ("Array(String)", HOSTILE),
        ("Array(UInt64)", []),
        ("Array(Nullable(Int64))", [None, -(2**63)]),
        ("Array(Tuple(String, UInt64))", [("a')", 2**64 - 1)]),
        ("Map(UInt8, Array(Float64))", {1: [0.5]}),
        ("Nullable(String)", None),
        ("Bool", True),
        ("DateTime64(9, 'UTC')", moment),
        ("Array(DateTime64(9, 'UTC'))", [moment, datetime(1970, 1, 1, tzinfo=UTC)]),
    ]
    sql = "SELECT " + ", ".join(f"{{p{n}:{kind}}} AS c{n}" for n, (kind, _) in enumerate(cases))
    (row,) = store.query(sql, {f"p{n}": value for n, (_, value) in enumerate(cases)})
    assert list(row.values()) == [value for _, value in cases]
    assert store.query("SELECT '{a:String}' AS {b:Identifier}", {"b": "x` \\"}) == [{"x` \\": "{a:String}"}]


def test_a_fleets_worth_of_ids_fits_in_a_parameter(store):
    ids = np.arange(2**63, 2**63 + 50_000, dtype=np.uint64)
    sql = "SELECT length({ids:Array(UInt64)}) AS n, {last:UInt64} IN {ids:Array(UInt64)} AS found"
    assert store.query(sql, {"ids": ids, "last": ids[-1]}) == [{"n": 50_000, "found": 1}]


def test_results_keep_their_types(store):
    (row,) = store.query(
        "SELECT 1.0 AS one, nan AS bad, -inf AS low, CAST((1, 2) AS Tuple(a Int8, b Float64)) AS t"
    )
    assert type(row["one"]) is float and math.isnan(row["bad"]) and row["low"] == -math.inf
    assert repr(row["t"]) == "(1, 2.0)"
    assert store.query("SELECT 1 WHERE 0") == []


def test_a_query_cannot_write(store):
    with pytest.raises(QueryFailed, match="readonly"):
        store.query("TRUNCATE TABLE imports_data")


def test_rows_count_once_however_they_are_redelivered(store, host):
    first, second = intervals(host, [0, 1]), intervals(host, [1, 2], sequence=1)
    store.insert([first, first, second])
    assert shown(store, host, "sched_intervals") == [0, 1, 2]
    store.insert([second])
    assert shown(store, host, "sched_intervals") == [0, 1, 2]


def test_a_clock_that_steps_back_overwrites_nothing(embedded, host):
    embedded.insert([windows(host, [0]), windows(host, [0], sequence=1, clock_offset_ns=-SECOND)])
    assert shown(embedded, host) == [0, 0]


def test_a_batch_is_listed_with_its_first_arrival(store, host):
    batch = windows(host, [2, 3], sequence=7)
    store.insert(
        [batch, windows(host, [4], sequence=8)], sent_ns=[START + 5, None], received_ns=[START + 9, START]
    )
    store.insert([batch], sent_ns=[START + 60 * SECOND])
    after = ", ".join(
        f"toUnixTimestamp64Nano({name}) - {START}" for name in ("time", "end", "sent", "received")
    )
    rows = store.query(f"SELECT tier, sequence, rows, {after} FROM batches WHERE host = '{host}' ORDER BY 2")
    assert [list(row.values()) for row in rows] == [
        ["summary", 7, 2, 2 * SECOND, 4 * SECOND, 5, 9],
        ["summary", 8, 1, 4 * SECOND, 5 * SECOND, None, 0],
    ]


def test_threads_can_share_a_store(store, host):
    def insert_and_read(second):
        store.insert([windows(host, [second], sequence=second)])
        return second in shown(store, host)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(insert_and_read, range(6)))
    assert shown(store, host) == list(range(6))


def test_a_report_reads_what_the_views_show_with_an_overlap_and_without(tmp_path):
    sql = """SELECT w.run AS run, count() AS n, {text:String} AS text FROM thread_windows AS w
        WHERE time IN (SELECT time FROM thread_windows) GROUP BY run ORDER BY run"""
    with open_store(str(tmp_path), create=True) as store:
        for run, numbers, counts in ((1, range(4), [4]), (2, range(2, 5), [4, 1])):
            store.insert([windows("a", numbers, run=run)] * 2)
            with store.limited(Limits()) as report:
                rows = report.query(sql, {"text": "FROM health"})
            assert rows == store.query(sql, {"text": "FROM health"})
            assert [row["n"] for row in rows] == counts


def test_a_later_run_is_hidden_while_an_earlier_one_covers_it(store, host):
    later = [windows(host, range(2, 6), run=2), intervals(host, [2, 5], run=2)]
    namesake = windows(f"{host}-b", range(2, 6), run=2)
    store.insert([*later, namesake, windows(host, [3], run=3), windows(host, [6], run=4)])
    store.insert([windows(host, range(4), run=9)])
    assert shown(store, host, "thread_time", "run") == [
        (0, 9),
        (1, 9),
        (2, 9),
        (3, 9),
        (4, 2),
        (5, 2),
        (6, 4),
    ]
    assert shown(store, host, "sched_intervals") == [5]
    assert shown(store, f"{host}-b") == [2, 3, 4, 5]
