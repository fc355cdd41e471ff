"""The narrated log: the first events of the range, of items and of workers. It needs detail."""

from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.analysis.workqueues.narration import narrate
from stallscope.analysis.workqueues.result import Events
from stallscope.analysis.workqueues.selection import PARTS, PROBES, SQL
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
    if len(lacking) == len(scope.host_names):
        raise StallscopeError("No detail was shipped in this range, and --events reads detail", _GET_DETAIL)
    rows, found = _first(scope)
    warnings = [f"No detail from {listed(lacking)} in this range. {_GET_DETAIL}"] if lacking else []
    warnings += loss_warnings(scope, PROBES, Tier.DETAIL)
    omitted = {"events": found - len(rows)}
    return Events(list(narrate(scope, rows)), range=scope.range(), omitted=omitted, warnings=warnings)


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
        if min(found, wanted) > MOST_EVENTS:
            raise UsageError(
                f"That is more than the limit of {MOST_EVENTS:,} events",
                "Narrow it with --since, --until, --host, --workqueue or --top",
            )
        rows += part
    return sorted(rows, key=lambda row: (row["ns"], row["step"]))[:wanted], found
