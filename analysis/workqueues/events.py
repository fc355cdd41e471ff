"""The narrated log: the first events of the range, of items and of workers. It needs detail."""

from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Row, shaped
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.analysis.workqueues.narration import narrate
from stallscope.analysis.workqueues.pool_events import pool_events
from stallscope.analysis.workqueues.result import Event, Events
from stallscope.analysis.workqueues.selection import PARTS, SQL, no_pool, probes_of
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed
from stallscope.common.times import sql_time
from stallscope.schemas.columns import Tier

DEFAULT_EVENTS = 1000
MOST_EVENTS = 200_000
_GET_DETAIL = "Collect with --detail always, or ask a running collector with `stallscope capture`"


def events(scope: Scope) -> Events:
    shipped = {row["host"] for row in scope.query(SQL.hosts_with_detail)}
    lacking = [host for host in scope.host_names if host not in shipped]
    of_programs = scope.selection.filters_threads
    if len(lacking) == len(scope.host_names) and not of_programs:
        raise StallscopeError("No detail was shipped in this range, and --events reads detail", _GET_DETAIL)
    if of_programs and not scope.query(SQL.thread_pools):
        raise no_pool(scope)
    rows, found = ([], 0) if of_programs else _first(scope)
    told, more = pool_events(scope, min(scope.selection.top or MOST_EVENTS, MOST_EVENTS))
    _check_count(scope, found + more)
    told += narrate(rows)
    told = sorted(told, key=lambda row: row["ns"])[: scope.selection.top or None]
    warnings = [f"No detail from {listed(lacking)} in this range. {_GET_DETAIL}"] if lacking else []
    warnings += loss_warnings(scope, probes_of(scope), Tier.DETAIL)
    timed = [
        shaped(Event, row, time=scope.iso(row["ns"]), offset_ns=row["ns"] - told[0]["ns"]) for row in told
    ]
    return Events(timed, range=scope.range(), omitted={"events": found + more - len(told)}, warnings=warnings)


def _check_count(scope: Scope, found: int) -> None:
    if min(found, scope.selection.top or found) > MOST_EVENTS:
        raise UsageError(
            f"That is more than the limit of {MOST_EVENTS:,} events",
            "Narrow it with --since, --until, --host, --workqueue or --top",
        )


def _first(scope: Scope) -> tuple[list[Row], int]:
    """The earliest events, and how many there are in all."""
    margins = {
        "from_time": sql_time(scope.start - LONGEST_WINDOW),
        "to_time": sql_time(scope.end + LONGEST_WINDOW),
    }
    scope = scope.binding(**margins, items=SQL.items, reported=PARTS["near_range"])
    wanted = scope.selection.top or MOST_EVENTS + 1
    rows: list[Row] = []
    found = 0
    for source in (SQL.item_events, SQL.worker_events):
        part = scope.query(SQL.earliest, events=source, top=min(wanted, MOST_EVENTS))
        cut = len(part) == min(wanted, MOST_EVENTS)
        found += scope.query(SQL.event_count, events=source)[0]["events"] if cut else len(part)
        _check_count(scope, found)
        rows += part
    return sorted(rows, key=lambda row: (row["ns"], row["step"]))[:wanted], found
