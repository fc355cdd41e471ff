"""Every kind of change to a store, and what shows whether it happened."""

import os
import re
import tarfile
from pathlib import Path

from stallscope.schemas.columns import Retention
from stallscope.schemas.migrations import all_views, stored_tables
from stallscope.schemas.periods import PERIODS
from stallscope.store import open_store
from stallscope.store.embedded import EmbeddedEngine

RELEASED = Path(__file__).parents[1] / "compatibility/format1/store.tar.xz"
# A step that is run again counts again in these, as it is meant to.
_REPEATS = [(PERIODS, name) for name in ("writes", "rows", "written")]
EVERY_STEP = bool(os.environ.get("STALLSCOPE_TEST_EVERY_STEP"))
_KINDS = (
    r"DATABASE|CREATE TABLE|VIEW|(ADD|MODIFY) COLUMN|COMMENT|MODIFY TTL|MATERIALIZE|store_state|_data\s+[(W]"
)


def released_store(folder):
    """A store at migration 1."""
    with tarfile.open(RELEASED) as archive:
        archive.extractall(folder)
    return folder / "store"


def change(name, location):
    """Opening a store migrates it, and makes a missing one."""
    with open_store(str(location), create=True) as store:
        if name == "retention":
            store.set_retention({Retention.SUMMARY: 45, Retention.DETAIL: 2})
        if name == "pin":
            store.pin("pinned", 0, 2**62)


def around_each_statement(patch, wrapper):
    """`wrapper(number, sql, run)` is called in place of each statement that changes the store."""
    execute, statements = EmbeddedEngine.execute, []

    def wrapped(self, sql, **options):
        statements.append(sql)
        wrapper(len(statements) - 1, sql, lambda: execute(self, sql, **options))

    patch.setattr(EmbeddedEngine, "execute", wrapped)
    return statements


def steps_to_try(statements):
    """The middle statement of each kind, and the first that records anything."""
    kinds = {}
    for number, sql in enumerate(statements):
        kinds.setdefault(re.search(_KINDS, sql)[0], []).append(number)
    some = {numbers[len(numbers) // 2] for numbers in kinds.values()} | {kinds["store_state"][0]}
    return range(len(statements)) if EVERY_STEP else sorted(some)


def contents(location):
    """Its days, each table's TTL, which views it has, and each table's rows by class."""
    tables = {
        table.name: ", ".join(
            f"`{column.name}`" for column in table.columns if (table, column.name) not in _REPEATS
        )
        for table in stored_tables()
        if table.expires_from
    }
    counts = " UNION ALL ".join(
        f"""SELECT '{name}' AS name, toString(retention) AS class, count() AS n,
            sum(cityHash64(toString(({columns})))) AS hash FROM {name} FINAL GROUP BY class"""
        for name, columns in tables.items()
    )
    with open_store(str(location), create=True) as store:
        listed = store.query(
            """SELECT name, comment, extractAll(engine_full, 'toIntervalDay.([0-9]+)') AS days
               FROM system.tables WHERE database = currentDatabase() AND name IN {names:Array(String)}""",
            {"names": [*tables, *(view.name for view in all_views())]},
        )
        rows = sorted(tuple(row.values()) for row in store.query(counts))
        return store.retention(), sorted(tuple(row.values()) for row in listed), rows
