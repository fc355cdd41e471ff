"""The hypervisor's steal time. The guest's scheduler cannot see it, so it hides inside a thread's run."""

from __future__ import annotations

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.result import Row, share
from stallscope.analysis.shared.scope import START_NS, Scope, moment

_THEIR_HOSTS = "host IN {victim_hosts:Array(String)}"


def steal_rows(scope: Scope) -> list[Row] | None:
    """Each CPU that had steal, with its worst window. None if steal was not measured."""
    rows = scope.query(
        f"""SELECT host, cpu, sum(steal_ns) AS stolen, sum(window_ns) AS measured,
                max(steal_ns / window_ns) AS worst, argMax({START_NS}, steal_ns / window_ns) AS worst_at
            FROM cpu_windows WHERE {scope.windows} AND {_THEIR_HOSTS} AND steal_ns IS NOT NULL
            GROUP BY host, cpu ORDER BY stolen DESC, host, cpu"""
    )
    if not rows:
        return None
    return [
        {
            "host": row["host"],
            "cpu": row["cpu"],
            "steal_ns": row["stolen"],
            "share": share(row["stolen"], row["measured"]),
            "worst_time": scope.iso(row["worst_at"]),
            "worst_share": min(1.0, row["worst"]),
        }
        for row in rows
        if row["stolen"]
    ]


def steal_in_runs(scope: Scope, by_cpu: bool) -> int:
    """An estimate: each window's steal is spread evenly over its busy time, on each CPU or on the host."""
    if by_cpu:
        lane = "assumeNotNull(cpu)"
        runs = f"""duration_ns - ifNull(irq_ns, 0) AS ns FROM thread_intervals
            WHERE {_THEIR_HOSTS} AND (host, run, thread) IN {{victims:Array(Tuple(String, UInt64, UInt64))}}
                AND state = 'run' AND time >= {moment("start")} AND time < {moment("end")}"""
    else:
        lane = "0"
        runs = f"run_ns AS ns FROM thread_windows WHERE {victims.victim_windows(scope)}"
    (row,) = scope.query(
        f"""SELECT sum(r.ns * c.stolen) AS ns
            FROM (SELECT host, run, {lane} AS lane, time, {runs}) AS r
            ASOF JOIN (
                SELECT host, run, {lane} AS lane, time,
                    least(1, sum(ifNull(steal_ns, 0)) / greatest(1, sum(window_ns - idle_ns))) AS stolen
                FROM cpu_windows WHERE {scope.windows} AND {_THEIR_HOSTS} GROUP BY host, run, lane, time
            ) AS c ON r.host = c.host AND r.run = c.run AND r.lane = c.lane AND r.time >= c.time"""
    )
    return int(row["ns"])
