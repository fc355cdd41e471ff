"""How much room each class of rows takes, and how fast that grows."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from stallscope.schemas.columns import Lifetime, Retention
from stallscope.schemas.migrations import Target, stored_tables
from stallscope.store.connection import Connection
from stallscope.store.values import select_rows

_ROW_BYTES = """SELECT table, sum(bytes_on_disk) / sum(rows) AS size FROM system.parts
    WHERE database = currentDatabase() AND active GROUP BY table HAVING sum(rows) > 0"""
_ROWS = "SELECT '{0}' AS table, toString(retention) AS class, count() AS n FROM {0} WHERE {1} GROUP BY class"
_RECENT = "{} > now() - INTERVAL 1 DAY AND {} <= now()"
_RECENT_SECONDS = f"""SELECT toInt64(now()) - toInt64(min(time)) AS seconds FROM batches_data
    WHERE {_RECENT.format("time", "time")}"""


class Size(NamedTuple):
    bytes: int
    daily_bytes: int


def sizes(connection: Connection, cluster: str) -> dict[Retention | Lifetime, Size]:
    """A table's bytes are shared out by rows. On a cluster, a row is taken to be as large as on this node."""
    tables = {table.name: table for table in stored_tables() if table.expires_from}
    row_bytes = {row["table"]: row["size"] for row in select_rows(connection, _ROW_BYTES)}

    def by_class(condition: str) -> Counter[Retention | Lifetime]:
        found: Counter[Retention | Lifetime] = Counter()
        counts = (
            _ROWS.format(name, condition.format(table.expires_from, table.expires_from))
            for name, table in tables.items()
        )
        for row in select_rows(connection, " UNION ALL ".join(counts)):
            table, kind = tables[row["table"]], Retention[row["class"].upper()]
            size = row_bytes.get(Target("", cluster).holding_rows(table), 0)
            found[table.lifetime or kind if kind is Retention.SUMMARY else kind] += round(size * row["n"])
        return found

    stored, recent = by_class("1"), by_class(_RECENT)
    seconds = min(86_400, max(1, select_rows(connection, _RECENT_SECONDS)[0]["seconds"]))
    kinds: list[Retention | Lifetime] = [*Retention, *Lifetime]
    return {kind: Size(stored[kind], recent[kind] * 86_400 // seconds) for kind in kinds}
