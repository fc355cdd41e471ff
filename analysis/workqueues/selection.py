"""What the three workqueue reports share: their filters, and the SQL for items and workers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from stallscope.analysis.shared.scope import END_NS, START_NS, Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.common import globs
from stallscope.common.errors import StallscopeError
from stallscope.common.text import listed, nearest

if TYPE_CHECKING:
    from stallscope.store import Store

PROBES = ("workqueues", "sched")
# Any process can call itself a kworker, but the kernel's threads stay in the root cgroup.
IS_WORKER = "(startsWith(comm, 'kworker/') AND cgroup IN ('', '/'))"
# A worker's pool, from its name, as the collector spells it.
WORKER_POOL = (
    "replaceRegexpOne(replaceRegexpOne(comm, '^kworker/([0-9]+):[0-9]+(H?).*', 'cpu\\\\1\\\\2'),"
    " '^kworker/(u[0-9]+):.*', '\\\\1')"
)


@dataclass(frozen=True)
class Names:
    """Globs for the queue and the function. None given is all."""

    workqueues: Sequence[str] = ()
    functions: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.workqueues or self.functions)

    @property
    def condition(self) -> str:
        """Its parameters are bound by `bind`."""
        given = {"workqueue": self.workqueues, "function": self.functions}
        return " AND ".join(f"match({c}, {{{c}_pattern:String}})" for c in given if given[c]) or "1"

    def bind(self, scope: Scope) -> Scope:
        patterns = {
            "workqueue_pattern": globs.to_regex(self.workqueues),
            "function_pattern": globs.to_regex(self.functions),
        }
        return replace(scope, bound={**scope.bound, **patterns})


ALL = Names()


def workqueue_scope(store: Store, selection: Selection, names: Names) -> Scope:
    """Raises if the probe never ran in the range, or if the names match nothing."""
    scope = names.bind(resolve(store, selection))
    active = "arrayExists((n, s) -> n = 'workqueues' AND s = 'active', `probes.name`, `probes.state`)"
    if not scope.query(f"SELECT 1 FROM health WHERE {scope.windows} AND {active} LIMIT 1"):
        raise StallscopeError(
            f"The workqueues probe did not run on {listed(scope.host_names)} in this range",
            "Add workqueues to the collector's --probes, or the workqueue events to an imported trace; "
            "`stallscope hosts` says if it was unavailable",
        )
    if names:
        _require_match(scope, names)
    return scope


def _require_match(scope: Scope, names: Names) -> None:
    selects = (
        f"SELECT workqueue, function FROM {table} WHERE {scope.windows}"
        for table in ("work_windows", "work_stalls")
    )
    known = scope.query(
        f"""SELECT DISTINCT workqueue, function, {names.condition} AS wanted
            FROM ({" UNION ALL ".join(selects)})"""
    )
    if not any(row["wanted"] for row in known):
        hints = [nearest(glob, (row["workqueue"] for row in known)) for glob in names.workqueues]
        hints += [nearest(glob, (row["function"] for row in known)) for glob in names.functions]
        raise StallscopeError(
            f"No work item in this range matches {listed(map(repr, [*names.workqueues, *names.functions]))}",
            next(filter(None, hints), "List them with `stallscope workqueues --top 0`"),
        )


def slow_items(condition: str) -> str:
    """The latest row of each item in work_stalls, with `at` for when it left the queue, in UTC ns."""
    return f"""SELECT *, {START_NS} + offset_ns AS at, {END_NS} AS reported_at FROM work_stalls
        WHERE {condition} ORDER BY time DESC LIMIT 1 BY host, run, item"""
