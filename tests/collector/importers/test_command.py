"""`stallscope import` with text traces, and the exports that it reads back."""

import gzip
import subprocess
from itertools import islice

import pytest

from benchmarks.import_speed import busy_host
from stallscope.collector.importers import replay
from stallscope.workflows import trace_files
from tests.collector.importers.support import BASIC, FREEBSD, FUNCCOUNT, SAMPLES, Imported, line, switch, wake
from tests.tracing import STALLSCOPE

pytestmark = pytest.mark.waits


def rows(cli, query):
    return cli.json("sql", query)["rows"]


def test_a_trace_is_stored_once_and_reports_say_what_it_lacks(cli, saved):
    path = saved([*BASIC[:2], "gar\x1bbage\n", line(20, 2, "cpu_idle: state=1"), *BASIC[2:]])
    first, again = (cli("import", path, "--host", "once") for _ in range(2))
    assert "imported" in first.out and "already stored" in again.out and "imported" not in again.out
    for note in ("4 switches, 1 wake-ups", "1 cpu_idle", "line 3: gar\\x1bbage", "2000-01-01"):
        assert note in first.err
    report = cli.json("thieves", "--host", "once", "--tid", 1)
    (thread,) = report["threads"]
    assert [thread[name] for name in ("wait_ns", "irq_ns", "migrations", "pid")] == [40_000, None, None, None]
    for warning in ("irq probe was off", "did not record process ids", "could not be read"):
        assert warning in " ".join(report["warnings"])


def test_undated_traces_never_hide_each_other(cli, saved):
    one, other = saved(BASIC, "one"), saved(BASIC[:-1], "other")
    assert len({text.split()[0] for text in cli("import", one, other).out.splitlines()}) == 2
    assert cli("import", one, "--host", "twice").status == 0
    refused = cli("import", other, "--host", "twice")
    assert refused.status == 1 and "Another run of the host twice" in refused.err
    placed = cli("import", other, "--host", "twice", "--start", "2024-05-01T12:00", "--tz", "+02:00")
    assert "2024-05-01T10:00:00Z" in placed.out


def test_a_failed_import_leaves_nothing(cli, saved):
    result = cli("import", saved(BASIC), saved(["no trace\n"], "bad"), "--host", "failed")
    assert result.status == 1 and "no known format" in result.err
    assert rows(cli, "SELECT count() AS n FROM thread_time WHERE host = 'failed'") == [{"n": 0}]


def test_a_trace_that_an_older_release_cut_otherwise_gains_nothing(cli, saved, monkeypatch):
    path = saved([*BASIC, switch(2_500_000, 2, "S", 0)])
    listing = "SELECT tier, sequence, rows FROM batches WHERE host = 'recut' ORDER BY tier, sequence"
    with monkeypatch.context() as older:
        older.setattr(replay, "WINDOWS", ())
        assert "imported" in cli("import", path, "--host", "recut").out
    before = rows(cli, listing)
    assert len(before) < len(Imported(path.read_bytes()).batches)
    again = cli("import", path, "--host", "recut")
    assert "already stored" in again.out and "imported" not in again.out
    assert rows(cli, listing) == before


def test_an_implausible_start_is_kept_but_named(cli, saved):
    placed = cli("import", saved(BASIC), "--host", "early", "--start", "20240501")
    assert placed.status == 0 and "1970-08-23" in placed.out and "write 2024-05-01" in placed.err


def test_start_is_for_one_trace(cli, saved):
    assert cli("import", saved(BASIC, "one"), saved(FREEBSD, "two"), "--start", "1h").status == 2


def test_a_long_import_shows_progress(cli, saved, monkeypatch):
    monkeypatch.setattr(trace_files, "QUIET_FOR_S", 0)
    errors = cli("import", saved(BASIC), "--host", "slow").err
    assert "trace.txt: 100%" in errors and "Storing" in errors


def test_a_long_gzip_on_standard_input_goes_into_a_new_store(tmp_path):
    command = [STALLSCOPE, "import", "-", "--store", tmp_path / "store"]
    text = (SAMPLES / "perf.txt").read_bytes() + (b"#" * 9999 + b"\n") * (trace_files.LONG_FROM_BYTES // 9000)
    done = subprocess.run(command, input=gzip.compress(text, 0), capture_output=True)
    assert done.returncode == 0 and done.stdout.startswith(b"guest "), done.stderr


def test_funccount_goes_out_as_it_came_in(cli, saved):
    assert cli("import", saved(FUNCCOUNT), "--host", "rds", "--start", "2022-10-06T23:52:20Z").status == 0
    printout = cli("rds", "--host", "rds", "--format", "funccount").out
    assert cli("import", saved(printout, "again"), "--host", "rds-again").status == 0
    query = "SELECT * EXCEPT (host, run) FROM rds_counters WHERE host = '{}' ORDER BY time, peer"
    original = rows(cli, query.format("rds"))
    assert len(original) == 3 and rows(cli, query.format("rds-again")) == original


def intervals(cli, host):
    """Pieces joined, since slices are cut elsewhere the second time."""
    joined = []
    for row in rows(
        cli,
        f"""SELECT tid, comm, pid, state, cpu, prio, task_state, began,
            toUnixTimestamp64Nano(time) AS start, start + duration_ns AS end
            FROM sched_intervals WHERE host = '{host}' ORDER BY tid, time""",
    ):
        began, start, end = (row.pop(name) for name in ("began", "start", "end"))
        goes_on = began == "none" or row["state"] == "unknown"
        if goes_on and joined and (joined[-1][0], joined[-1][2]) == (row, start):
            joined[-1][2] = end
        else:
            joined.append([row, start, end])
    return joined


HOSTILE = {1: 'a"b/c\\ tid 7', 2: "<script>é"}
ROUND_TRIPS = {
    "ftrace": (SAMPLES / "tracefs-tgid.txt").read_text(),
    "perf": (SAMPLES / "perf.txt").read_text(),
    "freebsd": FREEBSD,
    "busy": list(islice(busy_host(40), 1500)),
    "gap": [*BASIC[:3], "CPU:0 [LOST 2 EVENTS]\n", *BASIC[3:]],
    "unreported": [*BASIC[:2], switch(70, 3, "S", 1), *BASIC[4:], wake(110, 2, 3)],
    "no-wakeups": [text for text in BASIC if "wakeup" not in text],
    "instants": [
        *BASIC[:2],
        wake(10, 2, 1),
        *BASIC[3:],
        wake(120, 2, 1),
        switch(120, 2, "S", 1),
        wake(130, 1, 2),
    ],
    "names": [switch(10 * n, 1 + n % 2, "R", 2 - n % 2, names=HOSTILE) for n in range(4)],
}


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_a_ktr_export_imports_back_to_the_same_intervals(cli, saved, tmp_path, name):
    export = tmp_path / "export.ktr"
    assert cli("import", saved(ROUND_TRIPS[name]), "--host", name, "--start", "2024-05-01").status == 0
    assert cli("timeline", "--host", name, "-o", export).status == 0
    result = cli("import", export, "--host", f"{name}-again")
    assert result.status == 0 and "Could not read" not in result.err
    original = intervals(cli, name)
    assert len(original) > 3 and intervals(cli, f"{name}-again") == original
