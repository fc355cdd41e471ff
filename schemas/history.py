"""A rollup as ClickHouse SQL: its table, and the two ways in which it is read together with the rows."""

from __future__ import annotations

from collections.abc import Container

from stallscope.schemas import ddl
from stallscope.schemas.columns import Column, Lifetime
from stallscope.schemas.ddl import StoredColumn, StoredTable, View
from stallscope.schemas.periods import AFTER_PERIOD, END_OF_TIME, MINUTES, PERIOD, SINCE
from stallscope.schemas.rollups import FINE, HOURLY, OBSERVED, SUM, Rollup, name_id

_HEADER = (ddl.HOST, ddl.RUN, ddl.CLOCK_OFFSET, ddl.RETENTION, ddl.LATE_ARRIVAL)
KEY = StoredColumn("key", "UInt64", "a hash of what its rows have in common")
VERSION = StoredColumn("revision", "UInt64", "its period's writes when it was made; the highest survives")
# A rollup's `row_time`. Rows are chosen by that column, as their index can't see that their `minutes` is 0.
NO_ROW = END_OF_TIME
_FINAL = "SETTINGS do_not_merge_across_partitions_select_final = 1"


def rule_of(rollup: Rollup, name: str) -> str:
    group, _, inner = name.rpartition(".")
    if name in rollup.key or group in rollup.key:
        return "any({0})"
    if group in rollup.groups:
        return rollup.groups[group].rules.get(inner, SUM)
    return {each.name: each.rule for each in rollup.added}.get(name) or rollup.rules.get(name, SUM)


def merged_columns(rollup: Rollup) -> list[StoredColumn]:
    """Its table's own, and those that it adds."""
    table = rollup.table

    def stored(name: str, column: Column) -> StoredColumn:
        is_count = column.type == "UInt32" and rule_of(rollup, name) == SUM
        kind = ddl.value_type(column).replace("UInt32", "UInt64" if is_count else "UInt32")
        codec = ddl.COUNT_CODEC if is_count else ddl.codec(column)
        return StoredColumn(
            name, f"Array({kind})" if "." in name else kind, column.meaning, codec, column.since
        )

    own = [stored(column.name, column) for column in table.columns]
    own += [stored(f"{group.name}.{c.name}", c) for group in table.nested for c in group.columns]
    return [*own, *(StoredColumn(each.name, each.type, each.meaning) for each in rollup.added)]


def stored_rollup(rollup: Rollup) -> StoredTable:
    # Only today's parts interleave, so FINAL has little to do, and a host's year is one range a day.
    indexed = "minutes, toDate(time), host, time"
    # Not toMonday: in ClickHouse 25.8 it wraps round for 1970, and a range from then would match nothing.
    week = "intDiv(toRelativeDayNum(time), 7)"
    return StoredTable(
        f"{rollup.name}_data",
        f"The rows of {rollup.table.name} by {FINE} minutes and by the hour.",
        (MINUTES, *(ddl.stored_column(c) for c in _HEADER), PERIOD, KEY, VERSION, *merged_columns(rollup)),
        "ReplacingMergeTree",
        (VERSION.name,),
        f"PARTITION BY (minutes, {week})\nPRIMARY KEY ({indexed})\n"
        f"ORDER BY ({indexed}, run, clock_offset_ns, key)",
        expires_from=AFTER_PERIOD,
        settings={"index_granularity": 1024, **ddl.MERGE_WHEN_OVER},
        since=SINCE,
        lifetime=Lifetime.HISTORY,
    )


def _listed(expressions: dict[str, str], only: Container[str] | None = None) -> str:
    kept = {name: sql for name, sql in expressions.items() if only is None or name in only or name == "host"}
    return ", ".join(f"{sql} AS `{name}`" if sql else f"`{name}`" for name, sql in kept.items())


def _of_rollups(rollup: Rollup) -> tuple[dict[str, str], str]:
    """What differs from the stored columns, and the FROM clause. Coverage is read one unbroken span a row."""
    source = f"{rollup.name}_data AS source FINAL"
    if rollup is not OBSERVED:
        return {}, source
    once = {name: f"source.{name} * (span = 1)" for name in ("events", "rows")}
    lists = ("losses.probe", "losses.name", "losses.count", "windows")
    once |= {name: f"arraySlice(source.`{name}`, 1, length(source.`{name}`) * (span = 1))" for name in lists}
    return {
        **once,
        "time": "addNanoseconds(source.time, source.opens[span])",
        "window_ns": "toUInt64(source.closes[span] - source.opens[span])",
        "last": "toBool(source.last AND span = length(source.opens))",
    }, f"{source} ARRAY JOIN arrayEnumerate(source.opens) AS span"


def history_view(rollup: Rollup, *, hide_overlap: bool = True, only: Container[str] | None = None) -> View:
    """Every time is in it at three grains, so a query must choose by `minutes` and `period`."""
    names = dict.fromkeys([*(c.name for c in _HEADER), "time", *(c.name for c in merged_columns(rollup))], "")
    of_rows = {"minutes": "toUInt8(0)", "period": "time", "row_time": "time", **names}
    of_rows |= {each.name: f"CAST({each.of_row} AS {each.type})" for each in rollup.added}
    if "thread" in names:
        of_rows["thread"] = name_id("comm", "cgroup")
    is_used = only is None or any(each.name in only for each in rollup.more if "." in each.name)
    aliases = [f"{sql} AS {name}" for name, sql in rollup.aliases.items() if is_used]
    rows = ddl.shown_rows(rollup.table, _listed(of_rows, only), aliases, hide_overlap=hide_overlap)
    changed, source = _of_rollups(rollup)
    of_rollups = _listed(
        {"minutes": "", "period": "source.time", "row_time": NO_ROW, **names, **changed}, only
    )
    return View(
        rollup.history,
        f"Internal. The rows of {rollup.table.name}, with minutes 0, and its rollups. Threads go by name.",
        f"({rows})\nUNION ALL\n(SELECT {of_rollups}\nFROM {source} WHERE source.rows > 0\n{_FINAL})",
    )


def lasting_rows(rollup: Rollup) -> str:
    """Each time once: as rows, or as rollups in the hours where some rows may have expired."""
    horizon = f"(SELECT {'thread' if rollup.table.lifetime is Lifetime.THREAD else 'summary'} FROM horizons)"
    old = f"FROM periods_data WHERE minutes = {HOURLY} AND toUInt32(time) < {horizon}"
    # Imports, late rows and what is yet to be rolled up: few, where the hours that have expired are many.
    whole = f"""SELECT host, toUInt32(time) {old} AND (host, time) GLOBAL IN (
        SELECT host, time {old.replace("periods_data", "periods_data FINAL")}
            AND (expires_from >= {horizon} OR rolled.1 = 0))
    GROUP BY host, time HAVING max(rolled.1) = 0 OR minIf(expires_from, writes > 0) >= {horizon}"""

    def has_rows(time: str) -> str:
        hour = f"toUInt32(intDiv({ddl.seconds(time)}, 3600) * 3600)"
        is_recent = f"{time} >= toDateTime64({horizon}, 9, 'UTC') OR toUnixTimestamp64Nano({time}) < 0"
        return f"({is_recent} OR (host, {hour}) GLOBAL IN ({whole}))"

    own = [c.name for c in merged_columns(rollup) if c.name in rollup.table.fields]
    names = dict.fromkeys(["host", "run", "time", *own], "")
    changed, source = _of_rollups(rollup)
    # A public view keeps its types, and five minutes' counts fit them.
    narrow = {c.name: c.type for c in ddl.stored_columns(rollup.table)}
    widened = (c.name for c in merged_columns(rollup) if narrow.get(c.name, c.type) != c.type)
    changed |= {name: f"CAST({changed.get(name, f'source.`{name}`')} AS {narrow[name]})" for name in widened}
    of_rollups = _listed({name: changed.get(name, "") for name in names})
    return (
        f"(SELECT {_listed(names)}, toUInt8(0) AS minutes FROM {rollup.table.name}\n"
        f"WHERE {has_rows('time')})\nUNION ALL\n(SELECT {of_rollups}, minutes FROM {source}\n"
        f"WHERE minutes = {FINE} AND source.rows > 0 AND NOT {has_rows('source.time')}\n{_FINAL})"
    )


def rollups_only(rollup: Rollup) -> str:
    return f"SELECT * FROM {rollup.name}_data FINAL WHERE rows > 0\n{_FINAL}"
