"""What changed for one workload since a baseline."""

from datetime import UTC

import pytest

from stallscope.common.times import HOUR, MINUTE, iso_time
from stallscope.schemas.tables.stacks import StackState
from tests.analysis.synthetic import MS, T0, WINDOW, Run, S, pick, probe, stored, thief, thread

EVERY = 30  # windows: one is observed in each five minutes
DAYS = 2
BACKUP_FROM, LOCK_FROM = T0 + 30 * HOUR + 20 * 60 * S, T0 + 40 * HOUR
BASELINE = "--baseline=2026-03-01"


def tables(number):
    time = T0 + number * WINDOW
    thieves = [thief(2, "sshd", 100 * MS)]
    thieves += [thief(3, f"backup-{number % 7}", 2 * S)] * (time >= BACKUP_FROM)
    blocked_ns = 2 * S if time < T0 + 26 * HOUR else 0
    api = thread(1, "api", thieves, run_ns=5 * S, blocked_ns=blocked_ns)
    who = {key: api[key] for key in ("thread", "pid", "tid", "comm", "cgroup")}
    block = {"state": StackState.BLOCKED, "stack": 1, "reason": "page lock", "blocked_ns": blocked_ns}
    stall = {"stall": number, "span_ns": S, "lost_ns": S, "stalled": True, "resource_kind": "file_lock"}
    return {
        "thread_windows": [api, thread(5, "steady", [thief(2, "sshd", 100 * MS)], run_ns=5 * S)],
        "stack_windows": [who | block] * bool(blocked_ns),
        "stall_windows": [who | stall | {"name": "vacuum"}] * (time >= LOCK_FROM),
    }


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    run = Run("web1", [probe(name) for name in ("sched", "irq", "stacks", "workqueues")])
    for number in range(0, DAYS * 8640, EVERY):
        run.window(number, **tables(number))
    with stored(tmp_path_factory.mktemp("changes"), [run]) as store:
        list(store.rolling_up(everything=True))
        yield store


@pytest.mark.parametrize("source", ["rows", "rollups"])
def test_it_names_the_part_the_cause_and_when_each_changed(cli, source):
    report = cli.json("compare", "--comm=api", BASELINE, f"--source={source}")
    assert pick(report["changes"], "part", "name") == [
        ("blocked", "page lock"),
        ("wait", "backup-#"),
        ("stalled sleep", "vacuum"),
    ]
    assert pick(report["changes"], "share", "baseline_share") == [(0, 20 / 71), (20 / 81, 0), (10 / 81, 0)]
    for row, began in zip(report["changes"], (T0 + 26 * HOUR, BACKUP_FROM, LOCK_FROM), strict=True):
        assert iso_time(began - 6 * MINUTE, UTC) <= row["after"] <= iso_time(began, UTC) < row["by"]
        assert row["by"] <= iso_time(began + 5 * MINUTE, UTC)
    assert pick(report["parts"], "part", "threads", "baseline_threads")[:2] == [
        ("run", 0.5, 0.5),
        ("wait", 0.21, 0.01),
    ]


def test_the_table_leads_with_sentences(cli):
    shown = " ".join(cli("compare", "--comm=api", BASELINE).out.split())
    assert "Losses to backup-# are 24.7% of its time, up from 0.0%." in shown
    assert "That began between 2026-03-02 09:15:00 and 09:20:10." in shown


def test_a_workload_that_is_as_it_was_has_no_changes(cli):
    assert cli.json("compare", "--comm=steady", BASELINE)["changes"] == []


def test_a_lone_time_ends_a_baseline_that_is_as_long_as_the_range(cli):
    covered = cli.json("compare", "--since=2026-03-02T12:00..2026-03-02T14:00", "--baseline=2026-03-01T14:00")
    assert "changes" not in covered
    assert covered["range"]["baseline"]["since"].startswith("2026-03-01T12:05")
