"""`hosts`, the warnings about loss that every report shares, and `sql`."""

import io
import sys
import time

import pytest

from tests.analysis.synthetic import T0, WINDOW, Run, S, pick, probe, stored, thread

DAY = 8640  # windows
PAST = ("--until", "2026-03-01T03:01:00")


def windows(host, numbers, health=None, **described):
    made = Run(host, **described)
    for number in numbers:
        made.window(number, health if number == numbers[-1] else None, thread_windows=[thread(1, "=1+1\n")])
    return made


def lost(probe, name, count):
    return {"probe": probe, "name": name, "count": count}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    losses = [
        lost("sched", "ring_full", 7),
        lost("rds", "map_full", 2),
        lost("collector", "spool_summary", 1),
    ]
    lossy = windows("lossy", range(6), {"losses": losses})
    del lossy.batches[2:4]
    headless = windows("headless", range(6))
    del headless.batches[0]
    stepped = windows("stepped", range(3))
    stepped.clock_offset_ns += WINDOW
    stepped.window(4).window(5)
    runs = [
        windows(
            "fine",
            range(6),
            labels={"rack": "r4"},
            probes=[probe("sched"), probe("rds", "unavailable", "no rds")],
        ),
        windows("done", range(2), {"last": True}),
        windows("dead", [-2 * DAY], labels={"rack": "r4"}),
        windows("trace", range(6), {"source": "ftrace"}),
        windows("twice", range(6)),
        windows("twice", range(2, 4)),
        *(lossy, headless, stepped),
    ]
    with stored(tmp_path_factory.mktemp("hosts"), runs) as store:
        (batch,) = windows("skewed", [5]).batches
        store.insert([batch], sent_ns=[T0 + 62 * S], received_ns=[T0 + 57 * S])
        store.insert(windows("now", [(time.time_ns() - T0) // WINDOW - 1]).batches)
        yield store


def test_hosts(cli):
    report = cli.json("hosts", *PAST)
    assert pick(report["hosts"], "host", "status", "observed_ns", "lost_events", "lost_batches") == [
        ("dead", "silent", 0, None, None),
        ("headless", "live", 50 * S, 0, 1),
        ("lossy", "live", 40 * S, 9, 2),
        ("done", "stopped", 20 * S, 0, 0),
        ("fine", "live", 60 * S, 0, 0),
        ("skewed", "live", 10 * S, 0, 0),
        ("stepped", "live", 50 * S, 0, 0),
        ("trace", "imported", 60 * S, 0, 0),
        ("twice", "live", 60 * S, 0, 0),
    ]
    by_name = {row["host"]: row for row in report["hosts"]}
    assert by_name["dead"]["last_seen"] == "2026-02-27T03:00:10+00:00"
    assert by_name["fine"]["probes"]["rds"] == {"state": "unavailable", "reason": "no rds"}
    assert pick([by_name["skewed"], by_name["fine"]], "lag_ns", "skew_ns") == [(2 * S, 5 * S), (None, None)]
    assert pick(report["gaps"], "host", "since", "duration_ns") == [
        ("lossy", "2026-03-01T03:00:20+00:00", 20 * S)
    ]
    assert pick(report["losses"], "name", "count") == [
        ("ring_full", 7),
        ("map_full", 2),
        ("spool_summary", 1),
    ]
    assert len(report["warnings"]) == 4
    shown = cli("hosts", *PAST).out
    assert "no rds" in shown and "rack=r4" in shown and max(map(len, shown.splitlines())) <= 100


def test_the_default_range_follows_the_selected_hosts(cli):
    statuses = dict(pick(cli.json("hosts")["hosts"], "host", "status"))
    assert (statuses["now"], statuses["fine"], statuses["done"]) == ("live", "silent", "stopped")
    report = cli.json("hosts", "--label", "rack=r4", "--tz", "Asia/Kolkata")
    assert pick(report["hosts"], "host") == [("dead",), ("fine",)]
    assert report["range"]["until"] == "2026-03-01T08:31:00+05:30"


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ("lossy", ["7 events dropped because a CPU's ring was full", "2 summary batches", "lossy for 20.0s"]),
        ("fine", ["irq probe was not recorded on fine"]),
        ("twice", ["Two runs overlap under the name twice"]),
        ("stepped", []),
        ("trace done dead", ["done for 40.0s", "no data in this range from dead"]),
    ],
)
def test_a_report_names_the_loss_that_touches_it(cli, hosts, expected):
    warnings = cli.json("thieves", *(f"--host={host}" for host in hosts.split()), *PAST)["warnings"]
    assert len(warnings) == len(expected), warnings
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True)), warnings


def test_loss_outside_the_range_is_not_named(cli):
    assert cli.json("thieves", "--host", "lossy", "--until", "2026-03-01T03:00:20")["warnings"] == []
    assert cli.json("thieves", "--host", "headless", "--since", "2026-03-01T03:00:30")["warnings"] == []


def test_sql(cli, monkeypatch):
    query = "SELECT comm, 1 AS n, n, -2 AS m, nan AS x, [1] AS a FROM thread_windows LIMIT 1"
    assert cli.json("sql", query)["rows"] == [
        {"comm": "=1+1\n", "n": 1, "n_": 1, "m": -2, "x": None, "a": [1]}
    ]
    assert cli("sql", query, "--format", "csv").out == "comm,n,n_,m,x,a\n'=1+1\\n,1,1,-2,,[1]\n"
    assert cli("sql", "SELECT 1 AS n WHERE 0", "--format", "csv").out == "n\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(query.encode())))
    assert cli("sql", "-").out == "comm    n  n_   m  x  a\n=1+1\\n  1   1  -2  -  [1]\n"


def test_sql_schema(cli):
    report = cli.json("sql", "--schema")
    assert {"thread_time", "cpu_thefts"} <= {row["view"] for row in report["views"]}
    assert report["fields"] and all(row["meaning"] for row in report["fields"])
    assert cli("sql", "--schema", "cpu_thefts").out.startswith("cpu_thefts: ")


@pytest.mark.parametrize("arguments", [[], ["SELEC 1"], ["DROP TABLE health"], ["--schema", "nope"]])
def test_bad_sql(cli, arguments):
    result = cli("sql", *arguments)
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("error: ")


def test_the_row_of_totals_is_shown_or_its_absence_is_named(cli):
    query = "SELECT number % 2 AS odd, count() AS n FROM numbers(5) GROUP BY odd WITH TOTALS ORDER BY odd"
    report = cli.json("sql", query)
    assert (pick(report["rows"], "odd", "n"), report["totals"]) == ([(0, 3), (1, 2)], [{"odd": 0, "n": 5}])
    assert cli("sql", query).out.endswith("Totals\nodd  n\n  0  5\n")
    csv = cli("sql", query, "--format", "csv")
    assert csv.out == "odd,n\n0,3\n1,2\n" and "WITH TOTALS" in csv.err


@pytest.mark.parametrize("report", ["hosts", "thieves", "captures"])
@pytest.mark.parametrize(
    ("since", "offer"), [("15", "15m"), ("20261225", "2026-12-25"), ("0", None), ("1772334000", None)]
)
def test_an_implausible_epoch_is_kept_but_named(cli, report, since, offer):
    found = cli.json(report, "--host", "fine", "--since", since)
    doubts = [warning for warning in found["warnings"] if "epoch seconds" in warning]
    assert [warning.rpartition("write ")[2] for warning in doubts] == ([offer] if offer else [])
    assert report == "captures" or found["range"]["since"] == "2026-03-01T03:00:00+00:00"


def test_an_implausible_epoch_is_named_where_it_leaves_no_data(cli):
    assert "write 2026-12-25" in cli("thieves", "--until", "20261225").err
    assert "write 15m" in cli("compare", "--comm", "*", "--baseline", "15..30").err


def test_an_empty_cgroup_is_refused(cli):
    result = cli("thieves", "--cgroup", "")
    assert (result.status, result.out) == (2, "") and "--cgroup is empty" in result.err
