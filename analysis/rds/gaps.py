"""Recurring gaps: times in which a connection had far more long ones than in the rest of its recent past.

How long is long differs from fabric to fabric, so every length that stands out is tried.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from stallscope.analysis.rds.lanes import SQL
from stallscope.analysis.rds.rules import Connection, Kind, Symptom
from stallscope.analysis.rds.suspects import PAST
from stallscope.analysis.shared import histograms
from stallscope.analysis.shared.histograms import Histogram
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.common import times
from stallscope.common.units import duration
from stallscope.schemas.histogram import lower_bound

MOST_WINDOWS = 50_000
SHORTEST_BUCKET = 80  # 1.05 ms
FEWEST, FACTOR = 5, 5
# A window stands out by its longest gap or its third longest: one long gap must not hide many shorter ones.
RANKS = (1, 3)
# The log of how much likelier the counts are with two rates than with one, less that of the chances to be so.
SIGNIFICANT = 8
_SHORTEST_RUN_NS = 2 * times.SECOND
_APART_NS = (2 * times.SECOND, times.MINUTE)  # at most, from one such window to the next


@dataclass(frozen=True)
class Past:
    """Of the windows with traffic, in the range and the hour before it."""

    ns: int
    messages: int
    gaps: Histogram
    unusual: Sequence[int]  # for each of RANKS, the bucket from which that gap of a window stands out


@dataclass(frozen=True)
class Burst:
    windows: Sequence[Row]
    bucket: int  # the shortest gaps that count
    count: int
    elsewhere: int
    lost_ns: int
    score: float

    @property
    def start(self) -> int:
        return int(self.windows[0]["start"])

    @property
    def end(self) -> int:
        return int(self.windows[-1]["end"])


def find(scope: Scope, slower_than_ns: int) -> tuple[list[Symptom], bool]:
    """The second is whether there were too many windows, so that only the most unusual were read."""
    scope = scope.binding(ranks=list(RANKS), shortest=SHORTEST_BUCKET)
    pasts = _pasts(scope, slower_than_ns)
    if not pasts:
        return [], False
    names = [" ".join(map(str, each)) for each in pasts]
    unusual = [each.unusual for each in pasts.values()]
    rows = scope.query(SQL.gap_windows, names=names, unusual=unusual, top=MOST_WINDOWS + 1)
    windows: defaultdict[Connection, list[Row]] = defaultdict(list)
    for row in sorted(rows[:MOST_WINDOWS], key=lambda row: row["start"]):
        windows[Connection.of(row)].append(row)
    found = [
        _symptom(scope, connection, burst, pasts[connection])
        for connection, its in windows.items()
        for burst in bursts(its, pasts[connection], slower_than_ns)
    ]
    return found, len(rows) > MOST_WINDOWS


def _pasts(scope: Scope, slower_than_ns: int) -> dict[Connection, Past]:
    suspects = scope.query(
        SQL.gap_hosts, shortest_ns=lower_bound(SHORTEST_BUCKET), slower_than=slower_than_ns
    )
    hosts, earlier = [row["host"] for row in suspects], max(0, scope.start - PAST)
    rows = scope.query(SQL.usual_gaps, suspects=hosts, from_time=times.sql_time(earlier)) if hosts else []
    return {
        Connection.of(row): Past(
            row["ns"], row["messages"], histograms.from_map(row["lengths"]), row["unusual"]
        )
        for row in rows
    }


def bursts(windows: Sequence[Row], past: Past, slower_than_ns: int) -> list[Burst]:
    """The most telling of those that overlap."""
    ranked = [[_ranked(window, rank) for window in windows] for rank in RANKS]
    seen = sorted({each for window in windows for each in window["buckets"]})
    choices = [
        (bucket, [window for window, its in zip(windows, buckets, strict=True) if its >= bucket])
        for buckets, least in zip(ranked, past.unusual, strict=True)
        for bucket in seen
        if least <= bucket <= max(buckets)
    ]
    tried = (_burst(run, bucket, past, len(choices)) for bucket, chosen in choices for run in _runs(chosen))
    kept: list[Burst] = []
    for burst in sorted((each for each in tried if each.score >= SIGNIFICANT), key=lambda each: -each.score):
        is_apart = all(burst.end <= each.start or each.end <= burst.start for each in kept)
        if is_apart and burst.lost_ns >= slower_than_ns:
            kept.append(burst)
    return kept


def _ranked(window: Row, rank: int) -> int:
    """The bucket of its longest gap, its second longest and so on; 0 if it has too few."""
    longer = accumulate(reversed(window["counts"]))
    return next((each for each, n in zip(reversed(window["buckets"]), longer, strict=True) if n >= rank), 0)


def _runs(windows: Sequence[Row]) -> Iterator[list[Row]]:
    for apart_ns in _APART_NS:
        run: list[Row] = []
        for window in windows:
            if run and window["start"] - run[-1]["end"] > apart_ns:
                yield run
                run = []
            run.append(window)
        yield run


def _burst(run: Sequence[Row], bucket: int, past: Past, choices: int) -> Burst:
    long = [
        pair
        for each in run
        for pair in zip(each["buckets"], each["counts"], strict=True)
        if pair[0] >= bucket
    ]
    count, length = sum(n for _, n in long), run[-1]["end"] - run[0]["start"]
    elsewhere = sum(n for each, n in past.gaps.items() if each >= bucket) - count
    # More time or more traffic gives more gaps.
    share = max(length / past.ns, sum(window["send_msg"] or 0 for window in run) / max(1, past.messages))
    score = 0.0
    if count >= FEWEST and length >= _SHORTEST_RUN_NS and count * (1 - share) > FACTOR * elsewhere * share:
        parts = ((count, share), (elsewhere, 1 - share))
        score = sum(n * math.log(n / (count + elsewhere) / part) for n, part in parts if n > 0)
        score -= math.log(choices / share)
    return Burst(run, bucket, count, elsewhere, sum(histograms.middle(each) * n for each, n in long), score)


def _symptom(scope: Scope, connection: Connection, burst: Burst, past: Past) -> Symptom:
    longest = max(burst.windows, key=lambda window: window["longest_gap_ns"])
    least_ns = lower_bound(burst.bucket)
    rest = duration(past.ns - sum(window["end"] - window["start"] for window in burst.windows))
    evidence = (
        f"{burst.count:,} gaps of {duration(least_ns)} or more, {duration(burst.lost_ns)} in all, against "
        f"{burst.elsewhere:,} in its other {rest}; the longest was {duration(longest['longest_gap_ns'])}, "
        f"at {scope.iso(longest['gap_start'] // 10**6 * 10**6)[11:-6]}"
    )
    window_ns = longest["end"] - longest["start"]
    return Symptom(
        connection, Kind.GAPS, burst.start, burst.end, window_ns, evidence, burst.lost_ns, least_ns
    )
