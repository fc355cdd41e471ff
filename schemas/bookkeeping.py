"""The tables that the store keeps about itself. No batch carries them."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Table, Tier
from stallscope.schemas.ddl import (
    COMMITTED,
    HOST,
    IMPORT_ID,
    RETENTION,
    RUN,
    StoredColumn,
    StoredTable,
    View,
    stored_column,
    value_type,
)

BATCHES = Table(
    "batches",
    Tier.SUMMARY,
    "One stored batch, at the time of its first row. A gap in a run's and tier's sequence is a lost batch.",
    key=("tier", "sequence"),
    columns=(
        Column("tier", "Text", "summary or detail"),
        Column("sequence", "UInt64", "counts from 0 within the run and tier", rising=True),
        Column("end", "Time", "when its last window or span ends", rising=True),
        Column("rows", "UInt64", "its rows, in all tables"),
        Column("received", "Time", "when it first arrived, by the receiver's clock", rising=True),
        Column("sent", "Time", "when it was sent, by the host's clock; null if not known", nullable=True),
    ),
)

FIRST = Column("first", "Time", "when the run's earliest stored row starts")
LAST = Column("last", "Time", "when its latest stored row ends")
COMMIT_COLUMNS = (HOST, RUN, IMPORT_ID)
STATE_COLUMNS = (
    Column("name", "Text", "what is recorded"),
    Column("value", "Text", "its value"),
    Column("revision", "UInt64", "the highest is current"),
)


def _extreme(function: str, column: Column) -> StoredColumn:
    return StoredColumn(
        column.name, f"SimpleAggregateFunction({function}, {value_type(column)})", column.meaning
    )


RUNS = StoredTable(
    "runs_data",
    "The span of each run. Minimum and maximum don't change when a batch comes twice.",
    (*map(stored_column, (HOST, RUN, IMPORT_ID, RETENTION)), _extreme("min", FIRST), _extreme("max", LAST)),
    "AggregatingMergeTree",
    (),
    "ORDER BY (host, run, import_id, retention)",
    expires_from="last",
)

IMPORTS = StoredTable(
    "imports_data",
    "The commit rows of imports: one for each run, written once all its rows are stored.",
    tuple(map(stored_column, COMMIT_COLUMNS)),
    "ReplacingMergeTree",
    (),
    "ORDER BY (host, run, import_id)",
    sharded=False,
)

STATE = StoredTable(
    "store_state",
    "The store's migration number, schema digest, cluster and retention.",
    tuple(map(stored_column, STATE_COLUMNS)),
    "ReplacingMergeTree",
    ("revision",),
    "ORDER BY name",
    sharded=False,
)

RUNS_VIEW = View(
    "runs",
    "Internal. One run of a collector, or one imported trace.",
    f"""SELECT host, run, began AS first, ended AS last,
    greatest(began, max(ended) OVER earlier) AS hidden_until
FROM (
    SELECT host, run,
        CAST(min(first) AS {value_type(FIRST)}) AS began, CAST(max(last) AS {value_type(LAST)}) AS ended
    FROM runs_data WHERE {COMMITTED} GROUP BY host, run
)
WINDOW earlier AS (PARTITION BY host ORDER BY began, run ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)""",
    {
        **{column.name: column.meaning for column in (HOST, RUN, FIRST, LAST)},
        "hidden_until": "its rows before this are hidden, as an earlier run covers them; `first` if none are",
    },
)
