"""Changing how long rows are kept: the days of each class, and pins.

Each takes a statement for every table. So it is first recorded in `store_state`, in one insert, and marked
done last. One that was interrupted is finished later by running its statements again.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.times import sql_time
from stallscope.schemas import ddl, migrations
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.captures import CAPTURE_SPANS
from stallscope.schemas.tables.health import HEALTH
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

# ClickHouse's expiry times end in 2106, and wrap round to the past after that.
MAX_DAYS = 3650

# A part is rewritten whole, and ClickHouse waits for a tenth more room than it takes, and a megabyte.
_EXPIRY_PROGRESS = """
    WITH (SELECT groupArrayArray(arrayMap(part -> (table, part), parts_to_do_names)) FROM system.mutations
          WHERE database = currentDatabase() AND NOT is_done) AS waiting
    SELECT count() AS parts, (SELECT count() FROM system.merges WHERE database = currentDatabase()) AS busy,
        countIf(bytes_on_disk * 1.1 + 1048576 < (SELECT max(unreserved_space) FROM system.disks)) AS fitting,
        (SELECT max(latest_fail_reason) FROM system.mutations
         WHERE database = currentDatabase() AND NOT is_done) AS failure
    FROM system.parts WHERE database = currentDatabase() AND active AND has(waiting, (table, name))
"""


def set_days(engine: Engine, days: Mapping[str, int]) -> None:
    state = read_state(engine)
    current = migrations.retention_days(state)
    wanted = current | {Retention[name]: count for name, count in days.items()}
    if Retention.KEEP in wanted:
        raise UsageError("Rows of the class keep never expire")
    if not all(type(count) is int and 1 <= count <= MAX_DAYS for count in wanted.values()):
        raise UsageError(f"Retention is a whole number of days from 1 to {MAX_DAYS}")
    # A captured copy replaces the streamed one, so it must not expire sooner.
    if list(wanted.values()) != sorted(wanted.values()):
        shown = ", ".join(f"{kind.name.lower()} {count}" for kind, count in wanted.items())
        raise UsageError(f"These days are out of order: {shown}", "Keep detail <= capture <= summary")
    _change(engine, state, ["retention"], {f"{kind.name.lower()}_days": str(n) for kind, n in wanted.items()})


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


def _finish_under_lock(engine: Engine) -> str:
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
    # A capture's own row goes last, so that it shows as pinned only once all of it is.
    for table in sorted(all_tables().values(), key=lambda table: table is CAPTURE_SPANS):
        # Reports find their range from the health rows, so the detail is of no use without them.
        if table.tier is not Tier.DETAIL and table is not HEALTH:
            continue
        # A span that began shortly before the range can reach into it.
        reach = next((name for name in ("duration_ns", "window_ns") if name in table.fields), "0")
        copied = ", ".join(f"`{c.name}`" for c in ddl.stored_columns(table) if c.name not in _SET_BY_PIN)
        statement = f"""
            INSERT INTO {table.name}_data ({copied}, retention, precedence)
            SELECT {copied}, {{class:String}}, {{precedence:UInt64}}
            FROM {table.name}_data FINAL
            WHERE host = {{host:String}} AND import_id = 0 AND toInt8(retention) < {{rank:Int8}}
              AND time < {{until_time:String}} AND time >= {{from_time:String}}
              AND toUnixTimestamp64Nano(time) + greatest(ifNull({reach}, 0), 1) > {{since:Int64}}
        """
        yield bind(statement, parameters)


# The changes, other than inserts, that a store's holder makes on behalf of other processes.
OPERATIONS: dict[str, Callable[..., str | None]] = {
    "set_days": set_days,
    "pin": pin,
    "finish": _finish_under_lock,
}
