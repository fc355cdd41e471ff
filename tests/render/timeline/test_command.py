"""`stallscope timeline`: the list of switches, the choice of format, and bad input."""

import csv
import os
import sys

import pytest

from tests.analysis.synthetic import MS, T0, pick
from tests.analysis.timeline.scenes import Scene

pytestmark = pytest.mark.slow


def test_one_row_for_each_switch(cli, store):
    rows = cli.json("timeline", "--host", "shop")["switches"]
    fields = ("cpu", "comm", "sleep_ns", "wait_ns", "run_ns", "state", "waker_name", "next_comm")
    assert pick(rows, *fields) == [
        (1, "<idle>", None, None, None, None, None, "wal"),
        (1, "wal", None, 2 * MS, 5 * MS, "D", "irq36", "<idle>"),
        (1, "<idle>", None, None, 20 * MS, None, None, "api"),
        (1, "api", None, 22 * MS, 4 * MS, "S", "wal", "<idle>"),
        (0, "hog", None, None, None, "R", None, "child"),  # it ran before the recording began
        (0, "child", 0, 2 * MS, 3 * MS, "X", "hog", "hog"),
        (1, "<idle>", None, None, 55 * MS, None, None, "wal"),
    ]
    assert rows[0]["time"] == "2026-03-01T03:00:00.007+00:00"
    assert store.query("SELECT sum(switches) AS n FROM cpu_time WHERE host = 'shop'") == [{"n": len(rows)}]


def test_a_sleep_before_a_run_with_and_without_a_wait(cli, store):
    scene = Scene()
    scene.start(1, 0, 5, "napper")
    for asleep, woken, runs in ((2, 5, 6), (8, 12, 12)):
        scene.switch(asleep, 0, 5, 0, "S")
        scene.wake(woken, 0, 5)
        scene.switch(runs, 0, 0, 5)
    scene.switch(15, 0, 5, 0, "S")
    store.insert(scene.batches("napping", 20))
    rows = cli.json("timeline", "--host", "napping", "--tid", 5)["switches"]
    assert pick(rows[1:], "sleep_ns", "wait_ns", "run_ns") == [(3 * MS, MS, 2 * MS), (4 * MS, 0, 3 * MS)]


def test_the_table(cli):
    assert cli(
        "timeline", "--host", "shop", "--pid", 10, "--top", 1, "--tz", "Asia/Tokyo"
    ).out.splitlines() == [
        "shop, 2026-03-01 12:00:00 to 12:00:00 Asia/Tokyo (100ms)",
        "",
        "TIME            CPU     TID THREAD           SLEPT WAITED    RAN ST NEXT            WOKEN BY",
        "12:00:00.012000   1      11 wal                  - 2.00ms 5.00ms D  <idle>          irq36",
        "",
        "1 more; --top 0 shows all",
    ]


def test_hosts_share_one_order_of_time_and_names_stay_text(cli):
    result = cli("timeline", "--host", "shop", "--host", "hostile*", "--host", "summaries")
    lines = result.out.splitlines()[3:]
    assert [line[:15] for line in lines] == sorted(line[:15] for line in lines)
    assert len(lines) == 7 + 12 and all(line.isprintable() and len(line) <= 100 for line in lines)
    assert "Left out, because they have only summaries in this range: summaries" in result.err


def test_a_host_on_which_nothing_ran_has_every_format(cli, store, tmp_path):
    store.insert(Scene().batches("idle", 20))
    for name in ("a.html", "a.pftrace", "a.ktr", "a.json", "a.txt"):
        result = cli("timeline", "--host", "idle", "-o", tmp_path / name)
        assert result.status == 0 and "0 intervals" in result.err
    assert "counter" not in (tmp_path / "a.ktr").read_text()  # a group of zeros crashes the viewer


def test_the_format_comes_from_the_flag_or_else_the_extension(cli, tmp_path):
    assert cli("timeline", "--host", "hostile*", "-o", tmp_path / "a.CSV").out == ""
    with open(tmp_path / "a.CSV") as file:
        assert "'=1+1" in [row["comm"] for row in csv.DictReader(file)]
    cli("timeline", "--host", "shop", "-o", tmp_path / "b.html", "--format", "ktr")
    assert "KTRGRAPH" in (tmp_path / "b.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--host", "summaries"], 1, "stallscope capture"),
        (
            ["--host", "captured", "--since", f"{T0 // 10**9}.05..{T0 // 10**9}.07"],
            1,
            "--until 2026-03-01T03:00:00.1",
        ),
        (["--host", "shop", "--comm", "apu"], 1, "Did you mean 'api'?"),
        (["--host", "shop", "--comm", "api", "--since", f"{T0 // 10**9}.06"], 1, "only slept"),
        (["--host", "shop", "--host", "lossy", "--format", "ktr"], 2, "Pick one with --host: lossy, shop"),
    ],
)
def test_a_refusal_says_the_fix_and_leaves_the_old_file(cli, tmp_path, arguments, status, said):
    (folder := tmp_path / "out").mkdir()
    (folder / "a.html").write_text("old")
    result = cli("timeline", "-o", folder / "a.html", *arguments)
    assert (result.status, said in result.err) == (status, True), result.err
    assert os.listdir(folder) == ["a.html"] and (folder / "a.html").read_text() == "old"


def test_a_file_that_cannot_be_written_is_refused(cli, tmp_path):
    assert cli("timeline", "-o", tmp_path / "a.png").status == 2
    assert "Cannot write" in cli("timeline", "-o", tmp_path / "absent" / "a.html").err
    assert "Is a directory" in cli("timeline", "-o", tmp_path, "--format", "html").err


def test_too_many_rows_for_json_are_refused(cli, monkeypatch):
    monkeypatch.setattr("stallscope.analysis.timeline.report.MAX_DATA_ROWS", 5)
    assert (
        "7 switches, and the limit for json is 5" in cli("timeline", "--host", "shop", "--format", "json").err
    )


def test_perfetto_without_its_package_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "perfetto.protos.perfetto.trace", None)
    assert "stallscope[perfetto]" in cli("timeline", "-o", tmp_path / "a.pftrace").err
