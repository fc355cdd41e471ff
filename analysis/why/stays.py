"""Chooses the waits, blocks and sleeps whose chains are followed."""

from __future__ import annotations

from dataclasses import dataclass

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import START_NS, Scope, moment
from stallscope.analysis.why.chains import CHOSEN_SLEEPS, Stay, follow
from stallscope.analysis.why.detail import LOOK_AHEAD, Detail, Stretch

SAMPLE = 300  # sleeps and blocks; if there are no more than this, nothing is estimated
LONGEST = 30  # of each state
_SELECTED = (
    "host IN {victim_hosts:Array(String)}"
    " AND (host, run, thread) IN {candidates:Array(Tuple(String, UInt64, UInt64))}"
)


@dataclass
class Followed:
    weights: dict[Stay, float]  # how many like it each stands for; 0 if it is here only for its length
    sampled: bool = False
    cut_short: bool = False


def detail_shares(scope: Scope) -> dict[str, float]:
    """For each host of the selected threads, the part of its observed CPU time that has detail."""
    theirs = f"{scope.hosts} AND host IN {{victim_hosts:Array(String)}}"
    rows = scope.query(
        f"""SELECT host, sum(detailed) AS part, sum(observed) AS whole FROM (
                SELECT host, duration_ns AS detailed, 0 AS observed FROM cpu_spans
                WHERE {theirs} AND time >= {moment("start")} AND time < {moment("end")}
                UNION ALL
                SELECT host, 0, window_ns FROM cpu_windows WHERE {theirs} AND {scope.overlaps()})
            GROUP BY host"""
    )
    shares = {row["host"]: min(1.0, row["part"] / row["whole"]) for row in rows if row["whole"]}
    return {host: shares.get(host, 0.0) for host in scope.bound["victim_hosts"]}


def followed(scope: Scope) -> Followed:
    """Priority sampling: a stay's chance grows with its length, and its weight makes up for that."""
    draw = "(cityHash64(run, thread, begins - clock_offset_ns) % 1000000 + 1) / 1000000"
    sample = _stays(scope, f"ns / ({draw})", "state != 'wait'", f"LIMIT {SAMPLE + 1}")
    threshold = sample.pop()["rank"] if len(sample) > SAMPLE else 0
    rows = {_key(row): (row, 0.0) for row in _stays(scope, "ns", "1", f"LIMIT {LONGEST} BY state")}
    rows |= {_key(row): (row, max(1.0, threshold / row["ns"])) for row in sample}
    weights = {_stay(scope, row): weight for row, weight in rows.values()}
    if not weights:
        return Followed({})
    detail = Detail(scope)
    follow(detail, list(weights))
    return Followed(weights, threshold > 0, detail.cut_short)


def _stays(scope: Scope, rank: str, condition: str, limit: str) -> list[Row]:
    """A stay's last piece says how long all of it was. A sleep that has not ended has nothing to follow."""
    return scope.query(
        f"""SELECT * FROM (WITH {START_NS} + toInt64(duration_ns) AS ends,
                greatest({START_NS} - toInt64(earlier_ns), {{start:Int64}}) AS begins,
                least(ends, {{end:Int64}}) - begins AS ns
            SELECT host, run, thread, pid, tid, comm, state, clock_offset_ns, begins, ends, ns, {rank} AS rank
            FROM thread_intervals
            WHERE {_SELECTED} AND time >= {moment("start")} AND time < {moment("latest")} AND ns > 0
                AND state IN ('wait', 'blocked', 'sleep') AND {condition}
                AND (ended IN ('switch', 'wakeup') OR (state != 'sleep' AND ends = {{end:Int64}}))
                AND NOT (state = 'sleep' AND (task_state != 'S' OR syscall IN {{chosen:Array(String)}}))
            ORDER BY rank DESC, begins, ends DESC LIMIT 1 BY host, run, thread, begins)
            ORDER BY rank DESC, begins {limit}""",
        latest=scope.end + LOOK_AHEAD,
        chosen=CHOSEN_SLEEPS,
    )


def _key(row: Row) -> tuple[object, ...]:
    return row["host"], row["run"], row["thread"], row["ends"]


def _stay(scope: Scope, row: Row) -> Stay:
    offset = row["clock_offset_ns"]
    stretch = Stretch((row["host"], row["run"]), row["thread"], row["begins"] - offset, row["ends"] - offset)
    return Stay(stretch, scope.end - offset, row)


def longest_in_summaries(scope: Scope) -> list[Row]:
    """Each window's longest wait and block, joined up across windows. Summaries have no sleeps."""
    return scope.query(
        f"""WITH {START_NS} + stay.3 AS origin
            SELECT host, run, thread, argMax(pid, time) AS last_pid, argMax(tid, time) AS last_tid,
                argMax(comm, time) AS last_comm, stay.1 AS state,
                greatest(min(origin), {{start:Int64}}) AS begins,
                max(origin + toInt64(stay.2)) - begins AS ns
            FROM thread_windows ARRAY JOIN [
                ('wait', longest_wait_ns, longest_wait_offset_ns),
                ('blocked', longest_block_ns, longest_block_offset_ns)] AS stay
            WHERE {victims.victim_windows(scope)} AND stay.2 > 0
            GROUP BY host, run, thread, state, origin - clock_offset_ns
            ORDER BY ns DESC, begins LIMIT {LONGEST}"""
    )
