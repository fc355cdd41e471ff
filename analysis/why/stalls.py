"""The rows of the `stalls` table."""

from stallscope.analysis.shared.result import Row, shaped
from stallscope.analysis.why import sampling, verdict
from stallscope.analysis.why.chains import Interval
from stallscope.analysis.why.culprits import Culprit, Evidence, counts_as_stall
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.result import Stall
from stallscope.common.units import duration

SHORTEST = 10**6


def longest_stalls(evidence: Evidence) -> list[Stall]:
    """Those in the detail with their chains, and those known only from summaries without."""
    found = [
        interval
        for interval in evidence.followed.weights
        if counts_as_stall(interval) and interval.ns >= SHORTEST
    ]
    rows = [_followed_row(evidence, interval) for interval in found]
    for row in evidence.scope.query(SQL.longest_in_windows, top=sampling.LONGEST):
        if row["ns"] >= SHORTEST and not any(_same(interval, row) for interval in found):
            rows.append(_summary_row(evidence, row))
    return sorted(rows, key=lambda row: (-row["duration_ns"], row["time"]))[: sampling.LONGEST]


def episode_row(evidence: Evidence) -> Stall:
    scope, (thread,) = evidence.scope, evidence.split.threads
    when = scope.iso(scope.start), scope.end - scope.start
    return _row(thread, *when, None, evidence.lost_ns, evidence.culprits, verdict.accusation(evidence))


def _same(interval: Interval, row: Row) -> bool:
    middle = row["begins"] + row["ns"] // 2
    is_thread = all(interval.row[key] == row[key] for key in ("host", "run", "thread"))
    return is_thread and bool(interval.row["begins"] <= middle < interval.row["ends"])


def _followed_row(evidence: Evidence, interval: Interval) -> Stall:
    when = evidence.scope.iso(interval.row["begins"]), interval.ns
    return _row(
        interval.row,
        *when,
        interval.row["state"],
        interval.lost_ns,
        verdict.named_in(interval),
        verdict.of_one_interval(interval),
    )


def _summary_row(evidence: Evidence, row: Row) -> Stall:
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
) -> Stall:
    return shaped(
        Stall,
        {**verdict.first_cause(culprits), **thread, "time": time, "duration_ns": ns, "lost_ns": lost_ns},
        pid=thread["pid"] or None,
        state=state,
        chain=culprits[0].steps() if culprits else [],
        verdict=f"I{text[1:]}.",
    )
