"""The statements that bring a store up to date.

Migration N adds the tables and columns declared with `since=N`. Only what the store lacks is planned,
and the number is recorded last, so a migration that was interrupted is simply run again.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stallscope.schemas.bookkeeping import BATCHES, CLOCKS, CLOCKS_VIEW, IMPORTS, RUNS, RUNS_VIEW, STATE
from stallscope.schemas.columns import Days, Lifetime, Retention
from stallscope.schemas.ddl import (
    DEFAULT_DAYS,
    NEW_STORE_DAYS,
    TIME_CODEC,
    StoredTable,
    View,
    expiry,
    internal_view,
    quoted,
    stored_table,
)
from stallscope.schemas.history import history_view, stored_rollup
from stallscope.schemas.periods import HORIZONS, MARKER, PERIODS, marks, periods_view
from stallscope.schemas.rollups import ROLLUPS
from stallscope.schemas.tables import all_tables
from stallscope.schemas.views import public_views

_DURABLE = {"fsync_after_insert": 1, "fsync_part_directory": 1, "min_rows_to_fsync_after_merge": 1}

# Before this, ClickHouse accepts TIME_CODEC in a table and then fails to compress with it.
_TIME_CODEC_SINCE = (26, 3)

# Each existing table's columns, with their types.
Existing = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Target:
    """Where statements run: one server, or every node of a cluster."""

    database: str
    cluster: str = ""
    version: tuple[int, int] = _TIME_CODEC_SINCE  # of ClickHouse

    @property
    def everywhere(self) -> str:
        return f" ON CLUSTER {quoted(self.cluster)}" if self.cluster else ""

    def is_distributed(self, table: StoredTable) -> bool:
        return bool(self.cluster) and table.sharded

    def holding_rows(self, table: StoredTable) -> str:
        return table.name.removesuffix("_data") + "_shard" if self.is_distributed(table) else table.name

    def name(self, name: str) -> str:
        return f"{self.database}.{name}{self.everywhere}"


def stored_tables() -> list[StoredTable]:
    rows = map(stored_table, (BATCHES, *all_tables().values()))
    return [STATE, IMPORTS, RUNS, CLOCKS, *rows, PERIODS, *map(stored_rollup, ROLLUPS.values())]


def _views_of_hosts() -> list[View]:
    """Each shard can answer these for its own hosts."""
    return [
        CLOCKS_VIEW,
        RUNS_VIEW,
        # Hiding an overlapping run's first batches would make them look lost.
        internal_view(BATCHES, hide_overlap=False),
        *map(internal_view, all_tables().values()),
        periods_view(),
        *map(history_view, ROLLUPS.values()),
    ]


def all_views() -> list[View]:
    views = [*_views_of_hosts(), HORIZONS, *public_views()]
    names = [view.name for view in views]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{min(repeated)} names both a table and a public view")
    return views


def latest_version() -> int:
    return max(max(table.since, column.since) for table in stored_tables() for column in table.columns)


def schema_digest() -> str:
    return hashlib.sha256(repr((stored_tables(), all_views())).encode()).hexdigest()[:16]


def days_name(kind: Retention | Lifetime) -> str:
    return f"{kind.name.lower()}_days"


def retention_days(state: Mapping[str, str]) -> dict[Retention | Lifetime, int]:
    """Thread rows never outlast other summaries, nor those the history. The view `horizons` agrees."""
    days: dict[Retention | Lifetime, int]
    days = {kind: int(state.get(days_name(kind), usual)) for kind, usual in DEFAULT_DAYS.items()}
    summary = days[Retention.SUMMARY]
    thread, history = (int(state.get(days_name(kind), summary)) for kind in Lifetime)
    return days | {Lifetime.THREAD: min(thread, summary), Lifetime.HISTORY: max(history, summary)}


def plan(target: Target, state: Mapping[str, str], existing: Existing) -> list[str]:
    """`state` is what `store_state` holds. The database exists by the time these run."""
    statements: list[str] = []
    # Its making may have been interrupted, but then it has no rows.
    first = {days_name(kind): str(n) for kind, n in NEW_STORE_DAYS.items() if "digest" not in state}
    days = retention_days({**state, **first})
    for number in range(1, latest_version() + 1):
        for table in stored_tables():
            statements += _table_changes(target, table, number, existing, days)
        if number == PERIODS.since:
            statements.append(_marker(target))
        if number > int(state.get("version", 0)):
            statements += _first_rows(target, number) if existing else []
            statements += _smaller_codecs(target) if existing and number == PERIODS.since else []
            statements.append(record(target, version=str(number), cluster=target.cluster))
    statements += _expiry_rules(target, days) if existing else []
    statements += _older_codecs(target) if target.version < _TIME_CODEC_SINCE else []
    on_shards = {view.name for view in _views_of_hosts() if target.cluster}
    for view in all_views():
        statements += _shard_view(target, view, on_shards) if view.name in on_shards else _view(target, view)
    return [*statements, record(target, digest=schema_digest(), **first)]


def create_database(target: Target) -> str:
    return f"CREATE DATABASE IF NOT EXISTS {target.database}{target.everywhere}"


def record(target: Target, **values: str) -> str:
    state = f"{target.database}.{STATE.name}"
    pairs = ", ".join(f"({quoted(name)}, {quoted(value)})" for name, value in values.items())
    return (
        f"INSERT INTO {state} SELECT pair.1, pair.2, (SELECT max(revision) + 1 FROM {state})\n"
        f"FROM (SELECT arrayJoin([{pairs}]) AS pair)"
    )


def retention_changes(target: Target, days: Days) -> list[str]:
    # Each stored part remembers when it expires, so ClickHouse has to work that out again.
    # That rewrites the part, and waiting for it would never end on a disk without the room.
    recalculations = [
        f"ALTER TABLE {name} MATERIALIZE TTL SETTINGS mutations_sync = 0, alter_sync = 0"
        for name, _ in _expiring(target)
    ]
    return _expiry_rules(target, days) + recalculations


def attach_statement(table: StoredTable, uuid: str) -> str:
    """What ClickHouse keeps in the table's file of metadata. It has no TTL, so nothing expires by mistake."""
    return f"ATTACH TABLE _ UUID {quoted(uuid)} {_definition(Target(''), table, None)}\n"


def roles(target: Target) -> list[str]:
    reader, writer = f"{target.database}_reader", f"{target.database}_writer"
    return [
        # readonly = 2 refuses writes but lets a client choose its output settings.
        f"CREATE ROLE IF NOT EXISTS {reader}{target.everywhere} SETTINGS readonly = 2",
        f"GRANT{target.everywhere} SELECT ON {target.database}.* TO {reader}",
        f"CREATE ROLE IF NOT EXISTS {writer}{target.everywhere}",
        f"GRANT{target.everywhere} SELECT, INSERT ON {target.database}.* TO {writer}",
    ]


def _expiring(target: Target) -> list[tuple[str, StoredTable]]:
    return [
        (target.name(target.holding_rows(table)), table) for table in stored_tables() if table.expires_from
    ]


def _expiry_rules(target: Target, days: Days) -> list[str]:
    # Left to itself, each would rewrite its table and wait for that.
    return [
        f"ALTER TABLE {name} MODIFY {expiry(table, days)}\nSETTINGS materialize_ttl_after_modify = 0"
        for name, table in _expiring(target)
    ]


def _older_codecs(target: Target) -> Iterator[str]:
    for table in stored_tables():
        names = [column.name for column in table.columns if column.codec == TIME_CODEC]
        if changes := ", ".join(f"MODIFY COLUMN `{name}` CODEC(Delta, ZSTD(1))" for name in names):
            yield f"ALTER TABLE {target.name(target.holding_rows(table))} {changes}"


def _smaller_codecs(target: Target) -> Iterator[str]:
    """Parts that are already written stay as they are, until they merge."""
    for table in (table for table in stored_tables() if table.lifetime is Lifetime.THREAD):
        columns = (column for column in table.columns if column.codec != TIME_CODEC)
        changes = ", ".join(f"MODIFY COLUMN `{column.name}` CODEC({column.codec})" for column in columns)
        yield f"ALTER TABLE {target.name(target.holding_rows(table))} {changes}"


def _first_rows(target: Target, number: int) -> list[str]:
    return [
        f"INSERT INTO {target.database}.{table.name}\n{table.first_rows.format(database=target.database)}"
        for table in stored_tables()
        if table.first_rows and table.since == number
    ]


def _table_changes(
    target: Target, table: StoredTable, number: int, existing: Existing, days: Days
) -> Iterator[str]:
    for name in dict.fromkeys((target.holding_rows(table), table.name)):
        if name not in existing:
            if table.since == number:
                holds_rows = name == target.holding_rows(table)
                yield _create(target, table, days) if holds_rows else _create_distributed(target, table)
            continue
        changes = []
        for column in table.columns:
            if max(column.since, table.since) != number:
                continue
            stored_type = existing[name].get(column.name)
            if stored_type is None:
                changes.append(f"ADD COLUMN IF NOT EXISTS {column.definition}")
            elif _gains_members(stored_type, column.type):
                changes.append(f"MODIFY COLUMN `{column.name}` {column.type}")
        if changes:
            yield f"ALTER TABLE {target.name(name)}\n    " + ",\n    ".join(changes)


def _gains_members(stored: str, declared: str) -> bool:
    return "Enum8(" in stored and declared.startswith(stored.rstrip(")") + ", ")


def _create(target: Target, table: StoredTable, days: Days) -> str:
    name = target.name(target.holding_rows(table))
    return f"CREATE TABLE IF NOT EXISTS {name} {_definition(target, table, days)}"


def _definition(target: Target, table: StoredTable, days: Days | None) -> str:
    engine, arguments = table.engine, table.engine_arguments
    if target.cluster:
        shard, replica = ("{shard}", "{replica}") if table.sharded else ("all", "{shard}-{replica}")
        path = f"/clickhouse/tables/{shard}/{target.database}/{target.holding_rows(table)}"
        engine, arguments = f"Replicated{engine}", (quoted(path), quoted(replica), *arguments)
    columns = ",\n    ".join(column.definition for column in table.columns)
    settings = ", ".join(f"{key} = {value}" for key, value in {**_DURABLE, **table.settings}.items())
    clauses = [
        f"(\n    {columns}\n)",
        f"ENGINE = {engine}({', '.join(arguments)})",
        table.layout,
        *([expiry(table, days)] if days and table.expires_from else []),
        f"SETTINGS {settings}",
        f"COMMENT {quoted(table.meaning)}",
    ]
    return "\n".join(clauses)


def _create_distributed(target: Target, table: StoredTable) -> str:
    shard = target.holding_rows(table)
    return (
        f"CREATE TABLE IF NOT EXISTS {target.name(table.name)} AS {target.database}.{shard}\n"
        f"ENGINE = Distributed({quoted(target.cluster)}, {target.database}, {shard}, cityHash64(host))"
    )


def _marker(target: Target) -> str:
    receipts, periods = (target.holding_rows(table) for table in (stored_table(BATCHES), PERIODS))
    return (
        f"CREATE MATERIALIZED VIEW IF NOT EXISTS {target.name(MARKER)} TO {target.database}.{periods} AS\n"
        + f"({marks(f'{target.database}.{receipts}')}) COMMENT 'Internal. Marks the periods of receipts.'"
    )


def _shard_view(target: Target, view: View, on_shards: set[str]) -> list[str]:
    """A view of a distributed table would fetch its rows. A distributed table of views sends the query."""
    local = {name: f"{name}_shard_view" for name in on_shards}
    local |= {table.name: target.holding_rows(table) for table in stored_tables()}
    select = re.sub(r"(?<=FROM )\w+", lambda name: local.get(name[0], name[0]), view.select)
    return [
        f"CREATE OR REPLACE VIEW {target.name(local[view.name])} AS\n{select}",
        f"CREATE OR REPLACE TABLE {target.name(view.name)} AS {target.database}.{local[view.name]}\n"
        f"ENGINE = Distributed({quoted(target.cluster)}, {target.database}, {local[view.name]})\n"
        f"COMMENT {quoted(view.meaning)}",
    ]


def _view(target: Target, view: View) -> list[str]:
    if not view.comments:
        return [
            f"CREATE OR REPLACE VIEW {target.name(view.name)} AS (\n{view.select}\n)"
            f" COMMENT {quoted(view.meaning)}"
        ]
    comments = [f"COMMENT COLUMN `{name}` {quoted(meaning)}" for name, meaning in view.comments.items()]
    return [
        f"CREATE OR REPLACE VIEW {target.name(view.name)} AS\n{view.select}",
        f"ALTER TABLE {target.name(view.name)}\n    "
        + ",\n    ".join([f"MODIFY COMMENT {quoted(view.meaning)}", *comments]),
    ]
