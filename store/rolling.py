"""Rolling up: finds dirty periods, makes their rollups, and records that.

Every step is an insert, so a writer may do it. schemas/periods.py says why it can be cut off or repeated.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

from stallscope.common.times import HOUR, sql_time
from stallscope.schemas.periods import NEVER, PERIODS
from stallscope.schemas.rollups import FINE, HOURLY, ROLLUPS
from stallscope.store.connection import Connection, Engine
from stallscope.store.merging import blank_statement, merge_statement, names_query, of_periods
from stallscope.store.retention import captured_threads
from stallscope.store.shortcuts import Shortcuts
from stallscope.store.values import bind, select_rows

Period = dict[str, Any]

SETTLED_S = 20  # after a period's end, and after its last write
# Of one step. They bound its memory, and how long a stop has to wait.
_MOST_PERIODS = 1000
_MOST_ROWS = {FINE: 500_000, HOURLY: 6_000_000}
# Of one statement. Each takes some 4 KB until it is written, and a program may give every thread a new one.
_MOST_NAMES = 100_000

_DIRTY_DAYS = f"""SELECT toUInt32(min(time)) AS first, toUInt32(max(time)) + 3600 AS last, sum(rows) AS size,
    groupUniqArray(toString(host)) AS hosts
FROM periods WHERE minutes = {HOURLY} AND dirty AND time >= {{since:String}} AND time < {{until:String}}
GROUP BY if(time >= now() - INTERVAL 2 HOUR, 0, intDiv(toUInt32(time), 86400) + 1) AS day ORDER BY day"""
# One query sees an hour and its periods at one moment, so an hour is made only of periods that are as new.
_DUE = f"""
WITH toUInt32(now()) AS clock, (SELECT thread FROM horizons) AS horizon, minutes = {{minutes:UInt8}} AS own,
    {{minutes:UInt8}} * 60 AS step, toUInt32(intDiv(toUInt32(time), step) * step) AS start
SELECT host, start, sumIf(writes, own) AS revision, sumIf(rows, own) AS size, maxIf(overlap, own) AS digest,
    maxIf(overlap != 0 OR rolled_overlap != 0, own) AS overlapped,
    maxIf(writes > rolled_writes, own) AS is_new, min(expires_from) < horizon AS expired,
    groupArrayIf((toString(retention), import_id, writes, late_arrival_s), own) AS counts
FROM periods
WHERE minutes <= {{minutes:UInt8}} AND host IN {{hosts:Array(String)}}
    AND time >= {{since:String}} AND time < {{until:String}}
GROUP BY host, start
HAVING maxIf(dirty, own) AND NOT maxIf(dirty, NOT own) AND ({{everything:Bool}}
    OR clock >= max(written) + if(clock >= start + step + {SETTLED_S}, {SETTLED_S}, step))
ORDER BY start, host < {{pivot:String}}, host LIMIT {_MOST_PERIODS}"""
_MARK = f"""INSERT INTO {PERIODS.name}
    (minutes, host, time, retention, import_id, late_arrival_s, writes, rolled, expires_from)
SELECT {{minutes:UInt8}}, m.1, toDateTime64(m.2, 9, 'UTC'), m.3, m.4, m.5, m.6, (m.7, m.8), {NEVER}
FROM (SELECT arrayJoin(
    {{marks:Array(Tuple(String, UInt32, String, UInt64, UInt32, UInt64, UInt64, Int64))}}) AS m)"""
_ANY_CAPTURE = """SELECT 1 FROM capture_spans WHERE retention = 'capture' AND host IN {hosts:Array(String)}
    AND time < {until:String} AND addNanoseconds(time, duration_ns) > {since:String}
    AND time >= toDateTime64({since:String}, 9, 'UTC') - INTERVAL 1 HOUR LIMIT 1"""


def backlog(connection: Connection, since: int, until: int) -> list[Period]:
    """The days with dirty hours, and their hosts. The newest hours lead, then what will expire first."""
    span = {"since": sql_time(since // HOUR * HOUR), "until": sql_time(until)}
    return select_rows(connection, _DIRTY_DAYS, span)


def roll_some(
    engine: Engine, hosts: Sequence[str], first: int, last: int, everything: bool, cluster: str
) -> str:
    """One step among these hosts and seconds. Returns how many rows it read, or nothing if none was due."""
    asked = {"hosts": hosts, "since": _time(first), "until": _time(last), "everything": everything}
    asked["pivot"] = random.choice(hosts)  # so that several aggregators mostly take different hosts
    shortcuts = Shortcuts(lambda sql: select_rows(engine, sql), cluster)
    for minutes in (FINE, HOURLY):
        if due := select_rows(engine, shortcuts.applied(_DUE), asked | {"minutes": minutes}):
            periods = list(_one_step(due, minutes))
            _roll(engine, periods, minutes, shortcuts)
            return str(sum(period["size"] for period in periods) if minutes == FINE else 0)
    return ""


def _one_step(due: list[Period], minutes: int) -> Iterator[Period]:
    size = 0
    for period in due:
        if size < _MOST_ROWS[minutes] and (minutes == HOURLY or period["expired"] == due[0]["expired"]):
            size += period["size"]
            yield period


def _roll(engine: Engine, periods: list[Period], minutes: int, shortcuts: Shortcuts) -> None:
    # A new overlap is no write, and a rollup is replaced only by one of more writes.
    if unwritten := [period for period in periods if not period["is_new"]]:
        marks = [(p["host"], p["start"], *p["counts"][0][:2], p["counts"][0][3], 1, 0, 0) for p in unwritten]
        engine.execute(bind(_MARK, {"minutes": minutes, "marks": marks}))
        return
    for statement in _merges(engine, periods, minutes, shortcuts):
        engine.execute(statement)
    parameters, statements = _parameters(periods, minutes), []
    if any(period["overlapped"] for period in periods):
        statements += [blank_statement(rollup, minutes) for rollup in ROLLUPS.values()]
    if minutes == FINE and select_rows(engine, shortcuts.applied(_ANY_CAPTURE), parameters):
        statements += captured_threads(of_periods("time", FINE))
    for statement in statements:
        engine.execute(bind(shortcuts.applied(statement), parameters))
    marks = [
        (period["host"], period["start"], retention, import_id, late, 0, writes, period["digest"])
        for period in periods
        for retention, import_id, writes, late in period["counts"]
    ]
    engine.execute(bind(_MARK, {"minutes": minutes, "marks": marks}))


def _merges(engine: Engine, periods: list[Period], minutes: int, shortcuts: Shortcuts) -> Iterator[str]:
    expired = minutes == FINE and periods[0]["expired"]
    counted = []
    if sum(period["size"] for period in periods) > _MOST_NAMES:
        query = shortcuts.applied(names_query(minutes, expired=expired))
        counted = select_rows(engine, query, _parameters(periods, minutes))
    names = {(row["host"], row["start"]): row["names"] for row in counted}
    for rollup in ROLLUPS.values():
        for some, shares in _divided(periods, names if "comm" in rollup.key else {}):
            for share in range(shares):
                statement = merge_statement(rollup, minutes, expired=expired, share=share, shares=shares)
                yield bind(shortcuts.applied(statement), _parameters(some, minutes))


def _divided(periods: list[Period], names: dict[tuple[str, int], int]) -> Iterator[tuple[list[Period], int]]:
    """Periods to merge together, and in how many shares: several only for one that is too large alone."""
    some: list[Period] = []
    total = 0
    for period in periods:
        count = names.get((period["host"], period["start"]), 0)
        if some and total + count > _MOST_NAMES:
            yield some, math.ceil(total / _MOST_NAMES) or 1
            some, total = [], 0
        some.append(period)
        total += count
    yield some, math.ceil(total / _MOST_NAMES) or 1


def _parameters(periods: list[Period], minutes: int) -> dict[str, Any]:
    return {
        "hosts": {period["host"] for period in periods},
        "since": _time(periods[0]["start"]),
        "until": _time(periods[-1]["start"] + minutes * 60),
        "pairs": [(period["host"], period["start"]) for period in periods],
        "periods": [f"{period['host']} {period['start']}" for period in periods],
        "revisions": [period["revision"] for period in periods],
    }


def _time(seconds: int) -> str:
    return sql_time(seconds * 10**9)
