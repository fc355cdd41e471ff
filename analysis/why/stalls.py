"""The rows of the `stalls` table."""

from __future__ import annotations

from dataclasses import asdict

from stallscope.analysis.shared.result import Row
from stallscope.analysis.why import stays, verdict
from stallscope.analysis.why.chains import Stay
from stallscope.analysis.why.culprits import Culprit, Evidence, counts_as_stall
from stallscope.common.units import duration

SHORTEST = 10**6


def longest_stalls(evidence: Evidence) -> list[Row]:
    """Those in the detail with their chains, and those known only from summaries without."""
    found = [stay for stay in evidence.followed.weights if counts_as_stall(stay) and stay.ns >= SHORTEST]
    rows = [_followed_row(evidence, stay) for stay in found]
    for row in stays.longest_in_summaries(evidence.scope):
        if row["ns"] >= SHORTEST and not any(_same(stay, row) for stay in found):
            rows.append(_summary_row(evidence, row))
    return sorted(rows, key=lambda row: (-row["duration_ns"], row["time"]))[: stays.LONGEST]


def episode_row(evidence: Evidence) -> Row:
    scope, (thread,) = evidence.scope, evidence.split.threads
    when = scope.iso(scope.start), scope.end - scope.start
    return _row(thread, *when, None, evidence.lost_ns, evidence.culprits, verdict.accusation(evidence))


def _same(stay: Stay, row: Row) -> bool:
    middle = row["begins"] + row["ns"] // 2
    is_thread = all(stay.row[key] == row[key] for key in ("host", "run", "thread"))
    return is_thread and bool(stay.row["begins"] <= middle < stay.row["ends"])


def _followed_row(evidence: Evidence, stay: Stay) -> Row:
    when = evidence.scope.iso(stay.row["begins"]), stay.ns
    return _row(
        stay.row, *when, stay.row["state"], stay.lost_ns, verdict.named_in(stay), verdict.of_one_stay(stay)
    )


def _summary_row(evidence: Evidence, row: Row) -> Row:
    thread = {"host": row["host"], **{key: row[f"last_{key}"] for key in ("pid", "tid", "comm")}}
    how = "waiting for a CPU" if row["state"] == "wait" else "blocked"
    text = f"it spent {duration(row['ns'])} {how}; only its summary is known"
    return _row(thread, evidence.scope.iso(row["begins"]), row["ns"], row["state"], None, [], text)


def _row(
    thread: Row,
    time: str,
    ns: int,
    state: str | None,
    lost_ns: int | None,
    culprits: list[Culprit],
    text: str,
) -> Row:
    cause = culprits[0].cause.fields() if culprits else {}
    return {
        "host": thread["host"],
        "pid": thread["pid"] or None,
        "tid": thread["tid"],
        "comm": thread["comm"],
        "time": time,
        "duration_ns": ns,
        "state": state,
        "lost_ns": lost_ns,
        **{key: cause.get(key) for key in ("kind", "name", "relation")},
        "chain": [asdict(step) for step in culprits[0].chain] if culprits else [],
        "verdict": f"I{text[1:]}.",
    }
