"""Changing how long rows are kept: the days of each class, and pins.

Each takes a statement for every table. So it is first recorded in `store_state`, in one insert, and marked
done last. One that was interrupted is finished later by running its statements again.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator, Mapping

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.times import sql_time
from stallscope.schemas import ddl, migrations
from stallscope.schemas.columns import Days, Lifetime, Retention, Table, Tier
from stallscope.schemas.periods import PERIODS, health_as_receipts, marks
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.captures import CAPTURE_SPANS
from stallscope.schemas.tables.health import HEALTH
from stallscope.schemas.tables.sched import THREAD_LIVES
from stallscope.store.connection import Connection, Engine
from stallscope.store.errors import AccessDenied
from stallscope.store.schema import read_state
from stallscope.store.values import bind, select_rows

_LONGEST_SPAN_NS = 3600 * 10**9
_SET_BY_PIN = (ddl.RETENTION.name, ddl.PRECEDENCE.name)
_UNFINISHED = "unfinished "
_FINISH_LATER = "The change is recorded, and `stallscope retention` finishes it once that is mended"
# A starting engine finishes changes without it, since whoever has it may be waiting for that start.
_one_at_a_time = threading.Lock()

KINDS: dict[str, Retention | Lifetime] = {**Retention.__members__, **Lifetime.__members__}
_ORDERS: list[list[Retention | Lifetime]] = [
    [Retention.DETAIL, Retention.CAPTURE, Retention.SUMMARY],
    [Lifetime.THREAD, Retention.SUMMARY, Lifetime.HISTORY],
]

# ClickHouse's expiry times end in 2106, and wrap round to the past after that.
MAX_DAYS = 3650

# A part is rewritten whole, and ClickHouse waits for a tenth more room than it takes, and a megabyte.
_EXPIRY_PROGRESS = """
    WITH (SELECT groupArrayArray(arrayMap(part -> (table, part), parts_to_do_names)) FROM system.mutations
          WHERE database = currentDatabase() AND NOT is_done) AS waiting,
        (SELECT mapFromArrays(groupArray(name), groupArray(unreserved_space)) FROM system.disks) AS room
    SELECT count() AS parts, (SELECT count() FROM system.merges WHERE database = currentDatabase()) AS busy,
        countIf(bytes_on_disk * 1.1 + 1048576 < room[disk_name]) AS fitting,
        (SELECT max(latest_fail_reason) FROM system.mutations
         WHERE database = currentDatabase() AND NOT is_done) AS failure
    FROM system.parts WHERE database = currentDatabase() AND active AND has(waiting, (table, name))
"""


def checked_days(state: Mapping[str, str], days: Mapping[str, int]) -> Days:
    """Those of every class, once these are changed."""
    given = {KINDS[name]: count for name, count in days.items()}
    if Retention.KEEP in given:
        raise UsageError("Rows of the class keep never expire")
    if not all(type(count) is int and 1 <= count <= MAX_DAYS for count in given.values()):
        raise UsageError(f"Retention is a whole number of days from 1 to {MAX_DAYS}")
    wanted = migrations.retention_days({**state, **_as_state(days)}) | given
    # A captured copy replaces the streamed one, and a rollup its rows, so neither may expire sooner.
    for kinds in _ORDERS:
        if (counts := [wanted[kind] for kind in kinds]) != sorted(counts):
            shown = ", ".join(f"{kind.name.lower()} {wanted[kind]}" for kind in kinds)
            order = " <= ".join(kind.name.lower() for kind in kinds)
            raise UsageError(f"These days are out of order: {shown}", f"Keep {order}")
    return wanted


def _as_state(days: Mapping[str, int]) -> dict[str, str]:
    return {migrations.days_name(KINDS[name]): str(count) for name, count in days.items()}


def set_days(engine: Engine, days: Mapping[str, int]) -> None:
    state = read_state(engine)
    current, wanted, values = migrations.retention_days(state), checked_days(state, days), _as_state(days)
    # More days bring no rows back, so the store remembers up to when they may be gone.
    for kind in (kind for kind in (Lifetime.THREAD, Retention.SUMMARY) if wanted[kind] > current[kind]):
        name = f"{kind.name.lower()}_expired"
        values[name] = str(max(int(state.get(name, 0)), int(time.time()) - current[kind] * 86400))
    _change(engine, state, ["retention"], values)


def pin(engine: Engine, host: str, since_ns: int, until_ns: int, retention: int) -> None:
    _change(engine, read_state(engine), ["pin", host, since_ns, until_ns, int(Retention(retention))], {})


def finish_changes(engine: Engine, state: Mapping[str, str]) -> str:
    """Finishes those that were interrupted. Returns why one could not be, or nothing."""
    for name in sorted(name for name, value in state.items() if name.startswith(_UNFINISHED) and value):
        try:
            _finish(engine, name)
        except StallscopeError as error:
            return f"An interrupted change of retention or pin is unfinished: {error}"
    return ""


def wait_for_expiry(connection: Connection) -> str:
    while True:
        try:
            (progress,) = select_rows(connection, _EXPIRY_PROGRESS)
        except AccessDenied:
            return "this user may not follow its progress"
        if not progress["parts"] or progress["failure"]:
            return str(progress["failure"] or "")[:240]
        if not progress["busy"] and not progress["fitting"]:
            return "the disk lacks the room to rewrite them"
        time.sleep(0.1)


def _change(engine: Engine, state: Mapping[str, str], change: list[object], values: dict[str, str]) -> None:
    name = _UNFINISHED + json.dumps(change)
    target = migrations.Target(engine.database, state["cluster"])
    # Whoever may not carry the change out must not record it either.
    if change == ["retention"]:
        engine.execute(migrations.retention_changes(target, migrations.retention_days(state))[0])
    engine.execute(migrations.record(target, **values, **{name: "1"}))
    try:
        with _one_at_a_time:
            _finish(engine, name)
    except StallscopeError as error:
        raise type(error)(error.cause, ". ".join(filter(None, (error.fix, _FINISH_LATER)))) from error


def finish_under_lock(engine: Engine) -> str:
    with _one_at_a_time:
        return finish_changes(engine, read_state(engine))


def _finish(engine: Engine, name: str) -> None:
    state = read_state(engine)
    target = migrations.Target(engine.database, state["cluster"])
    kind, *arguments = json.loads(name.removeprefix(_UNFINISHED))
    if kind == "pin":
        statements = list(_pin_statements(*arguments))
    else:
        statements = migrations.retention_changes(target, migrations.retention_days(state))
    for statement in [*statements, migrations.record(target, **{name: ""})]:
        engine.execute(statement)


def _pin_statements(host: str, since_ns: int, until_ns: int, retention: int) -> Iterator[str]:
    """They write the rows again in the higher class. The new copies replace the old."""
    parameters = {
        "host": host,
        "since": since_ns,
        "until_time": sql_time(until_ns),
        "from_time": sql_time(since_ns - _LONGEST_SPAN_NS),
        "class": Retention(retention).name.lower(),
        "rank": retention,
        "precedence": (ddl.SETTLED_RANK + retention) << ddl.TIE_BITS,
    }
    for_ever = retention == Retention.KEEP
    # A capture's own row goes last, so that it shows as pinned only once all of it is.
    for table in sorted(all_tables().values(), key=lambda table: table is CAPTURE_SPANS):
        # Reports find their range from the health rows and their threads from the thread rows.
        if table.tier is Tier.DETAIL or table is HEALTH or (for_ever and table.lifetime is Lifetime.THREAD):
            # A span that began shortly before the range can reach into it, and so does a sleep.
            reach = next((name for name in ("duration_ns", "window_ns") if name in table.fields), "0")
            reach = str(_LONGEST_SPAN_NS) if table is THREAD_LIVES else reach
            touches = f"""host = {{host:String}} AND time < {{until_time:String}}
                AND time >= {{from_time:String}}
                AND toUnixTimestamp64Nano(time) + greatest(ifNull({reach}, 0), 1) > {{since:Int64}}"""
            chosen = f"{touches} AND toInt8(retention) < {{rank:Int8}}"
            yield bind(_copy(table, "{class:String}", "{precedence:UInt64}", chosen), parameters)
            if table is HEALTH and for_ever:  # so that its period is listed for as long
                pinned = marks(health_as_receipts("health_data", f"import_id = 0 AND {touches}"))
                yield bind(f"INSERT INTO {PERIODS.name} {pinned}", parameters)


def captured_threads(of_periods: str) -> list[str]:
    """Statements that keep the thread rows around these periods' captures for as long as those are."""
    start = ddl.seconds("time")
    minutes = f"""SELECT host, arrayJoin(range(intDiv({ddl.seconds("time - INTERVAL 1 MINUTE")}, 60),
            intDiv({start} + toUInt32(least(duration_ns / 1e9, 7200)), 60) + 1))
        FROM capture_spans WHERE retention = 'capture' AND host IN {{hosts:Array(String)}}
            AND time >= toDateTime64({{since:String}}, 9, 'UTC') - INTERVAL 1 HOUR
            AND time < toDateTime64({{until:String}}, 9, 'UTC') + INTERVAL 1 MINUTE"""
    chosen = f"{of_periods} AND retention = 'summary' AND (host, intDiv({start}, 60)) GLOBAL IN ({minutes})"
    over_summaries = (ddl.SETTLED_RANK + Retention.SUMMARY) << ddl.TIE_BITS | 1
    tables = (table for table in all_tables().values() if table.lifetime is Lifetime.THREAD)
    return [_copy(table, "'capture'", str(over_summaries), chosen) for table in tables]


def _copy(table: Table, retention: str, precedence: str, chosen: str) -> str:
    copied = ", ".join(f"`{c.name}`" for c in ddl.stored_columns(table) if c.name not in _SET_BY_PIN)
    return f"""INSERT INTO {table.name}_data ({copied}, retention, precedence)
        SELECT {copied}, {retention}, {precedence} FROM {table.name}_data FINAL
        WHERE import_id = 0 AND {chosen}"""
