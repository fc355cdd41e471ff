"""The list of each host's periods, which says whether a period's rollups are up to date.

Every receipt counts as a write to the periods that it touches, and a receipt is stored after its rows.
Whoever rolls a period up reads that count first, and records it last. So a period is dirty until a rollup has
been made of all its whole batches, whatever is killed or repeated, and no clock or lock is needed.
"""

from __future__ import annotations

from stallscope.schemas.columns import Lifetime, Retention
from stallscope.schemas.ddl import (
    COMMITTED,
    DEFAULT_DAYS,
    HOST,
    IMPORT_ID,
    LATE_ARRIVAL,
    RETENTION,
    StoredColumn,
    StoredTable,
    View,
    seconds,
    stored_column,
)
from stallscope.schemas.rollups import FINE, HOURLY

SINCE = 5  # the migration that brought rollups
_MOST_PERIODS = 10_000  # that one batch marks
NEVER = 2**32 - 1
AFTER_PERIOD = "addHours(time, 1)"  # days count from here, so that no rollup goes before its rows
END_OF_TIME = "toDateTime64('2106-01-01 00:00:00', 9, 'UTC')"  # reports read nothing from then on

MINUTES = StoredColumn("minutes", "UInt8", f"the grain: {FINE} or {HOURLY}")
PERIOD = StoredColumn("time", "DateTime64(9, 'UTC')", "when the period starts", "Delta, ZSTD(1)")


def _merged(name: str, function: str, kind: str, meaning: str) -> StoredColumn:
    return StoredColumn(name, f"SimpleAggregateFunction({function}, {kind})", meaning)


def marks(spans: str) -> str:
    """The rows of PERIODS for a source that has the columns of receipts."""
    last = f"least(greatest(first, addNanoseconds(`end`, -1)), {END_OF_TIME} - INTERVAL 1 SECOND)"
    return f"""WITH {seconds("first")} AS opens,
    {seconds(last)} AS closes,
    grain * 60 AS step, intDiv(opens, step) AS origin,
    least(intDiv(closes, step) - origin + 1, {_MOST_PERIODS}) AS touched,
    (origin + arrayJoin(range(toUInt32(touched)))) * step AS start
SELECT grain AS minutes, host, toDateTime64(start, 9, 'UTC') AS time, class AS retention, import_id,
    count() AS writes, sum(intDiv(size, touched)) AS rows, toUInt32(now()) AS written,
    min(if(class = 'keep', {NEVER}, greatest(toUInt32(start), late))) AS expires_from,
    max(late) AS late_arrival_s, (toUInt64(0), toInt64(0)) AS rolled
FROM (
    SELECT host, time AS first, `end`, import_id, if(retention = 'keep', 'keep', 'summary') AS class,
        (tier = 'summary') * rows AS size, late_arrival_s AS late
    FROM {spans} WHERE (tier = 'summary' OR retention = 'capture')
        AND toUnixTimestamp64Nano(time) >= 0 AND time < {END_OF_TIME})
ARRAY JOIN [{FINE}, {HOURLY}] AS grain
GROUP BY grain, host, start, class, import_id"""


def health_as_receipts(table: str, condition: str) -> str:
    """A pin keeps rows and makes no receipt."""
    return (
        "(SELECT host, time, addNanoseconds(time, window_ns) AS `end`, import_id, retention, "
        f"'summary' AS tier, 0 AS rows, late_arrival_s FROM {table} WHERE retention = 'keep' AND {condition})"
    )


PERIODS = StoredTable(
    "periods_data",
    "The writes to each host's periods, and how many of them its rollups hold.",
    (
        MINUTES,
        stored_column(HOST),
        PERIOD,
        stored_column(RETENTION),
        stored_column(IMPORT_ID),
        _merged("writes", "sum", "UInt64", "receipts that touch it, repeated ones too"),
        _merged("rows", "sum", "UInt64", "about how many summary rows those had"),
        _merged("written", "max", "UInt32", "when the last was stored, in epoch seconds"),
        _merged("expires_from", "min", "UInt32", "the earliest time from which a row's days count"),
        _merged(LATE_ARRIVAL.name, "max", "UInt32", LATE_ARRIVAL.meaning),
        _merged("rolled", "max", "Tuple(UInt64, Int64)", "`writes` and `overlap` as it was last rolled up"),
    ),
    "AggregatingMergeTree",
    (),
    # A period's and its hour's marks share a partition, so they show at once.
    "PARTITION BY toYYYYMM(time)\nORDER BY (minutes, toDate(time), host, time, retention, import_id)",
    expires_from=AFTER_PERIOD,
    settings={"index_granularity": 2048},
    since=SINCE,
    first_rows=marks(
        "(SELECT host, time, `end`, import_id, retention, tier, rows, late_arrival_s "
        "FROM {database}.batches_data UNION ALL "
        + health_as_receipts("{database}.health_data", "import_id = 0")
        + ")"
    ),
    lifetime=Lifetime.HISTORY,
)

# A materialized view, so that an aggregator which has yet to be upgraded marks its periods too.
MARKER = "period_marks"

# Of what is hidden in the period, and of which run: a late batch can make the other run the earlier one.
_OVERLAP_DIGEST = """WITH (
    SELECT (groupArray(name), groupArray(spans)) FROM (
        SELECT toString(host) AS name, groupArray((toUnixTimestamp64Nano(first),
            toUnixTimestamp64Nano(hidden_until), cityHash64(run, clock_offset_ns))) AS spans
        FROM clocks WHERE hidden_until > first GROUP BY host)
) AS overlaps, toUnixTimestamp64Nano(time) AS opens, opens + toInt64(minutes) * 60000000000 AS closes,
arraySum(span -> (span.1 < closes AND span.2 > opens)
    * toInt64(1 + bitShiftRight(cityHash64(greatest(span.1, opens), least(span.2, closes), span.3), 16)),
    overlaps.2[indexOf(overlaps.1, toString(host))]) AS digest
"""


def periods_view(*, hide_overlap: bool = True) -> View:
    """An import's commit and an overlap change what shows with no write, so both are looked at here."""
    return View(
        "periods",
        "Internal. A host's period, for each class and import that wrote to it.",
        (_OVERLAP_DIGEST if hide_overlap else "WITH toInt64(0) AS digest\n")
        + f"""SELECT minutes, host, time, retention, import_id, writes, rows, written, expires_from,
    late_arrival_s, rolled.1 AS rolled_writes, rolled.2 AS rolled_overlap, digest AS overlap,
    writes > rolled.1 OR digest != rolled.2 AS dirty
FROM periods_data FINAL WHERE {COMMITTED}
SETTINGS do_not_merge_across_partitions_select_final = 1""",
    )


def _horizon(name: str, days: str) -> str:
    earliest = f"greatest(toInt64(now()) - 86400 * {days}, toInt64OrZero(state['{name}_expired']))"
    return f"toUInt32((intDiv({earliest}, 3600) + 1) * 3600) AS {name}"


HORIZONS = View(
    "horizons",
    "Internal. The hours, in epoch seconds, before which thread rows and other summaries may have expired.",
    f"""WITH CAST(groupArray((toString(name), toString(value))) AS Map(String, String)) AS state,
    ifNull(toInt64OrNull(state['summary_days']), {DEFAULT_DAYS[Retention.SUMMARY]}) AS summary_days,
    least(ifNull(toInt64OrNull(state['thread_days']), summary_days), summary_days) AS thread_days
SELECT {_horizon("thread", "thread_days")}, {_horizon("summary", "summary_days")}
FROM store_state FINAL""",
)
