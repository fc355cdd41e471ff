"""Checking a store's schema against this version's, and migrating it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas import migrations
from stallscope.store.connection import Connection, Engine
from stallscope.store.errors import QueryFailed
from stallscope.store.values import select_rows


def read_state(connection: Connection) -> dict[str, str]:
    """What `store_state` holds; nothing if there is no store yet."""
    rows = _rows_if_any(connection, "SELECT name, value FROM store_state FINAL")
    return {row["name"]: row["value"] for row in rows}


def _rows_if_any(connection: Connection, sql: str) -> list[dict[str, Any]]:
    try:
        return select_rows(connection, sql)
    except QueryFailed as error:
        if error.name in ("UNKNOWN_DATABASE", "UNKNOWN_TABLE"):
            return []
        raise


def require_current(state: Mapping[str, str], fix: str) -> None:
    _refuse_newer(state)
    version, latest = int(state.get("version", 0)), migrations.latest_version()
    if "digest" not in state:
        raise StallscopeError("The store has no stallscope tables yet", fix)
    if version < latest:
        raise StallscopeError(f"The store is at migration {version}, and this version needs {latest}", fix)


def migrate(
    engine: Engine, state: Mapping[str, str], cluster: str = "", *, dry_run: bool = False, force: bool = False
) -> list[str]:
    """Run what the store lacks, and return those statements. `force` makes its views and TTLs again."""
    _refuse_newer(state)
    recorded = state.get("cluster", cluster)
    if cluster and cluster != recorded:
        made_for = f"the cluster {recorded}" if recorded else "one server"
        raise UsageError(f"This store was made for {made_for}", "Leave out --cluster, or name a new database")
    target = migrations.Target(engine.database, recorded, engine.version)
    creation = [] if state else [migrations.create_database(target)]
    current = state.get("digest") == migrations.schema_digest() and not force
    changes = [] if current else migrations.plan(target, state, _existing(engine))
    if not dry_run:
        for statement in creation:
            engine.execute(statement, in_database=False)
        for statement in changes:
            engine.execute(statement)
    return creation + changes


def _refuse_newer(state: Mapping[str, str]) -> None:
    version, latest = int(state.get("version", 0)), migrations.latest_version()
    if version > latest:
        raise StallscopeError(
            f"The store is from a newer stallscope (migration {version}; this version knows {latest})",
            "Upgrade stallscope",
        )


def _existing(connection: Connection) -> migrations.Existing:
    tables: defaultdict[str, dict[str, str]] = defaultdict(dict)
    listing = "SELECT table, name, type FROM system.columns WHERE database = currentDatabase()"
    for row in _rows_if_any(connection, listing):
        tables[row["table"]][row["name"]] = row["type"]
    return dict(tables)
