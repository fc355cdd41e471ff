"""Each absence from the CPU that reaches into the range, put together from its pieces."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import END_NS, START_NS, Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.stacks.collected import collection_warnings
from stallscope.analysis.stacks.question import Question
from stallscope.analysis.stacks.totals import MOST_ROWS, split_frames, stack_name
from stallscope.common.errors import StallscopeError
from stallscope.common.text import listed
from stallscope.common.units import duration
from stallscope.schemas.columns import Tier

if TYPE_CHECKING:
    from stallscope.store import Store

_DETAIL_FIX = "Give the collector --detail always, or fetch the recent past with `stallscope capture`"


def events(store: Store, selection: Selection, question: Question) -> Report:
    """In order of time, or the longest first if the question's order is `time`."""
    scope = question.bound_to(resolve(store, selection))
    rows = _absences(scope, question)
    warnings = collection_warnings(scope, question, bool(rows), Tier.DETAIL)
    observed, detailed = _detail_coverage(scope)
    if not rows and not any(detailed.values()):
        raise StallscopeError(
            f"Events are detail, and there is none from {listed(scope.host_names)} in this range", _DETAIL_FIX
        )
    if partial := [host for host in observed if detailed.get(host, 0) < observed[host]]:
        parts = (f"{host} for {duration(observed[host] - detailed.get(host, 0))}" for host in partial)
        warnings.append(f"Events are missing where there is no detail: {listed(parts)}. {_DETAIL_FIX}")
    omitted = rows[0]["found"] - len(rows) if rows else 0
    if omitted and len(rows) == MOST_ROWS:
        warnings.append(f"Only {MOST_ROWS:,} events are listed at once. Narrow the range or the filters")
    frames = cache(split_frames)
    shaped = [
        {
            "time": scope.iso(row["left_at"]),
            "host": row["host"],
            "pid": row["last_pid"] or None,
            "tid": row["last_tid"],
            "comm": row["last_comm"],
            "state": row["how"],
            "syscall": row["call"],
            "reason": row["why"],
            "off_cpu_ns": row["time_off"],
            "ended": bool(row["over"]),
            "stack": stack_name(row["last_stack"]),
            "frames": frames(row["text"]),
        }
        for row in rows
    ]
    return {"range": scope.range(), "events": shaped, "omitted": {"events": omitted}, "warnings": warnings}


def _absences(scope: Scope, question: Question) -> list[Row]:
    threads = "1"
    if scope.selection.filters_threads:
        chosen = f"SELECT host, run, thread FROM stack_windows WHERE {question.windows(scope)}"
        threads = f"({scope.threads} OR (host, run, thread) GLOBAL IN ({chosen}))"
    # The last piece speaks for all: the stack of a long block can be read after it began.
    latest = {"pid": "last_pid", "tid": "last_tid", "comm": "last_comm", "stack": "last_stack"}
    latest |= {"toString(state)": "how", "syscall": "call", "reason": "why", question.frames_column: "text"}
    return scope.query(
        f"""SELECT host, min({START_NS} - toInt64(earlier_ns)) AS left_at,
                max(earlier_ns + duration_ns) AS time_off, max(ended) AS over, count() OVER () AS found,
                {", ".join(f"argMax({column}, earlier_ns) AS {name}" for column, name in latest.items())}
            FROM stack_intervals
            WHERE {scope.hosts} AND {scope.overlaps("duration_ns")} AND {threads} AND {question.condition}
            GROUP BY host, run, thread, {START_NS} - clock_offset_ns - toInt64(earlier_ns)
            ORDER BY {"time_off DESC, " * (question.order == "time")}left_at, host, last_tid
            LIMIT {min(scope.selection.top or MOST_ROWS, MOST_ROWS):d}"""
    )


def _detail_coverage(scope: Scope) -> tuple[dict[str, int], dict[str, int]]:
    """By host, how much of the range was observed, and how much of it has detail."""

    def inside(end: str) -> str:
        return f"sum(least({end}, {{until:Int64}}) - greatest({START_NS}, {{since:Int64}}))"

    observed = scope.query(
        f"""SELECT host, {inside(END_NS)} AS ns FROM health
            WHERE {scope.collectors} AND {scope.overlaps()} GROUP BY host ORDER BY host"""
    )
    detailed = scope.query(
        f"""SELECT host, {inside(f"{START_NS} + toInt64(duration_ns)")} AS ns FROM cpu_spans
            WHERE {scope.hosts} AND {scope.overlaps("duration_ns")} AND cpu = 0 GROUP BY host"""
    )
    return {row["host"]: row["ns"] for row in observed}, {row["host"]: row["ns"] for row in detailed}
