"""`thieves` and `irqs`. Each host tells one story."""

import csv
import fnmatch
import io
import statistics
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from stallscope.common.globs import to_regex
from stallscope.schemas.rows import printable
from tests.analysis.synthetic import (
    MS,
    T0,
    WINDOW,
    Run,
    S,
    cpu,
    histogram,
    irq,
    life,
    pick,
    probe,
    stored,
    taken_by,
    thief,
    thread,
)

DB = "/system.slice/db.service"
HOSTILE = [
    *("a b", 'it\'s "x"', "one\ntwo", "<script>", "=1+1", "[red]", "\x1b[2J\x9b", "{since:Int64}", "a\\"),
    *("数据库数据库数据库", "\u202eevil", printable("café".encode()[:-1])),
]


def db1():
    run = Run("db1", labels={"rack": "r4"})
    for number, lengths in enumerate([[1000, 3000], [8000]]):
        timer = irq("local_timer", lengths)
        thieves = [
            thief(3, "hog", 3 * S, count=5),
            thief(2, "writer", 1 * S, pid=101, cgroup=DB),
            thief(0, "cc1", 500 * MS, cgroup="/build"),
            thief(0, "pool", 250 * MS, pid=101, cgroup=DB),
            taken_by("throttled", 100 * MS, DB),
            taken_by("irq", sum(lengths), "local_timer", len(lengths)),
        ]
        waits = histogram(1100, 1100, 5000)
        threads = [
            thread(1, "db", thieves, run_ns=2 * S, cgroup=DB, irqs=[timer], waits=waits, migrations=2),
            thread(2, "writer", [thief(3, "hog", 2 * S)], run_ns=1 * S, pid=101, cgroup=DB),
            thread(3, "hog", [thief(2, "writer", 700 * MS, pid=101, cgroup=DB)], run_ns=5 * S),
        ]
        cpus = [
            cpu(0, [timer, irq("eth0", [], number=24) | {"total_ns": 7}], steal_ns=1 * S),
            cpu(1, [irq("local_timer", [4000])], steal_ns=0),
        ]
        run.window(number, thread_windows=threads, cpu_windows=cpus)
    return [run]


def db2():
    """pid 101 again, on another host, and then once more after a restart."""
    victim = thread(1, "db", [thief(3, "hog", 1 * S)], run_ns=1 * S, cgroup=DB)
    labels = {"rack": "r5"}
    return [Run("db2", labels=labels).window(number, thread_windows=[victim]) for number in (0, 1)]


def sleepy():
    """Windows 0 to 5, without 3."""
    run = Run("sleepy")
    born = T0 + 4 * S
    run.window(
        0,
        thread_windows=[
            thread(2, "brief", run_ns=1 * S, sleep_ns=5 * S),
            thread(3, "sh", run_ns=1 * S),
            thread(4, "old", run_ns=1 * S, sleep_ns=0),
        ],
        thread_lives=[life(1, "dormant")],
    )
    run.window(1, thread_lives=[life(2, "brief", born), life(3, "sh")])
    run.window(
        2,
        thread_windows=[thread(2, "brief", run_ns=1 * S, sleep_ns=2 * S), thread(3, "job", run_ns=2 * S)],
        thread_lives=[life(2, "brief", born, exited_after_ns=3 * S)],
    )
    for number in (4, 5):
        reuser = thread(5, "new", run_ns=1 * S, pid=104, tid=104)
        run.window(number, thread_windows=[thread(3, "job", run_ns=2 * S), reuser])
    return [run]


def names():
    threads = [
        thread(n, name, [thief(50 + n, name, S, cgroup="/" + name * 9)], cgroup="/" + name * 9, unknown_ns=S)
        for n, name in enumerate(HOSTILE, 1)
    ]
    return [Run("names-" + "x" * 40).window(0, thread_windows=threads)]


def no_irqs():
    run = Run("plain", probes=[probe("sched"), probe("irq", "unavailable", "no tracepoint")])
    victim = thread(1, "app", [thief(2, "hog", S)], irq_ns=None, migrations=None)
    return [run.window(0, thread_windows=[victim], cpu_windows=[cpu(0, irq_ns=None)])]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with stored(
        tmp_path_factory.mktemp("thieves"), [*db1(), *db2(), *sleepy(), *names(), *no_irqs()]
    ) as store:
        yield store


def test_one_thread(cli):
    report = cli.json("thieves", "--host", "db1", "--tid", 101)
    split = pick(report["threads"], "run_ns", "wait_ns", "irq_ns", "migrations", "unit", "host_steal_share")
    assert split == [(4 * S, 9700 * MS, 12_000, 4, "db.service", 0.05)]
    assert pick(report["thieves"], "kind", "relation", "pid", "tid", "name", "stolen_ns", "count") == [
        ("task", "neighbour", 103, 103, "hog", 6 * S, 10),
        ("task", "own", 101, 102, "writer", 2 * S, 2),
        ("task", "neighbour", None, None, "cc1", 1 * S, 2),
        ("task", "own", 101, None, "pool", 500 * MS, 2),
        ("throttled", "quota", None, None, DB, 200 * MS, 2),
        ("irq", "interrupt", None, None, "local_timer", 12_000, 3),
    ]
    relations = [("neighbour", 7 * S), ("own", 2500 * MS), ("quota", 200 * MS), ("interrupt", 12_000)]
    assert pick(report["relations"], "relation", "stolen_ns") == relations
    waits = [("wait", 1024, 4), ("wait", 2048, 0), ("wait", 4096, 2)]
    assert pick(report["histograms"], "name", "from_ns", "count") == waits
    assert pick(report["percentiles"], "name", "p50_ns") == [
        ("on_cpu", None),
        ("off_cpu", None),
        ("wait", 1152),
    ]
    assert pick(report["irqs"], "name", "count", "avg_ns") == [("local_timer", 3, 4000)]
    assert report["warnings"] == []


@pytest.mark.parametrize("by", ["thread", "process", "comm", "cgroup", "host"])
def test_thieves_sum_to_wait_and_irq(cli, by):
    report = cli.json("thieves", "--top", 0, "--by", by, "--host", "db*")
    lost = sum(row["wait_ns"] + row["irq_ns"] for row in report["threads"])
    assert lost == 17_100 * MS + 12_000
    for table in ("thieves", "relations"):
        assert sum(row["stolen_ns"] for row in report[table]) == lost
    assert cli("thieves", "--by", by).out.count("\n") > 8


def test_top_limits_rows_and_not_victims(cli):
    report = cli.json("thieves", "--host", "db1", "--top", 1)
    assert pick(report["threads"], "comm") == [("db",)]
    assert pick(report["thieves"], "name", "stolen_ns") == [("hog", 10 * S)]
    assert report["omitted"] == {"threads": 2, "thieves": 5, "irqs": 0}
    assert "top 1 of 6" in cli("thieves", "--host", "db1", "--top", 1).out


def test_one_pid_on_two_hosts_or_in_two_runs_is_never_mixed(cli):
    report = cli.json("thieves", "--host", "db?", "--pid", 101, "--by", "process")
    processes = [("db1", "db", 2, 13_700 * MS), ("db2", "db", 1, S), ("db2", "db", 1, S)]
    assert pick(report["threads"], "host", "comm", "threads", "wait_ns") == processes
    hogs = [row for row in report["thieves"] if row["name"] == "hog"]
    assert pick(hogs, "host", "stolen_ns") == [("db1", 10 * S), ("db2", S), ("db2", S)]


def test_names_and_cgroups_merge_across_hosts(cli):
    report = cli.json("thieves", "--cgroup", "db.service", "--by", "comm")
    assert pick(report["threads"], "comm", "host", "hosts", "pid") == [
        ("db", None, 2, None),
        ("writer", "db1", 1, None),
    ]
    assert pick(report["thieves"][:1], "name", "hosts", "stolen_ns") == [("hog", 2, 12 * S)]
    report = cli.json("thieves", "--label", "rack=r4", "--by", "cgroup")
    assert pick(report["thieves"][:2], "name", "relation") == [("/", "neighbour"), ("db.service", "both")]


def test_a_cgroup_stands_for_those_below_it(cli):
    report = cli.json("thieves", "--host", "db1", "--cgroup", "/system.slice", "--table", "threads")
    assert pick(report["threads"], "comm") == [("db",), ("writer",)]
    assert "thieves" not in report


def test_sleep_without_rows_is_supplied_but_never_across_a_gap(cli):
    report = cli.json("thieves", "--host", "sleepy")
    assert sorted(pick(report["threads"], "tid", "comm", "run_ns", "sleep_ns")) == [
        (101, "dormant", 0, 50 * S),
        (102, "brief", 2 * S, 17 * S),
        (103, "job", 7 * S, 43 * S),
        (104, "new", 2 * S, 18 * S),
        (104, "old", 1 * S, 0),
    ]
    assert report["warnings"] == [
        "Not observed for part of the range: sleepy for 10.0s. That time is in no figure"
    ]


def test_a_thread_that_slept_since_before_the_range_is_found(cli):
    report = cli.json("thieves", "--host", "sleepy", "--pid", 101, "--since", "2026-03-01T03:00:45")
    assert pick(report["threads"], "comm", "sleep_ns", "irq_ns") == [("dormant", 2 * WINDOW, 0)]
    assert report["thieves"] == []
    covered = report["range"]
    assert (covered["since"], covered["until"]) == ("2026-03-01T03:00:40+00:00", "2026-03-01T03:01:00+00:00")


def test_a_renamed_thread_is_one_thread(cli):
    assert pick(cli.json("thieves", "--comm", "sh")["threads"], "comm", "run_ns") == [("job", 7 * S)]
    for gone in ("sh", "brief"):
        assert cli("thieves", "--comm", gone, "--since", "2026-03-01T03:00:40").status == 1


@pytest.mark.parametrize("filters", ["--comm db --comm dormant", "--pid 103 --since 2026-03-01T03:00:10"])
def test_too_many_threads_to_list_give_the_same_report(cli, monkeypatch, filters):
    listed = cli.json("thieves", *filters.split())
    monkeypatch.setattr("stallscope.analysis.shared.victims._MOST_LISTED", 0)
    assert cli.json("thieves", *filters.split()) == listed


def test_what_was_not_measured_is_not_zero(cli):
    report = cli.json("thieves", "--host", "plain")
    assert pick(report["threads"], "irq_ns", "migrations", "host_steal_share") == [(None, None, None)]
    assert "irq probe was unavailable on plain (no tracepoint)" in cli("irqs", "--host", "plain").err


def test_hostile_names_select_their_threads(cli):
    report = cli.json("thieves", *(f"--comm={name}" for name in HOSTILE), "--table", "thieves")
    assert sorted(row["name"] for row in report["thieves"]) == sorted(HOSTILE)


def test_hostile_names_stay_text(cli):
    table = cli("thieves", "--host", "names*", "--host", "db1", "--top", 0).out
    assert all(line.isprintable() and cell_len(line) <= 100 for line in table.split("\n"))
    assert all(shown in table for shown in ("[red]", "one\\ntwo", "\\x1b[2J", "caf\\xc3"))
    assert cli("thieves", "--format", "json").out.isascii()
    text = cli("thieves", "--host", "names*", "--format", "csv", "--table", "threads").out
    comms = [row["comm"] for row in csv.DictReader(io.StringIO(text))]
    assert len(comms) == len(HOSTILE) and {"'=1+1", 'it\'s "x"', "one\\ntwo"} <= set(comms)


def test_csv_names_each_of_several_tables(cli):
    blocks = cli("thieves", "--tid", 101, "--host", "db1", "--format", "csv").out.split("\n\n")
    tables = [next(csv.DictReader(io.StringIO(block)))["table"] for block in blocks]
    assert tables == ["threads", "thieves", "relations", "irqs", "histograms", "percentiles"]


def test_irqs(cli):
    timer, declined = cli.json("irqs", "--host", "db1")["irqs"]
    assert timer.pop("variance") == pytest.approx(statistics.pvariance([1000, 3000, 8000, 4000, 4000]))
    assert list(timer.values()) == ["db1", "irq", None, "local_timer", 5, 20_000, 1000, 4000, 8000]
    assert list(declined.values()) == ["db1", "irq", 24, "eth0", 0, 14, None, None, None, None]
    assert pick(cli.json("irqs", "--per-cpu", "--top", 2)["irqs"], "cpu", "count") == [(0, 3), (1, 2)]
    assert pick(cli.json("irqs", "--comm", "db")["irqs"], "total_ns") == [(12_000,)]
    assert "No interrupt" in cli("irqs", "--comm", "dormant").out


def test_live_reports_on_all_that_it_traced(cli, store, monkeypatch):
    asked = []
    live = SimpleNamespace(live_store=lambda ns, *_: asked.append(ns) or nullcontext(store))
    monkeypatch.setitem(sys.modules, "stallscope.workflows.live", live)
    assert cli.json("irqs", "--live", "30s")["range"]["duration_ns"] == 60 * S
    assert asked == [30 * S]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("thieves --comm writr", 1, "Did you mean 'writer'?"),
        ("irqs --comm writr", 1, "No thread matches --comm 'writr'"),
        ("thieves --cgroup db.servic", 1, f"Did you mean '{DB}'"),
        ("thieves --host db1 --pid 102", 1, "use --tid 102"),
        ("thieves --host slepy", 1, "Did you mean 'sleepy'?"),
        ("thieves --label rack=r9", 1, "rack=r4, rack=r5"),
        ("thieves --since 2026-03-02", 1, "the last from 2026-03-01 03:01:00"),
        ("thieves --until 2026-02-01", 1, "no data until 2026-02-01 00:00:00 (UTC)"),
        ("thieves --since soon", 2, "'soon' is not a time"),
        ("thieves --since 2h..1h --until 1m", 2, "Drop --until"),
        ("thieves --tz Mars", 2, "not a time zone"),
        ("thieves --label rack", 2, "NAME=VALUE"),
        ("thieves --pid 4294967397", 2, "out of range"),
        ("thieves --top -1", 2, "out of range"),
        ("thieves --table nope", 2, "--table"),
        ("thieves --format xml", 2, "--format"),
        ("thieves --live 1s --since 1h", 2, "takes no range"),
        ("irqs --per-cpu --pid 1", 2, "not stored by CPU"),
    ],
)
def test_bad_input(cli, arguments, status, message):
    result = cli(*arguments.split())
    assert (result.status, result.out) == (status, "")
    assert message in result.err


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.text("ab*?[]!-^\\.\né", max_size=6), st.text("ab-]\\\né", max_size=2)), min_size=20)
)
def test_globs_match_in_clickhouse_as_in_fnmatch(store, cases):
    cases = [*cases, ("[a-c]?", "bé"), ("[!a]", "\n"), ("[]]", "]"), ("[b-a]", "a"), ("[a]", "[a]")]
    (row,) = store.query(
        "SELECT arrayMap((name, regex) -> match(name, regex), {n:Array(String)}, {r:Array(String)}) AS fits",
        {"n": [name for _, name in cases], "r": [to_regex([glob]) for glob, _ in cases]},
    )
    assert row["fits"] == [name == glob or fnmatch.fnmatchcase(name, glob) for glob, name in cases]
