import enum
from dataclasses import replace

import pytest

from stallscope.cli.main import run
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas import migrations
from stallscope.schemas.columns import Column, Table, Tier
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.sched import THREAD_WINDOWS, ThiefKind
from stallscope.schemas.views import parse_view, public_views
from stallscope.store import migrate_store, open_store
from tests.store.support import START, batch_of

pytestmark = pytest.mark.slow


def become_the_next_version(patch):
    """A new table, column, nested column, member of an enumeration and view."""
    number = migrations.latest_version() + 1
    thieves, *others = THREAD_WINDOWS.nested
    kinds = enum.IntEnum("Kinds", {**ThiefKind.__members__, "NOVEL": max(ThiefKind) + 1})
    added = Column("added", "UInt32", "new", nullable=True, since=number)
    thieves = replace(thieves, columns=(replace(thieves.columns[0], type=kinds), *thieves.columns[1:], added))
    wider = replace(THREAD_WINDOWS, columns=(*THREAD_WINDOWS.columns, added), nested=(thieves, *others))
    patch.setitem(all_tables(), wider.name, wider)
    patch.setitem(all_tables(), "novel", Table("novel", Tier.DETAIL, "New.", (), (added,), since=number))
    view = parse_view("novelty", "-- New.\nSELECT\n    host,  -- where\n    time  -- when\nFROM novel;")
    patch.setattr(migrations, "public_views", lambda: [*public_views(), view])
    return wider


def test_an_upgrade_keeps_the_rows_and_the_old_version_then_refuses_the_store(tmp_path):
    location = str(tmp_path)
    old = {"time": START, "thieves": [{"kind": ThiefKind.TASK}]}
    with open_store(location, create=True) as store:
        store.insert([batch_of("a", Rows.from_records(THREAD_WINDOWS, [old]))])
    with pytest.MonkeyPatch.context() as patch:
        wider = become_the_next_version(patch)
        planned = migrate_store(location, dry_run=True).statements
        assert sum(statement.startswith("CREATE TABLE") for statement in planned) == 1
        assert migrate_store(location, dry_run=True).statements == planned
        with open_store(location) as store:
            new = {"time": START, "added": 1, "thieves": [{"kind": max(ThiefKind) + 1, "added": 2}]}
            store.insert([batch_of("b", Rows.from_records(wider, [new]))])
            rows = store.query(
                "SELECT added, `thieves.kind`, `thieves.added` FROM thread_windows ORDER BY host"
            )
            assert [list(row.values()) for row in rows] == [[None, ["task"], [None]], [1, ["novel"], [2]]]
            assert store.query("SELECT * FROM novelty") == []
        assert migrate_store(location).statements == []
    with pytest.raises(StallscopeError, match="from a newer stallscope"), open_store(location):
        pass


def test_an_older_store_held_elsewhere_is_refused(socket_location, http_location, monkeypatch):
    with open_store(http_location, create=True):
        become_the_next_version(monkeypatch)
    for location, fix in ((socket_location, "Restart the process"), (http_location, "stallscope migrate")):
        with pytest.raises(StallscopeError, match=fix), open_store(location, create=True):
            pass


def test_an_interrupted_migration_is_completed(http_location, capsys):
    location = f"{http_location}/interrupted"
    planned = migrate_store(location, dry_run=True).statements
    with open_store(http_location, create=True) as other:
        for statement in planned[:4]:
            other.connection.execute(statement)
    assert run(["migrate", "--store", location]) == 0
    assert "the store is at migration" in capsys.readouterr().out
    with open_store(location) as store:
        assert store.query("SELECT * FROM thread_time") == []
    with pytest.raises(UsageError, match="made for one server"):
        migrate_store(location, cluster="fleet")


def test_a_dry_run_makes_no_directory(tmp_path, capsys):
    assert run(["migrate", "--dry-run", "--store", str(tmp_path / "store")]) == 0
    assert "CREATE TABLE IF NOT EXISTS stallscope.thread_windows_data" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_clickhouse_parses_every_statement_for_a_cluster(http_location, embedded):
    statements = migrate_store(f"{http_location}/wide", cluster="fleet", dry_run=True).statements
    statements += migrations.retention_changes(
        migrations.Target("wide", "fleet"), migrations.retention_days({})
    )
    parse = "SELECT formatQuerySingleLine(arrayJoin({all:Array(String)})) AS text"
    parsed = [row["text"] for row in embedded.query(parse, {"all": statements})]
    assert all("ON CLUSTER fleet" in text for text in parsed if not text.startswith("INSERT"))
    tables = {text.split()[5]: text for text in parsed if text.startswith("CREATE TABLE")}
    assert "Distributed('fleet', wide, health_shard, cityHash64(host))" in tables["wide.health_data"]
    assert "ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/wide/" in tables["wide.health_shard"]
    assert "'/clickhouse/tables/all/wide/imports_data'" in tables["wide.imports_data"]
    assert "GRANT ON CLUSTER fleet SELECT ON wide.* TO wide_reader" in parsed
