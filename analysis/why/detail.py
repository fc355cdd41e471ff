"""Reads the detail rows that overlap many short stretches, one query a table, within fixed limits.

Times are on each run's monotonic clock, so that a step of the wall clock breaks no chain.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import START_NS, Scope, moment
from stallscope.common import times

MOST_ROWS = 50_000  # of one query; the longest are kept
LOOK_AHEAD = times.MINUTE  # past the range, for the wake-up that ends a sleep
MONOTONIC = f"({START_NS} - clock_offset_ns)"

Run = tuple[str, int]  # host and run


class Stretch(NamedTuple):
    run: Run
    lane: int | str  # a thread, CPU or workqueue
    start: int
    end: int


@dataclass(frozen=True)
class Source:
    table: str
    lane: str
    columns: tuple[str, ...]
    condition: str = "1"
    start: str = MONOTONIC
    cut_at_windows: bool = True


_WHO = ("thread", "pid", "tid", "comm", "cgroup")
_ITEM = ("thread", "workqueue", "function", "wait_ns")
INTERVALS = Source(
    "thread_intervals",
    "thread",
    (
        *_WHO,
        *("state", "cpu", "began", "ended", "irq_ns", "throttled_ns", "task_state", "syscall"),
        *("waker_kind", "waker_thread", "waker_name"),
    ),
    # A sleep has no piece in the windows that it spans, so a piece stands for all before it too.
    "state != 'sleep' OR ended != 'none'",
    f"{MONOTONIC} - if(state IN ('sleep', 'blocked'), toInt64(earlier_ns), 0)",
)
REASONS = Source("stack_intervals", "thread", ("reason",), "state = 'blocked' AND NOT woken AND stack != 0")
RUNS = Source("thread_intervals", "cpu", _WHO, "state = 'run'")
INTERRUPTS = Source("interrupts", "cpu", ("kind", "name", "thread", "nested_ns"))
KNOWN_CPUS = Source("cpu_spans", "cpu", ("known",), "known")
WORKER_ITEMS = Source("work_spans", "thread", _ITEM, "duration_ns > 0", cut_at_windows=False)
QUEUE_ITEMS = Source("work_spans", "workqueue", _ITEM, "duration_ns > 0", cut_at_windows=False)


class Loaded:
    """Rows with `start` and `end`, by run and lane."""

    def __init__(self, rows: Iterable[Row] = (), complete: bool = True) -> None:
        self.complete = complete
        self._rows: defaultdict[tuple[Run, str], list[Row]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: (row["start"], -row["end"])):
            self._rows[(row["host"], row["run"]), row["lane"]].append(row)
        self._starts = {key: [row["start"] for row in found] for key, found in self._rows.items()}
        self._reach = {
            key: list(accumulate((row["end"] for row in found), max)) for key, found in self._rows.items()
        }

    def overlapping(self, stretch: Stretch) -> list[Row]:
        key = stretch.run, str(stretch.lane)
        if key not in self._rows:
            return []
        low, high = bisect_right(self._reach[key], stretch.start), bisect_left(self._starts[key], stretch.end)
        return [row for row in self._rows[key][low:high] if row["end"] > stretch.start]


def overlap(row: Row, start: int, end: int) -> int:
    return max(0, min(int(row["end"]), end) - max(int(row["start"]), start))


class Detail:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.cut_short = False
        rows = scope.query(
            f"""SELECT host, run, min(clock_offset_ns) AS least, max(clock_offset_ns) AS most,
                    max(window_ns) AS longest
                FROM health WHERE host IN {{victim_hosts:Array(String)}}
                    AND time >= {moment("start")} AND time < {moment("latest")} GROUP BY host, run""",
            latest=scope.end + LOOK_AHEAD,
        )
        self._clocks = {(row["host"], row["run"]): row for row in rows}

    def load(self, source: Source, stretches: Iterable[Stretch]) -> Loaded:
        merged = _merged(stretch for stretch in stretches if stretch.run in self._clocks)
        if not merged:
            return Loaded()
        clocks = [self._clocks[stretch.run] for stretch in merged]
        reach = max(clock["longest"] for clock in clocks) if source.cut_at_windows else times.HOUR
        pairs = list(zip(merged, clocks, strict=True))
        lane_type = "String" if isinstance(merged[0].lane, str) else "UInt64"
        columns = ", ".join(source.columns)
        rows = self._scope.query(
            f"""SELECT r.* FROM (
                    SELECT toString(host) AS of_host, run, toString(assumeNotNull({source.lane})) AS lane,
                        {columns}, {source.start} AS start,
                        {MONOTONIC} + toInt64(assumeNotNull(duration_ns)) AS end
                    FROM {source.table}
                    WHERE host IN {{wanted_hosts:Array(String)}}
                        AND {source.lane} IN {{lanes:Array({lane_type})}}
                        AND time >= {moment("earliest")} AND time <= {moment("latest")}
                        AND ({source.condition})) AS r
                ASOF JOIN (
                    SELECT s.1 AS host, s.2 AS run, s.3 AS lane, s.4 AS opens, s.5 AS closes FROM (
                        SELECT arrayJoin({{wanted:Array(Tuple(String, UInt64, String, Int64, Int64))}}) AS s)
                ) AS w ON r.of_host = w.host AND r.run = w.run AND r.lane = w.lane AND r.end > w.opens
                WHERE r.start < w.closes ORDER BY r.end - r.start DESC LIMIT {MOST_ROWS + 1}""",
            wanted=[(*stretch.run, str(stretch.lane), stretch.start, stretch.end) for stretch in merged],
            wanted_hosts={stretch.run[0] for stretch in merged},
            lanes={stretch.lane for stretch in merged},
            earliest=max(0, min(stretch.start + clock["least"] for stretch, clock in pairs) - reach),
            latest=max(stretch.end + clock["most"] for stretch, clock in pairs),
        )
        complete = len(rows) <= MOST_ROWS
        self.cut_short |= not complete
        return Loaded((row | {"host": row["of_host"]} for row in rows), complete)


def _merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Disjoint in each lane, so that the last one to open before a row's end is the only one to check."""
    merged: list[Stretch] = []
    for stretch in sorted(stretch for stretch in stretches if stretch.end > stretch.start):
        if merged and merged[-1][:2] == stretch[:2] and stretch.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, stretch.end))
        else:
            merged.append(stretch)
    return merged
