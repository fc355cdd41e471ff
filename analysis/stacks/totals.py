"""Stacks and wait reasons with their counts and times.

`count` is the switches in the range. `off_cpu_ns` is the time in the range from those switches, and from
earlier ones, until the thread ran again; `wait_ns` is the part of it in which the thread was runnable.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.stacks.collected import collection_warnings
from stallscope.analysis.stacks.question import Question
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.stacks import FRAME_SEPARATOR

if TYPE_CHECKING:
    from stallscope.store import Store

MOST_ROWS = 50_000
_MOST_COMMS = 5
_OFF_CPU = "blocked_ns + sleep_ns + wait_ns"
_SUMS = f"""sum(count) AS switches, sum({_OFF_CPU}) AS time_off, sum(wait_ns) AS waited,
    max(longest_ns) AS longest"""


def stacks(store: Store, selection: Selection, question: Question) -> Report:
    scope = question.bound_to(resolve(store, selection))
    order = "time_off DESC, switches DESC" if question.order == "time" else "switches DESC, time_off DESC"
    reasons = scope.query(
        f"""SELECT toString(state) AS how, reason, {_SUMS} FROM stack_windows
            WHERE {question.windows(scope)} GROUP BY state, reason ORDER BY {order}, reason, how"""
    )
    warnings = collection_warnings(scope, question, bool(reasons), Tier.SUMMARY)
    rows, omitted = _ranked(scope, question, order)
    if omitted and len(rows) == MOST_ROWS:
        warnings.append(f"Only {MOST_ROWS:,} stacks are listed at once. Narrow the range or the filters")
    return {
        "range": scope.range(),
        "stacks": rows,
        "reasons": [{"state": row["how"], "reason": row["reason"], **_figures(row)} for row in reasons],
        "omitted": {"stacks": omitted},
        "warnings": warnings,
    }


def _ranked(scope: Scope, question: Question, order: str) -> tuple[list[Row], int]:
    # Collectors of different versions may judge one stack differently; without a stack, the reason is all.
    identity = "stack, if(stack = 0, reason, '')" + ", variant" * question.offsets
    rows = scope.query(
        f"""SELECT stack, toString(state) AS how, syscall, any({question.frames_column}) AS text,
                argMax(reason, time) AS why, {_SUMS}, uniq(host, run, thread) AS threads,
                {_worst_first("host")} AS host_names,
                arraySlice({_worst_first("comm")}, 1, {_MOST_COMMS}) AS comms, count() OVER () AS found
            FROM stack_windows WHERE {question.windows(scope)} GROUP BY {identity}, state, syscall
            ORDER BY {order}, text, how, syscall, why
            LIMIT {min(scope.selection.top or MOST_ROWS, MOST_ROWS):d}"""
    )
    shaped = [
        {
            "stack": stack_name(row["stack"]),
            "state": row["how"],
            "syscall": row["syscall"],
            "reason": row["why"],
            **_figures(row),
            "threads": row["threads"],
            "comms": row["comms"],
            "hosts": row["host_names"],
            "frames": split_frames(row["text"]),
        }
        for row in rows
    ]
    return shaped, rows[0]["found"] - len(rows) if rows else 0


def _worst_first(column: str) -> str:
    """SQL for a column's distinct values, by their time. The 1 keeps those that have none."""
    sums = f"sumMap([toString({column})], [{_OFF_CPU} + 1])"
    return f"arraySort((name, ns) -> (-ns, name), {sums}.1, {sums}.2)"


def _figures(row: Row) -> Row:
    return {
        "count": row["switches"],
        "off_cpu_ns": row["time_off"],
        "wait_ns": row["waited"],
        "longest_ns": row["longest"],
    }


def stack_name(stack: int) -> str | None:
    """As text, because JSON's readers lose digits of a 64-bit number."""
    return f"{stack:016x}" if stack else None


def split_frames(text: str) -> list[str]:
    return text.split(FRAME_SEPARATOR) if text else []
