"""Which threads a selection means, and where each one's time went.

A thread is (host, run, thread). It is selected if it passes the filters in any window of the range, and
then all its windows count, so a rename or an exec does not cut it in two.
"""

import glob
import shlex

from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.queries import FALSE, TRUE, Sql
from stallscope.analysis.shared.scope import PARTS, SQL, Scope
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import nearest
from stallscope.schemas.services import unit_of

_MOST_LISTED = 5000
ThreadId = tuple[str, int, int]


def with_threads_found(scope: Scope, *, names_too: bool = False) -> Scope:
    """Looks the selected threads up once, so that each later query reads only their hosts.

    Optional: without it, or when they are too many to list, every query finds them again.
    Where threads go by name a row's own columns decide, so they are listed only with `names_too`.
    """
    if not scope.selection.filters_threads or (scope.by_name and not names_too):
        return scope
    rows = scope.query(SQL.thread_ids, most=_MOST_LISTED + 1)
    if not rows:
        raise no_thread(scope)
    if len(rows) > _MOST_LISTED:
        return scope
    return with_threads(scope, [row["id"] for row in rows if row["woke"]], [row["id"] for row in rows])


def with_threads(scope: Scope, awake: list[ThreadId], candidates: list[ThreadId]) -> Scope:
    return scope.binding(
        victim_hosts=sorted({host for host, _, _ in candidates}),
        victims=awake,
        candidates=candidates,
        victim=PARTS["listed_victim"],
        candidate=PARTS["listed_candidate"],
    )


def with_renames_found(scope: Scope) -> Scope:
    """For threads too many to list: lists those that pass the filters in only some of their windows.

    Any other row can then be judged by its own columns, so use it only for queries on thread_windows.
    """
    if not scope.selection.filters_threads or "victims" in scope.bound or scope.by_name:
        return scope
    renamed = [row["id"] for row in scope.query(SQL.renamed_threads, most=_MOST_LISTED + 1)]
    if len(renamed) > _MOST_LISTED:
        return scope
    victim = PARTS["passing_or_renamed" if renamed else "threads"]
    return scope.binding(renamed=renamed, victim=victim, candidate=TRUE)


def any_thread(scope: Scope) -> bool:
    return bool(scope.query(SQL.worst_thread))


def too_many_threads(scope: Scope) -> UsageError:
    """Offers only what would help: the worst thread, and a report that has no such limit."""
    (worst,) = scope.query(SQL.worst_thread)
    narrower = f"--tid {worst['tid']}" if worst["tid"] else f"--comm {shlex.quote(worst['comm'])}"
    return UsageError(
        f"{worst['found']:,} threads match, and one explanation covers at most {_MOST_LISTED:,}",
        f"Add --host {shlex.quote(worst['host'])} {narrower} for the one that waited and was "
        "blocked longest. `stallscope thieves --by comm` takes the same filters, and any number of threads",
    )


def no_thread(scope: Scope) -> StallscopeError:
    """Says which filter matched nothing, and offers the nearest names."""
    selection = scope.selection
    during = f"from {scope.clock(scope.start)} to {scope.clock(scope.end)}"
    if scope.expiry_warnings():
        return StallscopeError(
            f"Only rollups remain {during}, and they keep threads by name", _what_is_left(scope)
        )
    if not selection.filters_threads:
        return StallscopeError(
            f"No thread was recorded {during}", "`stallscope hosts` shows each probe's state"
        )
    filters = {
        "pid": selection.pids,
        "tid": selection.tids,
        "comm": selection.comms,
        "cgroup": selection.cgroups,
        "namespace": selection.namespaces,
        "pod": selection.pods,
        "container": selection.containers,
    }
    asked = " ".join(f"--{flag} {value!r}" for flag, values in filters.items() for value in values)
    return StallscopeError(
        f"No thread matches {asked} {during}",
        _hint(scope) or "Try another range, or run `stallscope thieves` with no filter to see the threads",
    )


def _what_is_left(scope: Scope) -> str:
    if not scope.selection.names_ids:
        return "`stallscope thieves` reads them, unless it has --source rows or --by thread or process"
    rolled = scope.of_rollups(scope.start, scope.end)
    names = [
        f"--comm {shlex.quote(glob.escape(row['comm']))}"
        + (f" --cgroup {shlex.quote(glob.escape(row['cgroup']))}" if row["cgroup"].strip("/") else "")
        for row in rolled.query(SQL.names_of_ids)
    ]
    instead = " or ".join(names) or "--comm or --cgroup"
    return f"Ask with {instead} in place of the id. The view `stalls` still has each stall's own tid"


def _hint(scope: Scope) -> str:
    selection = scope.selection

    def seen(column: str, wanted: Sql = TRUE, **more: object) -> list[str]:
        rows = scope.query(SQL.seen_values, column=column, wanted=wanted, **{"no_leaders": FALSE, **more})
        return [row["value"] for row in rows]

    if selection.pids and (tids := seen("tid", PARTS["tid_listed"], tids=selection.pids, no_leaders=TRUE)):
        return f"{tids[0]} is a thread's id: use --tid {tids[0]}"
    if selection.comms and not seen("comm", PARTS["comm_matches"]):
        comm, comms = selection.comms[0], seen("comm")
        if comm[:15] in comms:
            return f"The kernel keeps 15 bytes of a name: use --comm {comm[:15]!r}"
        return nearest(comm, comms)
    if selection.cgroups and not seen("cgroup", PARTS["cgroup_matches"]):
        paths = seen("cgroup")
        named = [path for path in paths if selection.cgroups[0] in (unit_of(path), unit_name(path))]
        return f"Use its path: --cgroup {named[0]!r}" if named else nearest(selection.cgroups[0], paths)
    if selection.names_containers and not scope.contained:
        return "None is so named. In `stallscope sql`, the view `containers` has the names"
    if selection.pids or selection.tids:
        return "Use the id that the host sees, not one from inside a container, or try another range"
    return ""
