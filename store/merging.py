"""The statements that make one table's rollups for some hosts' periods."""

from __future__ import annotations

from collections.abc import Iterator

from stallscope.schemas import ddl
from stallscope.schemas.history import NO_ROW, merged_columns, rule_of
from stallscope.schemas.rollups import FINE, HOURLY, MOST_THIEVES, THREADS, Group, Rollup
from stallscope.schemas.tables.sched import THREAD_WINDOWS

# The parameters: `hosts`, `since` and `until` bound the periods; `periods` has "HOST SECONDS" for each, and
# `revisions` their writes.
_OF_PERIODS = """host IN {hosts:Array(String)} AND TIME >= {since:String} AND TIME < {until:String}
    AND (host, intDiv(SECONDS, STEP) * STEP) IN {pairs:Array(Tuple(String, UInt32))}"""
_REVISION = """transform(concat(HOST, ' ', toString(START)), {periods:Array(String)},
    {revisions:Array(UInt64)}, toUInt64(0))"""
# A record of a nested group is a tuple here, in the order of its columns.
_THIEF = ("kind", "thread", "pid", "tid", "name", "cgroup", "ns", "count", "related")
_THIEF_KIND = ddl.value_type(THREAD_WINDOWS.fields["thieves.kind"])


def of_periods(time: str, minutes: int) -> str:
    return (
        _OF_PERIODS.replace("TIME", time)
        .replace("SECONDS", ddl.seconds(time))
        .replace("STEP", str(minutes * 60))
    )


def _revision(host: str, start: str) -> str:
    return _REVISION.replace("HOST", host).replace("START", start)


def _hash(expressions: list[str]) -> str:
    """One by one, so that a text is hashed once for its dictionary and not for each row."""
    terms = (f"cityHash64({each}) * {2 * place + 1}" for place, each in enumerate(expressions))
    return " + ".join(terms)


def _chosen(rollup: Rollup, minutes: int, expired: bool) -> str:
    """Expired rows can't be read again, so then the old rollup is, with the windows that it lacks."""
    if minutes == HOURLY:
        return f"minutes = {FINE} AND row_time >= {NO_ROW}"
    if not expired:
        return "minutes = 0"
    held = f"""SELECT host, toUInt32(time), run, clock_offset_ns, key, arrayJoin(windows)
        FROM {rollup.name}_data FINAL WHERE minutes = {FINE} AND {of_periods("time", FINE)}"""
    first = "toUnixTimestamp64Nano(period) + 1000 * toInt64(windows[1]) + 999"
    return f"""(minutes = {FINE} AND {ddl.not_overlapped(first)}
        OR minutes = 0 AND (host, start, run, clock_offset_ns, row_key, windows[1]) GLOBAL NOT IN ({held}))"""


def _reading(rollup: Rollup, minutes: int, expired: bool) -> tuple[str, str]:
    """The WITH and WHERE clauses of a query on what the rollups are made from."""
    keys = [f"`{each.name}`" for each in merged_columns(rollup) if each.name.partition(".")[0] in rollup.key]
    aliases = f"""WITH toUInt32(intDiv({ddl.seconds("period")}, {minutes * 60}) * {minutes * 60}) AS start,
    toInt64(start) * 1000000000 AS begins, toUInt64({minutes * 60 * 10**9}) AS period_ns,
    {_hash(keys)} AS row_key,
    cityHash64(cityHash64(host), start, run, clock_offset_ns, row_key) AS id"""
    aliases += f", {ddl.OVERLAPS}" if expired else ""
    return aliases, f"WHERE {of_periods('period', minutes)} AND {_chosen(rollup, minutes, expired)}"


def names_query(minutes: int, *, expired: bool = False) -> str:
    """About how many names each period's threads have. A count of every table would cost an eighth more."""
    aliases, where = _reading(THREADS, minutes, expired)
    return f"""{aliases} SELECT host, start, uniq(row_key) AS names
FROM {THREADS.history} {where} GROUP BY host, start"""


def merge_statement(
    rollup: Rollup, minutes: int, *, expired: bool = False, share: int = 0, shares: int = 1
) -> str:
    """Makes one share of the keys. Each nested group has a query of its own, which reads only its columns."""
    names = [column.name for column in merged_columns(rollup)]
    aliases, where = _reading(rollup, minutes, expired)
    where += f" AND row_key % {shares} = {share}" if shares > 1 else ""

    values = {
        "minutes": str(minutes),
        "host": "its_host",
        "time": "toDateTime64(its_start, 9, 'UTC')",
        "revision": _revision("its_host", "its_start"),
    }
    header = {
        "run": "any(run)",
        "clock_offset_ns": "any(clock_offset_ns)",
        "key": "any(row_key)",
        "retention": "if(max(retention) = 'keep', 'keep', 'summary')",
        "late_arrival_s": "max(late_arrival_s)",
    }
    merged = header | dict(_plain(rollup, names))
    values |= {name: f"merged_{place}" for place, name in enumerate(merged)}
    selected = ", ".join(f"{sql} AS {values[name]}" for name, sql in merged.items())
    source = f"""({aliases} SELECT id, any(host) AS its_host, any(start) AS its_start, {selected}
    FROM {rollup.history} {where} GROUP BY id) AS plain"""
    for name, group in rollup.groups.items():
        inner = [each.partition(".")[2] for each in names if each.startswith(f"{name}.")]
        records = f"{aliases} {_records(rollup, name, inner)} {where} GROUP BY id + {_hash(list(group.key))}"
        source += f"""\nLEFT JOIN (SELECT owner AS id, {_listed(name, group, inner)} AS all_{name}
    FROM ({records}) GROUP BY owner) AS of_{name} USING id"""
        values |= {f"{name}.{each}": f"all_{name}.{place}" for place, each in enumerate(inner, 1)}
    columns = ", ".join(f"`{name}`" for name in values)
    return f"INSERT INTO {rollup.name}_data ({columns})\nSELECT {', '.join(values.values())}\nFROM {source}"


def _plain(rollup: Rollup, names: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        group, _, inner = name.rpartition(".")
        if group and group not in rollup.groups and group not in rollup.key:
            counts = f"sumResampleArray(0, 256, 1)(`{group}.count`, `{group}.bucket`)"
            kept = "range(256)" if inner == "bucket" else counts
            yield name, f"arrayFilter((kept, n) -> n > 0, {kept}, {counts})"
        elif group not in rollup.groups:
            yield name, rule_of(rollup, name).format(f"`{name}`")


def _records(rollup: Rollup, name: str, inner: list[str]) -> str:
    merged = ", ".join(rule_of(rollup, f"{name}.{each}").format(f"its_{each}") for each in inner)
    joined = ", ".join(f"`{name}.{each}` AS its_{each}" for each in inner)
    return f"SELECT any(id) AS owner, tuple({merged}) AS record FROM {rollup.history} ARRAY JOIN {joined}"


def _listed(name: str, group: Group, inner: list[str]) -> str:
    """In a fixed order, so that two who roll up at once write the same."""
    order = f"(-toInt64(r.{inner.index(group.by) + 1}), r)" if group.by else "r"
    records = f"arraySort(r -> {order}, groupArray(record))"
    if name == "thieves":
        return _folded(records)
    return f"arraySlice({records}, 1, {group.most})" if group.most else records


def _folded(records: str) -> str:
    """The smaller tasks join the collector's own folds: one of the victims' own program, one of others."""
    kind, ns, count, own = (f"r.{_THIEF.index(name) + 1}" for name in ("kind", "ns", "count", "related"))
    is_folded = f"""arrayMap((r, place) -> {kind} = 'other' OR ({kind} = 'task' AND place > {MOST_THIEVES}),
        {records} AS ranked, arrayCumSum(r -> {kind} = 'task', ranked)) AS is_folded"""

    def fold(is_own: str) -> str:
        sums = (
            f"arraySum((r, f) -> {part} * (f AND {own} = {is_own}), ranked, is_folded)"
            for part in (ns, count)
        )
        return f"(CAST('other' AS {_THIEF_KIND}), 0, 0, 0, '', '', {', '.join(sums)}, {is_own})"

    return f"""arrayConcat(arrayFilter((r, f) -> NOT f, ranked, {is_folded}),
        arrayFilter(r -> {ns} + {count} > 0, [{fold("true")}, {fold("false")}]))"""


def blank_statement(rollup: Rollup, minutes: int) -> str:
    """Empties the rollups that the latest revision did not make again: an overlap now hides their rows."""
    kept = "minutes, host, run, clock_offset_ns, time, key, retention, late_arrival_s"
    return f"""INSERT INTO {rollup.name}_data ({kept}, revision)
SELECT {kept}, {_revision("host", "toUInt32(time)")} AS latest FROM {rollup.name}_data FINAL
WHERE minutes = {minutes} AND {of_periods("time", minutes)} AND revision < latest AND rows > 0"""
