"""The rule for a stall, and the stretches of windows in which one thread met it."""

from __future__ import annotations

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import END_NS, START_NS, Scope
from stallscope.common import times

OF_WANTED = 0.25  # of the time that a thread ran or lost
OF_ELAPSED = 0.05  # of the time that it was observed
LONG_STALL = times.SECOND // 2


def is_stall(lost_ns: int, run_ns: int, elapsed_ns: int) -> bool:
    return lost_ns > 0 and lost_ns >= max(OF_WANTED * (lost_ns + run_ns), OF_ELAPSED * elapsed_ns)


def worst_episodes(scope: Scope, count: int) -> list[Row]:
    """Runs of stalled windows, those that lost the most first, and only the worst of each process."""
    # The same rule as `is_stall`, for one window; and a long stay counts in a window of any length.
    stalled = f"""
        WITH toInt64(blocked_ns + arraySum((ns, kind) -> if(kind IN ('wakeup', 'unknown'), 0, ns),
            `thieves.ns`, `thieves.kind`)) AS lost
        SELECT host, run, thread, pid, tid, comm, {START_NS} AS opens, {END_NS} AS closes, lost,
            opens - clock_offset_ns - sum(toInt64(window_ns)) OVER earlier + toInt64(window_ns) AS gaps
        FROM thread_windows WHERE {victims.victim_windows(scope)} AND lost > 0
            AND (lost >= greatest({OF_WANTED} * (lost + run_ns), {OF_ELAPSED} * window_ns)
                OR greatest(longest_wait_ns, longest_block_ns) >= {LONG_STALL})
        WINDOW earlier AS (PARTITION BY host, run, thread ORDER BY time ROWS UNBOUNDED PRECEDING)"""
    rows = scope.query(
        f"""SELECT *, count() OVER () AS found FROM (
            SELECT host, run, thread, argMax(pid, opens) AS last_pid, argMax(tid, opens) AS last_tid,
                min(opens) AS first, max(closes) AS last, sum(lost) AS lost_ns
            FROM ({stalled}) GROUP BY host, run, thread, gaps HAVING lost_ns >= {LONG_STALL}
            ORDER BY lost_ns DESC, host, last_tid, first
            LIMIT 1 BY host, run, last_pid, if(last_pid = 0, thread, 0))
            ORDER BY lost_ns DESC, host, last_tid, first LIMIT {count:d}"""
    )
    return [row | {"tid": row["last_tid"]} for row in rows]
