"""Reads the detail rows that overlap many short spans, one query a table, within fixed limits.

Times are on each run's monotonic clock, so that a step of the wall clock breaks no chain.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from stallscope.analysis.shared.queries import Sql, parts_of
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.queries import SQL
from stallscope.common import times

MOST_ROWS = 50_000  # of one query; the longest are kept
LOOK_AHEAD = times.MINUTE  # past the range, for the wake-up that ends a sleep

Run = tuple[str, int]  # host and run


class Span(NamedTuple):
    run: Run
    key: int | str  # a thread, CPU or workqueue
    start: int
    end: int


class Loaded:
    """Rows with `start` and `end`, by run and key."""

    def __init__(self, rows: Iterable[Row] = (), complete: bool = True) -> None:
        self.complete = complete
        self._rows: defaultdict[tuple[Run, str], list[Row]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: (row["start"], -row["end"])):
            self._rows[(row["host"], row["run"]), row["key"]].append(row)
        self._starts = {key: [row["start"] for row in found] for key, found in self._rows.items()}
        self._reach = {
            key: list(accumulate((row["end"] for row in found), max)) for key, found in self._rows.items()
        }

    def of(self, run: Run, key: int | str) -> list[Row]:
        return self._rows.get((run, str(key)), [])

    def overlapping(self, span: Span) -> list[Row]:
        key = span.run, str(span.key)
        if key not in self._rows:
            return []
        low, high = bisect_right(self._reach[key], span.start), bisect_left(self._starts[key], span.end)
        return [row for row in self._rows[key][low:high] if row["end"] > span.start]


def overlap(row: Row, start: int, end: int) -> int:
    return max(0, min(int(row["end"]), end) - max(int(row["start"]), start))


class Detail:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope.binding(**parts_of(__package__))
        self.cut_short = False
        rows = scope.query(SQL.clock_offsets, to_time=times.sql_time(scope.end + LOOK_AHEAD))
        self._clocks = {(row["host"], row["run"]): row for row in rows}

    def load(self, rows: Sql, spans: Iterable[Span], by: str = "") -> Loaded:
        """`by` is for work items, whose rows are not cut at windows."""
        merged = _merged(span for span in spans if span.run in self._clocks)
        if not merged:
            return Loaded()
        clocks = [self._clocks[span.run] for span in merged]
        reach = times.HOUR if by else max(clock["longest"] for clock in clocks)
        pairs = list(zip(merged, clocks, strict=True))
        found = self.scope.query(
            SQL.overlapping,
            rows=rows,
            by=by,
            top=MOST_ROWS + 1,
            wanted=[(*span.run, str(span.key), span.start, span.end) for span in merged],
            wanted_hosts={span.run[0] for span in merged},
            keys={str(span.key) if by else span.key for span in merged},
            from_time=times.sql_time(min(span.start + clock["least"] for span, clock in pairs) - reach),
            to_time=times.sql_time(max(span.end + clock["most"] for span, clock in pairs)),
        )
        complete = len(found) <= MOST_ROWS
        self.cut_short |= not complete
        return Loaded((row | {"host": row["of_host"]} for row in found), complete)


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Disjoint in each key, so that the last one to open before a row's end is the only one to check."""
    merged: list[Span] = []
    for span in sorted(span for span in spans if span.end > span.start):
        if merged and merged[-1][:2] == span[:2] and span.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged
