import csv
import io
import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.analysis.rds.lanes import Lanes
from stallscope.common.errors import UsageError
from stallscope.schemas.tables.rds import Drop
from tests.analysis.rds.written import ACTIVE, failing, gappy, host, lane, printed
from tests.analysis.synthetic import MS, T0, Run, S, histogram, pick, probe, stored

pytestmark = pytest.mark.slow

DB1, DB2, CELL, V6 = "10.0.0.1", "10.0.0.2", "10.0.1.9", "fd00::2"
EVIL = "=1+1\x1b[31m\n"
LOST = {"losses": [{"probe": "rds", "name": "map_full", "count": 7}]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    senders = [{"pid": 7, "comm": EVIL, "count": 1000, "bytes": 100_000}]
    main = lane(DB1, DB2, senders=senders, send_times=histogram(*[MS] * 99, S))
    main |= {"rdma_reads": 9, "rdma_writes": 1, "rdma_read_bytes": 900, "rdma_write_bytes": 50, "drops": 2}
    main |= {"rdma_times": histogram(*[MS] * 9, S), "drop_reasons": [{"reason": Drop.CANCELLED, "count": 2}]}
    main |= gappy(MS, 7 * MS) | {"recv_msg": 200, "recv_bytes": 20_000}
    back = {"arrived_msg": 1000, "recv_msg": 700, "unread_timed": 10, "unread_ns": 30 * MS}
    side = lane(DB1, CELL, 4, sent=30, **failing("EAGAIN", 2))
    runs = [
        host("db1", [main, side], [main], None, [main, lane("fd00::1", V6, sent=5)]),
        host("db2", *[lane(DB2, DB1, sent=200, **back)] * 4),
        host("late", lane("10.0.7.1", "10.0.7.2", window_ns=40 * S), [], [], []),
        host("old", printed("10.0.5.1", DB2, 4, 5, 6, 7)),
        Run("web", [probe("rds", "unavailable", "The module rds is not loaded")]).window(0),
        Run("full", ACTIVE).window(0, health=LOST, rds_windows=[lane("10.0.6.1", CELL, ib_xmit=None)]),
        *(
            Run(name, ACTIVE).window(0, rds_addresses=[{"address": CELL}])
            for name in ("east-cell", "west-cell")
        ),
    ]
    with stored(tmp_path_factory.mktemp("counters"), runs) as opened:
        yield opened


def test_a_connection_has_its_counts_rates_peer_and_other_direction(cli):
    main, side, _ = cli.json("rds", "--host", "db1")["connections"]
    expected = {"peer_host": "db2", "send_msg": 3000, "send_xmit": 3021, "ib_xmit": 3000, "send_cqe": 3009}
    expected |= {"bytes": 300_000, "reverse_send_msg": 800, "completion_ns": MS}
    # The ten seconds that were not watched are in no rate.
    expected |= {"send_msg_per_s": 100, "trend": [100, 100, None, 100]}
    assert {name: main[name] for name in expected} == expected
    assert main["send_p99_ns"] == pytest.approx(MS, rel=0.125)
    assert pick([side], "errors", "trend", "reverse_send_msg") == [({"EAGAIN": 2}, [3, 0, None, 0], None)]


def test_reading_rdma_drops_and_gaps_are_in_every_view_and_null_where_not_measured(cli):
    expected = {"recv_msg": 600, "recv_bytes": 60_000, "rdma_reads": 27, "rdma_writes": 3, "rdma_bytes": 2850}
    expected |= {"drops": 6, "longest_gap_ns": 7 * MS, "rdma_p99_ns": pytest.approx(S, rel=0.125)}
    options = ("rds", "--host", "db1", "--peer", DB2)
    (main,) = cli.json(*options)["connections"]
    (step,) = cli.json(*options, "--interval", "1m")["series"]
    (cell,) = cli.json(*options, "--matrix")["matrix"]
    for row in (main, step, cell):
        assert {name: row[name] for name in expected} == expected
    assert pick([main], "gaps", "drop_reasons", "peer_recv_msg", "peer_unread_ns") == [
        (6, {"cancelled": 6}, 2800, 3 * MS)
    ]
    assert main["longest_gap_at"][18:21] == "1.5"
    (old,) = cli.json("rds", "--host", "old")["connections"]
    assert {old[name] for name in (*expected, "gaps", "drop_reasons", "longest_gap_at")} == {None}


def test_an_address_of_two_hosts_is_named_only_if_the_selection_settles_it(cli):
    def name(*hosts):
        return cli.json("rds", "--tos", 4, *hosts)["connections"][0]["peer_host"]

    assert (name(), name("--host", "db1", "--host", "east-*")) == (None, "east-cell")


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        (["--peer", DB1], [800]),
        (["--peer", "::ffff:10.0.0.1"], [800]),
        (["--peer", "FD00:0::2"], [5]),
        (["--local", "10.0.0.0/24", "--tos", 4, "--tos", 9], [30]),
        (["--local", "192.0.2.1"], []),
        (["--by", "host"], [3035, 800]),
        (["--by", "tos"], [3805, 30]),
        (["--by", "peer", "--top", 2], [3000, 800]),
    ],
)
def test_filters_and_groups(cli, options, sent):
    assert [row["send_msg"] for row in cli.json("rds", "--host", "db?", *options)["connections"]] == sent


def test_a_series_has_zero_when_quiet_and_no_row_when_not_watched(cli):
    rows = cli.json("rds", "--host", "db1", "--tos", 4, "--interval", "10s")["series"]
    assert [(row["time"][17:19], row["send_msg"]) for row in rows] == [("00", 30), ("10", 0), ("30", 0)]
    rows = cli.json("rds", "--host", "db1", "--by", "host", "--interval", "20s")["series"]
    assert pick(rows, "send_msg", "send_msg_per_s") == [(2030, 101.5), (1005, 100.5)]


def test_the_matrix_is_host_by_peer(cli):
    assert cli("rds", "--host", "db?", "--matrix").out.splitlines()[3:6] == [
        "FROM  db1  db2  10.0.1.9  fd00::2",
        "db1     ·  100         1     0.17",
        "db2    20    ·         ·        ·",
    ]


def test_funccount_keeps_quiet_rows_and_sorts_by_count(cli):
    assert cli("rds", "--host", "db1", "--tos", 4, "--until", T0 // S + 20, "--format", "funccount").out == (
        "2026 Mar  1 03:00:00: rate of calls for sendmsg, send_xmit, ib_xmit and send_cqe_handler. "
        "ctrl+c to stop\n"
        "--- 2026 Mar  1 03:00:10 ---\n"
        "[<10.0.0.1,10.0.1.9,4> 01send_msg] 30\n"
        "[<10.0.0.1,10.0.1.9,4> 03ib_xmits] 30\n"
        "[<10.0.0.1,10.0.1.9,4> 04send_cqe_handler] 33\n"
        "[<10.0.0.1,10.0.1.9,4> 02send_xmits] 37\n"
        "--- 2026 Mar  1 03:00:20 ---\n"
        "[<10.0.0.1,10.0.1.9,4> 01send_msg] 0\n"
        "[<10.0.0.1,10.0.1.9,4> 02send_xmits] 0\n"
        "[<10.0.0.1,10.0.1.9,4> 03ib_xmits] 0\n"
        "[<10.0.0.1,10.0.1.9,4> 04send_cqe_handler] 0\n"
    )


def test_what_was_not_measured_is_null(cli):
    rows = cli.json("rds", "--host", "old")["connections"]
    assert pick(rows, "send_msg", "transport", "bytes", "send_errors", "errors") == [(4, *[None] * 4)]
    report = cli.json("rds", "--host", "full")
    assert report["connections"][0]["ib_xmit"] is None
    assert "7 updates dropped" in report["warnings"][0] and "rds_rdma" in report["warnings"][1]


@pytest.mark.parametrize("view", [[], ["--stalls"], ["--matrix"], ["--interval", "10s"]])
def test_a_host_without_rds_is_unavailable_and_not_quiet(cli, view):
    result = cli("rds", "--host", "web", *view)
    assert "RDS is unavailable" in result.out and "The module rds is not loaded" in result.err


def test_funccount_prints_no_empty_blocks_for_a_host_without_rds(cli):
    result = cli("rds", "--host", "web", "--format", "funccount")
    assert (result.status, result.out) == (1, "") and "not loaded" in result.err


@pytest.mark.parametrize("view", [[], ["--by", "peer"], ["--tos", 0], ["--matrix"], ["--interval", "10s"]])
def test_tables_fit_and_names_stay_text(cli, view):
    lines = cli("rds", *view).out.splitlines()
    assert len(lines) > 5 and all(len(line) <= 100 and line.isprintable() for line in lines)


def test_a_name_is_no_formula_in_csv(cli):
    (row,) = csv.DictReader(io.StringIO(cli("rds", "--table", "senders", "--format", "csv").out))
    assert row["comm"] == "'=1+1\\x1b[31m\\n"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--peer", "10.8.0.256"], "--peer '10.8.0.256'"),
        (["--local", "db1"], "--local 'db1'"),
        (["--tos", "256"], "--tos '256'"),
        (["--tos", "-1"], "--tos '-1'"),
        (["--interval", "1s"], "10.0s or more"),
        (["--matrix", "--stalls"], "--matrix and --stalls"),
        (["--stalls", "--by", "tos"], "--by"),
        (["--table", "findings"], "no table findings"),
        (["--format", "funccount"], "--host: db1"),
        (["--watch", "--until", "5m"], "--until"),
    ],
)
def test_wrong_usage_is_refused_by_name(cli, options, named):
    result = cli("rds", *options)
    assert result.status == 2 and named in result.err


@given(st.one_of(st.text(), st.text("0123456789.:/af%"), st.ip_addresses().map(str)))
def test_any_text_is_a_filter_or_a_usage_error(text):
    try:
        (network,) = Lanes.parse([text], [], []).locals
    except UsageError as error:
        assert "--local" in str(error)
    else:
        assert str(ipaddress.ip_network(network)) == network
    try:
        assert Lanes.parse([], [], [text]).tos[0] in range(256)
    except UsageError as error:
        assert "--tos" in str(error)


@pytest.fixture
def three_refreshes(monkeypatch):
    pauses = []

    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("stallscope.analysis.rds.report.sleep", pause)


def test_watch_refreshes_until_interrupted(cli, three_refreshes):
    result = cli("rds", "--watch", "--host", "db2", "--since", T0 // S)
    assert result.status == 0 and result.out.count("Messages sent") == 3


def test_watch_waits_for_data(cli, three_refreshes):
    result = cli("rds", "--watch")
    assert (result.status, result.out, result.err.count("There is no data")) == (0, "", 3)


def test_watched_funccount_prints_each_block_once(cli, three_refreshes):
    options = ("rds", "--host", "db1", "--since", T0 // S, "--format", "funccount")
    assert cli(*options, "--watch").out == cli(*options).out


def test_a_range_inside_a_late_collectors_row_is_not_passed_off_as_quiet(cli):
    report = cli.json("rds", "--host", "late", "--since", T0 // S + 20)
    assert "fell behind on late, and stored up to 40.0s" in report["warnings"][0]
