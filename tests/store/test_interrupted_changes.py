"""A change happens whole or not at all, wherever it is killed or its disk stops taking writes."""

import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from stallscope.schemas.columns import Lifetime, Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables import all_tables
from stallscope.store import StoreUnavailable, open_store, supervisor
from stallscope.store.embedded import EmbeddedEngine, load_chdb
from stallscope.store.repair import repair
from tests.store.changes import around_each_statement, change, contents, released_store, steps_to_try
from tests.store.support import START, batch_of, noise, random_rows
from tests.tracing import thorough

pytestmark = [pytest.mark.slow, pytest.mark.one_engine]


@contextmanager
def writes_failing_past(size):
    """As when another program fills the disk after the store has found room on it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def copy(store, to):
    return shutil.copytree(store, to, symlinks=True) if store.exists() else to


CHANGES = [*thorough("creation", "migration", "pin"), "retention"]


@pytest.fixture(scope="module", params=CHANGES)
def case(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("change")
    store = folder / "store" if name == "creation" else released_store(folder)
    if name in ("retention", "pin"):
        generator = np.random.default_rng(1)
        detail = [random_rows(t, 3, generator) for t in all_tables().values() if t.tier is Tier.DETAIL]
        pinned = [t for t in all_tables().values() if t.lifetime is Lifetime.THREAD or t.name == "health"]
        summaries = [Rows(table, {"time": [START]}) for table in pinned]
        with open_store(str(store)) as opened:
            opened.insert([batch_of("pinned", *detail), batch_of("pinned", *summaries)])
    done = copy(store, folder / "done")
    with pytest.MonkeyPatch.context() as patch:
        statements = around_each_statement(patch, lambda number, sql, run: run())
        change(name, done)
    # Opening is itself the change for the first two, so they can only be seen done.
    before, after = contents(copy(store, folder / "before")), contents(done)
    assert (before != after) == (name in ("retention", "pin"))
    return SimpleNamespace(name=name, store=store, statements=statements, before=before, after=after)


@pytest.mark.thorough
def test_a_failed_write_at_any_step(case, tmp_path, monkeypatch):
    # If the watch saw the failure first, it would restart the engine, and that finishes the change.
    monkeypatch.setattr(supervisor, "_WATCH_SECONDS", 3600)
    for step in steps_to_try(case.statements):
        store = copy(case.store, tmp_path / str(step))

        def failing(number, sql, run, step=step):
            with writes_failing_past(0 if number == step else resource.RLIM_INFINITY):
                run()

        with pytest.MonkeyPatch.context() as patch, pytest.raises(StoreUnavailable) as failure:
            around_each_statement(patch, failing)
            change(case.name, store)
        assert "disk" in failure.value.cause
        recorded = "The change is recorded" in failure.value.fix
        assert contents(store) == (case.after if recorded else case.before), case.statements[step]


KILLED = """
import os, signal, sys, threading, pytest
from tests.store.changes import around_each_statement, change
def killing(number, sql, run):
    if number == int(sys.argv[3]):  # a moment later, so that it often lands inside the statement
        threading.Timer(0.004 * (number % 4), os.kill, (os.getpid(), signal.SIGKILL)).start()
        run()
        threading.Event().wait()
    run()
around_each_statement(pytest.MonkeyPatch(), killing)
change(*sys.argv[1:3])
"""


@pytest.mark.thorough
def test_kill_at_any_step(case, tmp_path):
    for step in steps_to_try(case.statements):
        store = copy(case.store, tmp_path / str(step))
        command = [sys.executable, "-c", KILLED, case.name, store, str(step)]
        assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -9
        recorded = any("store_state" in sql for sql in case.statements[:step])
        assert contents(store) in ([case.after] if recorded else [case.before, case.after]), step


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def test_a_store_that_the_first_release_damaged_opens_with_its_rows(tmp_path, caplog):
    store = released_store(tmp_path)
    whole = contents(copy(store, tmp_path / "whole"))
    assert sum(count for _, _, count, _ in whole[2]) > 1000
    assert not repair(tmp_path / "whole/clickhouse")
    engine = store / "clickhouse"
    for definition in (engine / "metadata/stallscope").glob("*.sql"):
        cut(definition, 4096 if definition.stat().st_size > 4096 else 0)
    (engine / "data/stallscope/runs_data/mutation_99.txt").touch()
    cut(engine / "data/stallscope/health_data/format_version.txt", 0)
    cut(engine / "metadata/stallscope.sql", 0)
    assert contents(store) == whole
    assert "a full disk cut short" in caplog.text


def stored_rows(store):
    return store.query("SELECT countIf(duration_ns >= 0) AS n, max(duration_ns) FROM sched_intervals")[0]["n"]


def test_an_insert_that_was_cut_short_is_not_confirmed(tmp_path):
    with open_store(str(tmp_path), create=True) as store:
        store.insert([noise("a", 0)])
        # Only the engine's writes: the limit would also stop the file in memory that hands it the rows.
        write = EmbeddedEngine._write

        def failing(engine, sql, *options):
            with writes_failing_past(100_000) if "thread_intervals" in sql else nullcontext():
                write(engine, sql, *options)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(StoreUnavailable, match="disk"):
            patch.setattr(EmbeddedEngine, "_write", failing)
            store.insert([noise("a", 1)])
        assert stored_rows(store) == 50_000
        store.insert([noise("a", 1)])
        assert stored_rows(store) == 100_000


def test_a_merge_that_was_cut_short_is_undone_though_nobody_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_WATCH_SECONDS", 0.05)
    with open_store(str(tmp_path), create=True) as store:
        store.insert([noise("a", 0)])
        store.insert([noise("a", 1)])
        parts = tmp_path / "clickhouse/data/stallscope/thread_intervals_data"
        # The lock keeps the restart until this session has closed.
        with (
            store.connection.engine._restarting,
            load_chdb().connect(str(tmp_path / "clickhouse")) as session,
            writes_failing_past(300_000),
        ):
            session.query("OPTIMIZE TABLE stallscope.thread_intervals_data FINAL")
        while not list(parts.glob("detached/broken*")):
            time.sleep(0.05)
        assert stored_rows(store) == 100_000


def test_another_thread_can_restart_the_engine_in_the_middle_of_a_change(tmp_path, monkeypatch):
    with open_store(str(tmp_path), create=True) as store, ThreadPoolExecutor(1) as other:

        def restarting(number, sql, run):
            run()
            if number == 5:
                store.connection.engine._engine.write_failed = True
                assert other.submit(store.query, "SELECT 1 AS one").result(120) == [{"one": 1}]

        around_each_statement(monkeypatch, restarting)
        store.set_retention({Retention.SUMMARY: 45})
        assert store.retention()[Retention.SUMMARY] == 45 and not store.finish_changes()
