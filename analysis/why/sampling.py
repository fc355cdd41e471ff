"""Chooses the waits, blocks and sleeps whose chains are followed."""

from dataclasses import dataclass

from stallscope.analysis.shared.queries import FALSE, TRUE
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.chains import Interval, follow
from stallscope.analysis.why.detail import LOOK_AHEAD, Detail, Span
from stallscope.analysis.why.queries import SQL
from stallscope.common.times import sql_time
from stallscope.schemas.waits import NAPS

SAMPLE = 300  # sleeps and blocks; if there are no more than this, nothing is estimated
LONGEST = 30  # of each state


@dataclass
class Followed:
    weights: dict[Interval, float]  # how many like it each stands for; 0 if it is here only for its length
    sampled: bool = False
    cut_short: bool = False


def detail_shares(scope: Scope) -> dict[str, float]:
    """For each host of the selected threads, the part of its observed CPU time that has detail."""
    rows = scope.query(SQL.detail_shares)
    shares = {row["host"]: min(1.0, row["part"] / row["whole"]) for row in rows if row["whole"]}
    return {host: shares.get(host, 0.0) for host in scope.bound["victim_hosts"]}


def followed(scope: Scope) -> Followed:
    """Priority sampling: an interval's chance grows with its length, and its weight makes up for that."""
    ahead = scope.binding(to_time=sql_time(scope.end + LOOK_AHEAD), chosen=NAPS)
    sample = ahead.query(SQL.ranked_intervals, sampled=TRUE, most=SAMPLE + 1)[: SAMPLE + 1]
    threshold = sample.pop()["rank"] if len(sample) > SAMPLE else 0
    rows = {_key(row): (row, 0.0) for row in ahead.query(SQL.ranked_intervals, sampled=FALSE, most=LONGEST)}
    rows |= {_key(row): (row, max(1.0, threshold / row["ns"])) for row in sample}
    weights = {_interval(scope, row): weight for row, weight in rows.values()}
    if not weights:
        return Followed({})
    detail = Detail(scope)
    follow(detail, list(weights))
    return Followed(weights, threshold > 0, detail.cut_short)


def _key(row: Row) -> tuple[object, ...]:
    return row["host"], row["run"], row["thread"], row["ends"]


def _interval(scope: Scope, row: Row) -> Interval:
    offset = row["clock_offset_ns"]
    span = Span((row["host"], row["run"]), row["thread"], row["begins"] - offset, row["ends"] - offset)
    return Interval(span, scope.end - offset, row)
