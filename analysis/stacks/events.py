"""Each absence from the CPU that reaches into the range, put together from its pieces."""

from functools import cache

from stallscope.analysis.shared.queries import unless
from stallscope.analysis.shared.result import left_out, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.stacks.collected import collection_warnings, user_warnings
from stallscope.analysis.stacks.request import SQL, StacksRequest
from stallscope.analysis.stacks.result import Event, Events
from stallscope.analysis.stacks.totals import split_frames, stack_name, user_frames
from stallscope.common.errors import StallscopeError
from stallscope.common.text import listed
from stallscope.common.units import duration
from stallscope.schemas.columns import Tier

_DETAIL_FIX = "Give the collector --detail always, or fetch the recent past with `stallscope capture`"


def events(scope: Scope, request: StacksRequest) -> Events:
    rows = scope.query(SQL.absences, **unless(of_these_threads=scope.selection.filters_threads))
    warnings = collection_warnings(scope, request, bool(rows), Tier.DETAIL)
    hosts = scope.query(SQL.detail_coverage)
    if not rows and not any(host["detailed"] for host in hosts):
        raise StallscopeError(
            f"Events are detail, and there is none from {listed(scope.host_names)} in this range", _DETAIL_FIX
        )
    if parts := [f"{host['host']} for {duration(host['missing'])}" for host in hosts if host["missing"] > 0]:
        warnings.append(f"Events are missing where there is no detail: {listed(parts)}. {_DETAIL_FIX}")
    if left_out(rows) and len(rows) != scope.selection.top:
        warnings.append(f"Only {len(rows):,} events are listed at once. Narrow the range or the filters")
    warnings += user_warnings(scope, request, [(1, row["program"][0]) for row in rows])
    frames, functions = cache(split_frames), cache(user_frames)
    found = [
        shaped(
            Event,
            {name.removeprefix("last_"): value for name, value in row.items()},
            time=scope.iso(row["left_at"]),
            pid=row["last_pid"] or None,
            ended=bool(row["over"]),
            stack=stack_name(row["last_stack"]),
            frames=frames(row["text"]),
            user_frames=functions(*row["program"]) if request.user else None,
        )
        for row in rows
    ]
    return Events(found, range=scope.range(), omitted={"events": left_out(rows)}, warnings=warnings)
