"""The tables that the store keeps about itself. No batch carries them."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Lifetime, Table, Tier
from stallscope.schemas.ddl import (
    CLOCK_OFFSET,
    COMMITTED,
    HOST,
    IMPORT_ID,
    LATE_ARRIVAL,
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
    lifetime=Lifetime.HISTORY,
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
    kind = f"SimpleAggregateFunction({function}, {value_type(column)})"
    return StoredColumn(column.name, kind, column.meaning, since=column.since)


_RUN_KEY = (HOST, RUN, IMPORT_ID, RETENTION)
_SPAN = (_extreme("min", FIRST), _extreme("max", LAST), _extreme("max", LATE_ARRIVAL))
RUN_COLUMNS = (*_RUN_KEY, FIRST, LAST, LATE_ARRIVAL)


RUNS = StoredTable(
    "runs_data",
    "The span of each run. Minimum and maximum don't change when a batch comes twice.",
    (*map(stored_column, _RUN_KEY), *_SPAN),
    "AggregatingMergeTree",
    (),
    "ORDER BY (host, run, import_id, retention)",
    expires_from="last",
    lifetime=Lifetime.HISTORY,
)

# A batch that was sent within this long of its end was stamped and sent by the same clock.
PROMPT_NS = 5 * 10**9
LEAST_SKEW = Column("least_skew_ns", "Int64", "the least `sent - received` of prompt batches", nullable=True)
MOST_SKEW = Column("most_skew_ns", "Int64", "the most; time in transit only ever lowers it", nullable=True)
ROUGH_SKEW = Column(
    "rough_skew_ns", "Int64", "the most that any batch was ahead of its arrival", nullable=True
)
CLOCK_COLUMNS = (*RUN_COLUMNS, CLOCK_OFFSET, LEAST_SKEW, MOST_SKEW, ROUGH_SKEW)

CLOCKS = StoredTable(
    "clocks_data",
    "The span of each run between two steps of its host's clock, and how wrong that clock was.",
    (
        *map(stored_column, (*_RUN_KEY, CLOCK_OFFSET)),
        *_SPAN,
        _extreme("min", LEAST_SKEW),
        _extreme("max", MOST_SKEW),
        _extreme("max", ROUGH_SKEW),
    ),
    "AggregatingMergeTree",
    (),
    "ORDER BY (host, run, clock_offset_ns, import_id, retention)",
    expires_from="last",
    since=2,
    lifetime=Lifetime.HISTORY,
    first_rows=f"""WITH toUnixTimestamp64Nano(sent) AS departed, toUnixTimestamp64Nano(received) AS arrived,
    toUnixTimestamp64Nano(`end`) AS ended, departed - ended BETWEEN 0 AND {PROMPT_NS} AS prompt
SELECT host, run, import_id, if(retention = 'keep', 'keep', 'summary') AS class, clock_offset_ns,
    min(time), max(`end`), max(late_arrival_s),
    min(if(prompt, departed - arrived, NULL)), max(if(prompt, departed - arrived, NULL)),
    max(if(departed IS NOT NULL OR ended > arrived, greatest(ifNull(departed, 0), ended) - arrived, NULL))
FROM {{database}}.batches_data GROUP BY host, run, import_id, class, clock_offset_ns""",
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
    "The store's migration number, schema digest, cluster, retention and unfinished changes.",
    tuple(map(stored_column, STATE_COLUMNS)),
    "ReplacingMergeTree",
    ("revision",),
    "ORDER BY name",
    sharded=False,
)

_EARLIER = "ORDER BY began, run ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"

# Equal times do not show that two runs were live at once, since either clock may be wrong. Either they read
# one clock (the same boot time, and the same skew), or the broker found both of their clocks right.
# A run whose clock is set back a little overlaps itself, which hides nothing.
CLOCKS_VIEW = View(
    "clocks",
    "Internal. A run between two steps of its host's clock.",
    f"""SELECT host, run, clock_offset_ns, began AS first, ended AS last, least_skew AS least_skew_ns,
    skew AS skew_ns,
    greatest(began,
        if(argMax(run, ended) OVER one_clock != run, max(ended) OVER one_clock, began),
        if(argMax(run, ended) OVER right_clocks != run AND is_right, max(ended) OVER right_clocks, began)
    ) AS hidden_until
FROM (
    SELECT host, run, clock_offset_ns,
        CAST(min(first) AS {value_type(FIRST)}) AS began, CAST(max(last) AS {value_type(LAST)}) AS ended,
        CAST(coalesce(max(most_skew_ns), max(rough_skew_ns)) AS Nullable(Int64)) AS skew,
        CAST(coalesce(min(least_skew_ns), skew) AS Nullable(Int64)) AS least_skew,
        ifNull(abs(max(most_skew_ns)) <= 1e9, 0) AS is_right,
        round(clock_offset_ns, -9) AS boot, round(ifNull(skew, 0), -11) AS rounded_skew
    FROM clocks_data WHERE {COMMITTED} GROUP BY host, run, clock_offset_ns
)
WINDOW one_clock AS (PARTITION BY host, boot, rounded_skew {_EARLIER}),
    right_clocks AS (PARTITION BY host, is_right {_EARLIER})""",
    {
        **{column.name: column.meaning for column in (HOST, RUN, CLOCK_OFFSET, FIRST, LAST)},
        "least_skew_ns": "the least that the clock was ahead of the broker's; null if not known",
        "skew_ns": "the most; null if not known",
        "hidden_until": "its rows before this are hidden, as an earlier run covers them; `first` if none are",
    },
)

RUNS_VIEW = View(
    "runs",
    "Internal. One run of a collector, or one imported trace.",
    f"""SELECT host, run, began AS first, ended AS last, greatest(began, hidden) AS hidden_until
FROM (
    SELECT host, run,
        CAST(min(first) AS {value_type(FIRST)}) AS began, CAST(max(last) AS {value_type(LAST)}) AS ended
    FROM runs_data WHERE {COMMITTED} GROUP BY host, run
) AS spans
LEFT JOIN (
    SELECT host, run, max(hidden_until) AS hidden FROM clocks WHERE hidden_until > first GROUP BY host, run
) AS overlapped USING (host, run)""",
    {
        **{column.name: column.meaning for column in (HOST, RUN, FIRST, LAST)},
        "hidden_until": "the end of its last rows that an earlier run covers and hides; `first` if none are",
    },
)
