"""Rollups hold what their rows do, whatever is repeated, late, overlapping or cut off."""

import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from stallscope.analysis.shared.selection import Selection, Source
from stallscope.analysis.thieves.result import By
from stallscope.cli.main import run
from stallscope.schemas.columns import Lifetime, Retention
from stallscope.schemas.rollups import FINE, HOURLY, MOST_THIEVES, ROLLUPS
from stallscope.store import open_store, rolling
from stallscope.store.embedded import EmbeddedEngine
from stallscope.store.imports import import_batches
from tests.analysis.history.aging import holding_back, let_expire, roll_up, streamed
from tests.analysis.history.generated import generated_run, scattered
from tests.analysis.history.totals import rollups_of, rows_of, thefts, totals
from tests.analysis.reports import answer
from tests.analysis.synthetic import pick, thread
from tests.store.changes import around_each_statement, released_store
from tests.store.servers import embedded_store
from tests.store.support import SECOND, batch_of, random_rows, windows

pytestmark = [pytest.mark.slow, pytest.mark.one_engine]

_KILLED_AT = """
import os, sys
from stallscope.store import open_store
from stallscope.store.embedded import EmbeddedEngine
execute, left = EmbeddedEngine.execute, iter(range(int(sys.argv[2])))
def counted(self, sql, **options):
    if next(left, None) is None:
        os.kill(os.getpid(), 9)
    execute(self, sql, **options)
with open_store(sys.argv[1]) as store:
    EmbeddedEngine.execute = counted
    list(store.rolling_up(everything=True))
"""


class CutOff(Exception):
    pass


def cut_off_at(store, step):
    def unless_there(number, sql, run):
        if number == step:
            raise CutOff
        run()

    with pytest.MonkeyPatch.context() as patch, suppress(CutOff):
        around_each_statement(patch, unless_there)
        roll_up(store)


def assert_exact(store):
    assert store.query("SELECT * FROM periods WHERE dirty") == []
    rows = rows_of(store)
    for minutes, levels in ((FINE, 1), (HOURLY, 2)):
        rollups = rollups_of(store, minutes)
        assert totals(rollups, minutes) == totals(rows, minutes)
        folded = thefts(rollups, minutes)
        for victim, exact in thefts(rows, minutes).items():
            for thief, ns in exact.items():
                most_folded = levels * exact.total() / (MOST_THIEVES + 1) if thief[0] == "task" else 0
                assert ns - most_folded <= folded[victim][thief] <= ns


def assert_reports_agree(store):
    def figures(source):
        report = answer("thieves", store, Selection(since=0, top=0, source=source), by=By.HOST)
        return pick(report["threads"], "host", "run_ns", "wait_ns", "longest_wait_ns"), report["histograms"]

    assert figures(Source.ROLLUPS) == figures(Source.ROWS)


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(2, 8))])
def test_rollups_equal_their_rows_under_every_fault(tmp_path, seed):
    """Each host has a story of its own: which batches come in which round, how often, and by which way."""
    chance, rounds = random.Random(seed), 3
    streamed, imported = [[] for _ in range(rounds)], [[] for _ in range(rounds)]
    for number in range(9):
        host, story = f"h{number}", seed * 100 + number
        runs = [generated_run(host, story, scattered(story, 18), thieves=chance.choice([4, 40]))]
        if number % 3 == 0:  # a second collector under the same name
            runs.append(generated_run(host, -story, scattered(-story - 1, 12)))
        for batch in (batch for each in runs for batch in each.batches):
            for _ in range(chance.choice([1, 1, 2])):
                chance.choice(imported if number % 3 == 1 and chance.random() < 0.6 else streamed).append(
                    batch
                )
    with embedded_store(tmp_path) as store:
        for number in range(rounds):
            store.insert(streamed[number])
            import_batches(store, imported[number])
            if number == 0:
                roll_up(store)
                continue
            cut_off_at(store, chance.randrange(24))
            assert_reports_agree(store)
            with ThreadPoolExecutor(3) as pool:
                together = [pool.submit(roll_up, store) for _ in range(number)]
                together.append(pool.submit(store.insert, chance.sample(streamed[number], 5)))
                [each.result() for each in together]
        roll_up(store)
        assert_exact(store)
        assert_reports_agree(store)
        assert store.query("SELECT 1 FROM runs WHERE hidden_until > first")
        assert store.query("SELECT 1 FROM theft_rollups WHERE kind = 'other'")


def test_many_names_are_rolled_up_a_few_at_a_time(tmp_path, monkeypatch):
    """A statement's memory grows with the rollups that it makes."""
    monkeypatch.setattr(rolling, "_MOST_NAMES", 50)
    counts, made = {"busy0": 30, "busy1": 30, "churning": 110, "quiet": 0}, [0]

    def counting(number, sql, run):
        run()
        made.append(store.query("SELECT count() AS n FROM thread_windows_rollup_data")[0]["n"])

    with embedded_store(tmp_path) as store:
        for seed, (host, count) in enumerate(counts.items()):
            named = [thread(1000 + number, f"Thread-{number}", run_ns=number) for number in range(count)]
            store.insert(generated_run(host, seed, [1], also=named).batches)
        with monkeypatch.context() as patch:
            around_each_statement(patch, counting)
            roll_up(store)
        assert 30 < max(np.diff(made)) <= 50
        assert_exact(store)


def test_a_late_batch_that_makes_the_other_run_the_earlier_one_changes_whose_rows_are_rolled_up(tmp_path):
    late, prompt = generated_run("twice", 1, [0, 310, 700, 1300]), generated_run("twice", 2, [100, 710, 1310])
    with embedded_store(tmp_path) as store:
        store.insert([*late.batches[1:], *prompt.batches])
        roll_up(store)
        store.insert(late.batches[:1])
        assert_reports_agree(store)
        roll_up(store)
        assert_exact(store)


@pytest.mark.thorough
def test_what_shows_with_no_write_to_its_period_is_rolled_up_again(tmp_path, monkeypatch):
    """An earlier run that hides a later one in its own gap, and an import whose commit comes last."""
    earlier, later = generated_run("twice", 1, [0, 700]), generated_run("twice", 2, [100, 400, 710])
    insert, held = EmbeddedEngine.insert, []

    def all_but_commits(self, table, blocks):
        held.append((self, table, list(blocks))) if table == "imports_data" else insert(self, table, blocks)

    with embedded_store(tmp_path) as store:
        store.insert([earlier.batches[0], *later.batches])
        with monkeypatch.context() as patch:
            patch.setattr(EmbeddedEngine, "insert", all_but_commits)
            import_batches(store, generated_run("imported", 3, [5, 6]).batches)
        roll_up(store)
        store.insert(earlier.batches[1:])
        insert(*held[0])
        assert_reports_agree(store)
        roll_up(store)
        assert_exact(store)
        observed = "SELECT host, sum(observed_ns) / 1e10 AS n FROM cpu_rollups WHERE minutes = 60 AND cpu = 0"
        assert pick(store.query(f"{observed} GROUP BY host ORDER BY host"), "n") == [(2,), (3,)]


@pytest.mark.thorough
@pytest.mark.parametrize("steps", [(3, 14), range(18)])
def test_kill_9_leaves_reports_right_and_the_next_goes_on(tmp_path, steps):
    with embedded_store(tmp_path) as store:
        location = store.location
    for step in steps:
        with open_store(location) as store:
            store.insert(generated_run(f"h{step}", step, scattered(step, 9)).batches)
        killed = subprocess.run([sys.executable, "-c", _KILLED_AT, location, str(step)])
        assert killed.returncode == -signal.SIGKILL
        with open_store(location) as store:
            assert_reports_agree(store)
    with open_store(location) as store:
        roll_up(store)
        assert_exact(store)


@pytest.mark.thorough
@pytest.mark.parametrize("at_once", [2, 1000])
def test_a_spool_that_comes_after_its_periods_rows_expired_is_added_once(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(rolling, "_MOST_NAMES", at_once)
    batches = streamed("db1", 1, [0, 1, 2, 3, 4, 40, 41])
    now = [time.time_ns()] * 5
    with embedded_store(tmp_path) as store:
        holding_back(store, [batches[0], batches[1], batches[3]])
        early = rows_of(store)
        roll_up(store)
        let_expire(store)
        store.insert([batches[1], batches[2], *batches[4:]], sent_ns=now, received_ns=now)
        seen = {row["start"] for row in early["health"]}
        rows = {
            name: early[name] + [r for r in late if r["start"] not in seen]
            for name, late in rows_of(store).items()
        }
        for _ in range(2):
            roll_up(store)
            for minutes in (FINE, HOURLY):
                assert totals(rollups_of(store, minutes), minutes) == totals(rows, minutes)
            import_batches(store, batches)


def test_an_older_store_keeps_its_days_and_is_rolled_up_before_they_are_shortened(tmp_path, capsys):
    location = str(released_store(tmp_path))
    with open_store(location) as store:
        days = store.retention()
        assert days[Lifetime.THREAD] == days[Lifetime.HISTORY] == days[Retention.SUMMARY] >= 90
        store.insert(streamed("older", 1, [0, 1, 40]))
        ran = "SELECT sum(run_ns) AS ns, max(rollup_minutes) AS grain FROM thread_time WHERE host = 'older'"
        (before,) = store.query(ran)
    assert run(["retention", "--store", location, "--thread=3d"]) == 0, capsys.readouterr().err
    with open_store(location) as store:
        assert store.query("SELECT 1 FROM thread_windows WHERE host = 'older'") == []
        assert store.query(ran) == [before | {"grain": FINE}] and not before["grain"]


def test_no_value_name_or_clock_holds_rolling_up_back(tmp_path):
    generator, starts = np.random.default_rng(1), (5, 4_000_000_000 * SECOND, 4_400_000_000 * SECOND)
    with embedded_store(tmp_path) as store:
        extremes = [random_rows(rollup.table, 20, generator) for rollup in ROLLUPS.values()]
        store.insert([batch_of("it's \\ odd", *extremes)])
        store.insert([windows("wrong", [0], start, run=start, retention=Retention.KEEP) for start in starts])
        roll_up(store)
        assert store.query("SELECT 1 FROM periods WHERE dirty") == []
        waited = "SELECT sum(wait_ns) AS ns FROM {} WHERE host = 'wrong'"
        assert store.query(waited.format("thread_time")) == [{"ns": 300}]
        assert store.query(waited.format("thread_rollups") + " AND minutes = 60") == [{"ns": 200}]
