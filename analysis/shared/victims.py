"""Which threads a selection means, and where each one's time went.

A thread is (host, run, thread). It is selected if it passes the filters in any window of the range, and
then all its windows count, so a rename or an exec does not cut it in two.
"""

from __future__ import annotations

import shlex
from dataclasses import replace

from stallscope.analysis.shared.scope import LONGEST_WINDOW, START_NS, Scope, moment
from stallscope.common import times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import nearest
from stallscope.schemas.services import cgroup_name

# A sleeping thread's row in thread_lives is repeated at least hourly.
_LOOK_BACK = times.HOUR + LONGEST_WINDOW
_MOST_LISTED = 5000
_NEVER = 2**63 - 1


def with_threads_found(scope: Scope) -> Scope:
    """Looks the selected threads up once, so that each later query reads only their hosts.

    Optional: without it, or when they are too many to list, every query finds them again.
    """
    if not scope.selection.filters_threads:
        return scope
    rows = scope.query(
        f"""SELECT (host, run, thread) AS id, max(awake) AS woke FROM ({_matching(scope, sleepers=True)})
            GROUP BY host, run, thread HAVING woke OR NOT max(gone) LIMIT {_MOST_LISTED + 1}"""
    )
    if not rows:
        raise no_thread(scope)
    if len(rows) > _MOST_LISTED:
        return scope
    found = {
        "victim_hosts": sorted({row["id"][0] for row in rows}),
        "victims": [row["id"] for row in rows if row["woke"]],
        "candidates": [row["id"] for row in rows],
    }
    return replace(scope, bound={**scope.bound, **found})


def with_renames_found(scope: Scope) -> Scope:
    """For threads too many to list: lists those that pass the filters in only some of their windows.

    Any other row can then be judged by its own columns, so use it only for queries on thread_windows.
    """
    if not scope.selection.filters_threads or "victims" in scope.bound:
        return scope
    rows = scope.query(
        f"""SELECT (host, run, thread) AS id FROM thread_windows WHERE {scope.windows}
            GROUP BY host, run, thread HAVING min({scope.threads}) != max({scope.threads})
            LIMIT {_MOST_LISTED + 1}"""
    )
    if len(rows) > _MOST_LISTED:
        return scope
    return replace(scope, bound={**scope.bound, "renamed": [row["id"] for row in rows]})


def victim_windows(scope: Scope) -> str:
    """The condition for the rows of thread_windows that belong to the selected threads."""
    return f"{scope.windows} AND {_is_selected(scope, sleepers=False)}"


def _is_selected(scope: Scope, sleepers: bool) -> str:
    if not scope.selection.filters_threads:
        return "1"
    if "renamed" in scope.bound:
        renamed = "(host, run, thread) IN {renamed:Array(Tuple(String, UInt64, UInt64))}"
        return "1" if sleepers else f"({scope.threads} OR {renamed if scope.bound['renamed'] else 0})"
    if "victims" not in scope.bound:
        return f"(host, run, thread) GLOBAL IN (SELECT host, run, thread FROM ({_matching(scope, sleepers)}))"
    ids = f"{{{'candidates' if sleepers else 'victims'}:Array(Tuple(String, UInt64, UInt64))}}"
    return f"host IN {{victim_hosts:Array(String)}} AND (host, run, thread) IN {ids}"


def _matching(scope: Scope, sleepers: bool) -> str:
    """A match in thread_lives is only a candidate: the thread may have been renamed or ended since."""
    awake = f"""SELECT host, run, thread, 1 AS awake, 0 AS gone FROM thread_windows
        WHERE {scope.windows} AND {scope.threads}"""
    asleep = f"""SELECT host, run, thread, 0 AS awake,
            ifNull({START_NS} + toInt64(exited_after_ns) < {{start:Int64}}, 0) AS gone
        FROM thread_lives WHERE {lives_in_range(scope)} AND {scope.threads}"""
    return f"{awake} UNION ALL {asleep}" if sleepers else awake


def lives_in_range(scope: Scope) -> str:
    return f"{scope.hosts} AND time >= {moment('start', _LOOK_BACK)} AND time < {moment('end')}"


def observed_stretches(scope: Scope) -> str:
    """Each run's unbroken stretches of windows in the range, on its monotonic clock."""
    return f"""
        SELECT host, run,
            arrayFilter((edge, other) -> edge != other, starts, arrayShiftRight(ends, 1, -1)) AS opens,
            arrayFilter((edge, other) -> edge != other, ends, arrayShiftLeft(starts, 1, -1)) AS closes
        FROM (
            SELECT host, run,
                arraySort(groupArray({START_NS} - clock_offset_ns)) AS starts,
                arraySort(groupArray({START_NS} - clock_offset_ns + toInt64(window_ns))) AS ends
            FROM health WHERE {scope.collectors} AND {scope.overlaps()} GROUP BY host, run)"""


def thread_totals(scope: Scope) -> str:
    """A query with one row for each selected thread: its latest names and its time over the range.

    The windows that a thread slept through have no row. Their sleep is the part of its life that the
    collector observed and that no row accounts for.
    """
    candidates = _is_selected(scope, sleepers=True)
    latest = """argMax(pid, time) AS last_pid, argMax(tid, time) AS last_tid,
        argMax(comm, time) AS last_comm, argMax(cgroup, time) AS last_cgroup"""
    awake = f"""
        SELECT host, run, thread, {latest}, toUInt8(1) AS has_windows, max({scope.threads}) AS matched,
            sum(run_ns) AS ran, sum(irq_ns) AS interrupted, sum(wait_ns) AS waited,
            sum(blocked_ns) AS blocked, sum(sleep_ns) AS slept, sum(unknown_ns) AS lost,
            sum(switches) AS switched, sum(preemptions) AS preempted, sum(migrations) AS migrated,
            max(longest_wait_ns) AS longest
        FROM thread_windows WHERE {scope.windows} AND {candidates} GROUP BY host, run, thread"""
    asleep = f"""
        SELECT host, run, thread, {latest}, argMax({scope.threads}, time) AS matched,
            min(toUnixTimestamp64Nano(observed_from) - clock_offset_ns) AS born,
            ifNull(min({START_NS} - clock_offset_ns + toInt64(exited_after_ns)), {_NEVER}) AS died
        FROM thread_lives WHERE {lives_in_range(scope)} AND {candidates} GROUP BY host, run, thread"""
    lived = f"""
        SELECT l.*, arraySum((a, b) -> greatest(0, least(b, died) - greatest(a, born)), opens, closes) AS life
        FROM ({asleep}) AS l INNER JOIN ({observed_stretches(scope)}) AS o USING (host, run) WHERE life > 0"""
    names = ", ".join(
        f"if(has_windows, w.last_{name}, s.last_{name}) AS {name}"
        for name in ("pid", "tid", "comm", "cgroup")
    )
    return f"""
        SELECT host, run, thread, {names}, has_windows, ran, interrupted, waited, blocked, lost,
            greatest(toInt64(slept), life - toInt64(ran + ifNull(interrupted, 0) + waited + blocked + lost))
                AS all_sleep,
            switched, preempted, migrated, longest
        FROM ({awake}) AS w FULL JOIN ({lived}) AS s USING (host, run, thread)
        WHERE if(has_windows, w.matched, s.matched)"""


def too_many_threads(scope: Scope) -> UsageError:
    """Offers only what would help: the worst thread, and a report that has no such limit."""
    (worst,) = scope.query(
        f"""SELECT host, tid, count() OVER () AS found FROM ({thread_totals(scope)})
            ORDER BY waited + blocked DESC, host, tid LIMIT 1"""
    )
    return UsageError(
        f"{worst['found']:,} threads match, and one explanation covers at most {_MOST_LISTED:,}",
        f"Add --host {shlex.quote(worst['host'])} --tid {worst['tid']} for the one that waited and was "
        "blocked longest. `stallscope thieves --by comm` takes the same filters, and any number of threads",
    )


def no_thread(scope: Scope) -> StallscopeError:
    """Says which filter matched nothing, and offers the nearest names."""
    selection = scope.selection
    during = f"from {scope.clock(scope.start)} to {scope.clock(scope.end)}"
    if not selection.filters_threads:
        return StallscopeError(
            f"No thread was recorded {during}", "`stallscope hosts` shows each probe's state"
        )
    filters = {
        "pid": selection.pids,
        "tid": selection.tids,
        "comm": selection.comms,
        "cgroup": selection.cgroups,
    }
    asked = " ".join(f"--{flag} {value!r}" for flag, values in filters.items() for value in values)
    return StallscopeError(
        f"No thread matches {asked} {during}",
        _hint(scope) or "Try another range, or run `stallscope thieves` with no filter to see the threads",
    )


def _hint(scope: Scope) -> str:
    selection = scope.selection

    def seen(column: str, condition: str = "1") -> list[str]:
        rows = scope.query(
            f"""SELECT DISTINCT toString({column}) AS value FROM (
                    SELECT pid, tid, comm, cgroup FROM thread_windows WHERE {scope.windows} UNION ALL
                    SELECT pid, tid, comm, cgroup FROM thread_lives WHERE {lives_in_range(scope)})
                WHERE {condition} LIMIT 20000"""
        )
        return [row["value"] for row in rows]

    if selection.pids and (tids := seen("tid", "tid IN {pids:Array(UInt32)} AND pid != tid")):
        return f"{tids[0]} is a thread's id: use --tid {tids[0]}"
    if selection.comms and not seen("comm", "match(comm, {comm_pattern:String})"):
        comm, comms = selection.comms[0], seen("comm")
        if comm[:15] in comms:
            return f"The kernel keeps 15 bytes of a name: use --comm {comm[:15]!r}"
        return nearest(comm, comms)
    if selection.cgroups and not seen("cgroup", "match(cgroup, {cgroup_pattern:String})"):
        paths = seen("cgroup")
        named = [path for path in paths if selection.cgroups[0] == cgroup_name(path)]
        return f"Use its path: --cgroup {named[0]!r}" if named else nearest(selection.cgroups[0], paths)
    if selection.pids or selection.tids:
        return "Use the id that the host sees, not one from inside a container, or try another range"
    return ""
