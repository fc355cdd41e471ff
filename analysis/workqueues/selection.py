"""What the three workqueue reports share: their filters, and their queries."""

from collections.abc import Sequence

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.queries import Queries, flag, parts_of, unless
from stallscope.analysis.shared.scope import Scope
from stallscope.common import globs
from stallscope.common.errors import StallscopeError
from stallscope.common.text import listed, nearest

SQL, PARTS = Queries(__package__), parts_of(__package__)
PROBES = ("workqueues", "sched")


def with_names(scope: Scope, workqueues: Sequence[str], functions: Sequence[str]) -> Scope:
    """Takes globs. Raises if the probe never ran in the range, or if they match nothing."""
    scope = scope.binding(
        **PARTS | unless(workqueue_matches=workqueues, function_matches=functions),
        workqueue_pattern=globs.to_regex(workqueues),
        function_pattern=globs.to_regex(functions),
        all_names=flag(not workqueues and not functions),
        slow_items=SQL.slow_items,
    )
    if not scope.selection.filters_threads and not scope.query(SQL.probe_ran):
        raise StallscopeError(
            f"The workqueues probe did not run on {listed(scope.host_names)} in this range",
            "Add workqueues to the collector's --probes, or the workqueue events to an imported trace; "
            "`stallscope hosts` says if it was unavailable",
        )
    known = scope.query(SQL.names) if workqueues or functions else None
    if known is not None and not any(row["wanted"] for row in known):
        hints = [nearest(glob, (row["workqueue"] for row in known)) for glob in workqueues]
        hints += [nearest(glob, (row["function"] for row in known)) for glob in functions]
        raise StallscopeError(
            f"No work item in this range matches {listed(map(repr, [*workqueues, *functions]))}",
            next(filter(None, hints), "List them with `stallscope workqueues --top 0`"),
        )
    return scope


def probes_of(scope: Scope) -> tuple[str, ...]:
    """Those whose losses matter."""
    return ("waits", "user_stacks", "sched") if scope.selection.filters_threads else PROBES


def no_pool(scope: Scope) -> StallscopeError:
    victims.with_threads_found(scope)  # raises if no thread matches at all
    return StallscopeError(
        "No thread pool was found among these threads in this range",
        "A pool is found once two of its workers have been seen waiting for work, in a process that "
        "the collector's --inspect allows",
    )
