"""A declared table as ClickHouse SQL: its stored form `NAME_data` and the view `NAME` that reports read."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stallscope.schemas.columns import Column, Days, Lifetime, Retention, Table, Tier

DEFAULT_DAYS = {Retention.DETAIL: 3, Retention.CAPTURE: 30, Retention.SUMMARY: 90}
# A new store records these. In an older one they follow the days of summaries, until they are set.
NEW_STORE_DAYS = {Lifetime.THREAD: 3, Lifetime.HISTORY: 365}

HOST = Column("host", "Text", "the host's name")
RUN = Column("run", "UInt64", "the collector run; thread ids are unique within one host and run")
CLOCK_OFFSET = Column("clock_offset_ns", "Int64", "UTC less the host's monotonic clock")
RETENTION = Column("retention", Retention, "how long the row is kept: detail, capture, summary or keep")
IMPORT_ID = Column("import_id", "UInt64", "the import that must be committed for the row to show; 0 if none")
PRECEDENCE = Column("precedence", "UInt64", "of two copies of one row, the higher survives")
LATE_ARRIVAL = Column(
    "late_arrival_s",
    "UInt32",
    "when the row arrived, in epoch seconds, if over an hour late; else 0",
    since=2,
)
HEADER_COLUMNS = (HOST, RUN, CLOCK_OFFSET, RETENTION, IMPORT_ID, PRECEDENCE, LATE_ARRIVAL)

TIME_CODEC = "Delta, T64, ZSTD(1)"
COUNT_CODEC = "T64, ZSTD(1)"
# Once a partition is over it becomes one part, which FINAL reads at no cost.
MERGE_WHEN_OVER = {"min_age_to_force_merge_seconds": 3600, "min_age_to_force_merge_on_partition_only": 1}

# A precedence is a rank above TIE_BITS bits that settle ties. Rows that show at once rank from
# SETTLED_RANK up, by retention class. An import's rows rank below, so a failed one replaces nothing.
TIE_BITS = 44
SETTLED_RANK = 2**19


COMMITTED = "(import_id = 0 OR import_id GLOBAL IN (SELECT import_id FROM imports_data))"


@dataclass(frozen=True)
class StoredColumn:
    name: str
    type: str
    meaning: str
    codec: str = "ZSTD(1)"
    since: int = 1

    @property
    def definition(self) -> str:
        return f"`{self.name}` {self.type} COMMENT {quoted(self.meaning)} CODEC({self.codec})"


@dataclass(frozen=True)
class StoredTable:
    name: str
    meaning: str
    columns: tuple[StoredColumn, ...]
    engine: str
    engine_arguments: tuple[str, ...]
    layout: str
    expires_from: str = ""  # the time column that retention counts from, if rows expire
    sharded: bool = True  # by host; otherwise every node of a cluster has all of it
    settings: Mapping[str, int] = field(default_factory=dict)
    since: int = 1
    first_rows: str = ""  # a SELECT that fills it from an older store's tables, in `{database}`
    lifetime: Lifetime | None = None


@dataclass(frozen=True)
class View:
    name: str
    meaning: str
    select: str
    comments: Mapping[str, str] = field(default_factory=dict)  # of a public view's columns


def quoted(text: str) -> str:
    """A string literal in which quotes, backslashes and control characters appear only as \\xNN."""
    raw = text.encode(errors="backslashreplace")
    return "'" + re.sub(rb"[\x00-\x1f'\\\x7f]", lambda match: b"\\x%02x" % match[0][0], raw).decode() + "'"


def seconds(time: str) -> str:
    """Epoch seconds. `toUInt32` of a time fails for a clock that is set past 2106, where this wraps round."""
    return f"toUInt32(intDiv(toUnixTimestamp64Nano({time}), 1000000000))"


def value_type(column: Column) -> str:
    if not isinstance(column.type, str):
        members = ", ".join(f"'{member.name.lower()}' = {member.value}" for member in sorted(column.type))
        return f"Enum8({members})"
    name = {"Time": "DateTime64(9, 'UTC')", "Text": "LowCardinality(String)"}.get(column.type, column.type)
    return f"Nullable({name})" if column.nullable else name


def codec(column: Column) -> str:
    if column.rising and column.dtype.kind != "f" and not column.is_text:
        return TIME_CODEC if column.type == "Time" else "Delta, ZSTD(1)"
    if column in (RUN, CLOCK_OFFSET, IMPORT_ID, PRECEDENCE):
        return "Delta, ZSTD(1)"  # one wide value, repeated
    if column.type in ("UInt64", "Int64") and (column.name == "ns" or column.name.endswith("_ns")):
        return COUNT_CODEC
    if column.name in ("count", "switches", "preemptions", "migrations"):
        return COUNT_CODEC
    return "ZSTD(1)"


def stored_column(column: Column) -> StoredColumn:
    return StoredColumn(column.name, value_type(column), column.meaning, codec(column), column.since)


def stored_columns(table: Table) -> tuple[StoredColumn, ...]:
    plain = [stored_column(c) for c in (*HEADER_COLUMNS, table.fields["time"], *table.columns)]
    arrays = [
        StoredColumn(f"{group.name}.{c.name}", f"Array({value_type(c)})", c.meaning, codec(c), c.since)
        for group in table.nested
        for c in group.columns
    ]
    return (*plain, *arrays)


def stored_table(table: Table) -> StoredTable:
    if table.tier is Tier.SUMMARY:
        indexed, rest = ["host", "time"], ["run", "clock_offset_ns", *table.key]
        # A fleet report reads a few minutes of every host, so at least one granule for each.
        settings = {"index_granularity": 2048}
    else:
        indexed = ["host", "toStartOfMinute(time)", "run", *table.grouped_by]
        rest = ["time", "clock_offset_ns", *(name for name in table.key if name not in table.grouped_by)]
        settings = {}
    settings |= MERGE_WHEN_OVER
    if any(table.fields[name].nullable for name in table.key):
        settings["allow_nullable_key"] = 1
    order = ", ".join(indexed + rest)
    return StoredTable(
        f"{table.name}_data",
        table.meaning,
        stored_columns(table),
        "ReplacingMergeTree",
        (PRECEDENCE.name,),
        f"PARTITION BY toDate(time)\nPRIMARY KEY ({', '.join(indexed)})\nORDER BY ({order})",
        expires_from="time",
        settings=settings,
        since=table.since,
        lifetime=table.lifetime,
    )


def expiry(table: StoredTable, days: Days) -> str:
    """The TTL clause: one rule for each class that expires."""
    # By its own time, a row from a host whose clock is far behind would expire as it arrived.
    start = f"greatest(toDateTime({table.expires_from}), toDateTime({LATE_ARRIVAL.name}))"
    counts = {kind: days[kind] for kind in DEFAULT_DAYS}
    counts[Retention.SUMMARY] = days[table.lifetime or Retention.SUMMARY]
    if table.lifetime is Lifetime.THREAD:  # a capture's copy of a thread row replaces the first
        counts[Retention.CAPTURE] = max(counts[Retention.CAPTURE], counts[Retention.SUMMARY])
    return "TTL " + ", ".join(
        f"{start} + toIntervalDay({count}) WHERE retention = '{kind.name.lower()}'"
        for kind, count in counts.items()
    )


# Overlap is rare. While there is none, the condition folds to a constant and costs nothing.
OVERLAPS = """(
    SELECT (groupArray(cityHash64(host, run, clock_offset_ns)),
        groupArray(toUnixTimestamp64Nano(hidden_until)))
    FROM clocks WHERE hidden_until > first
) AS overlaps"""


def not_overlapped(start_ns: str) -> str:
    """A condition, for a query that has OVERLAPS."""
    return f"""(empty(overlaps.1) OR {start_ns} >= transform(cityHash64(host, run, clock_offset_ns),
    arrayPushBack(overlaps.1, 0), arrayPushBack(overlaps.2, 0), toInt64(0)))"""


def shown_rows(table: Table, columns: str, aliases: Sequence[str] = (), *, hide_overlap: bool = True) -> str:
    """Selects from the rows that are committed, each once."""
    aliases = [*aliases, OVERLAPS] if hide_overlap else aliases
    select = f"WITH {', '.join(aliases)}\n" if aliases else ""
    select += f"SELECT {columns}\nFROM {table.name}_data AS source FINAL\nWHERE {COMMITTED}"
    if hide_overlap:
        select += f"\n  AND {not_overlapped('toUnixTimestamp64Nano(time)')}"
    # Copies of a row share its time, and so its partition.
    return select + "\nSETTINGS do_not_merge_across_partitions_select_final = 1"


def internal_view(table: Table, *, hide_overlap: bool = True) -> View:
    private = (PRECEDENCE.name, LATE_ARRIVAL.name)
    shown = [c.name for c in stored_columns(table) if c.name not in private]
    select = shown_rows(table, ", ".join(f"`{name}`" for name in shown), hide_overlap=hide_overlap)
    return View(table.name, f"Internal. {table.meaning}", select)
