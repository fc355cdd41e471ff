"""Items that waited or ran too long, those that have not ended included. It needs only summaries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.workqueues.meanwhile import explain
from stallscope.analysis.workqueues.selection import ALL, PROBES, Names, slow_items, workqueue_scope
from stallscope.common.errors import UsageError
from stallscope.common.text import counted
from stallscope.common.units import duration
from stallscope.schemas.tables.workqueues import SLOW_NS, SLOWEST_KEPT

if TYPE_CHECKING:
    from stallscope.store import Store


def checked_threshold(longer_than_ns: int) -> int:
    if longer_than_ns < SLOW_NS:
        raise UsageError(
            f"Collectors keep only stalls of {duration(SLOW_NS)} or more",
            "Raise --longer-than, or query the view work_items, which has every item that detail holds",
        )
    return longer_than_ns


def stalls_report(
    store: Store, selection: Selection, names: Names = ALL, longer_than_ns: int = SLOW_NS
) -> Report:
    scope = workqueue_scope(store, selection, names)
    rows, omitted = stalls(scope, longer_than_ns, names)
    return {
        "range": scope.range(),
        "stalls": rows,
        "omitted": {"stalls": omitted},
        "warnings": [*_left_out(scope), *loss_warnings(scope, PROBES)],
    }


def stalls(scope: Scope, longer_than_ns: int = SLOW_NS, names: Names = ALL) -> tuple[list[Row], int]:
    """The scope's longest stalls, as they stood at its end, and how many `top` left out.

    `time` is when the item was queued, or else started. `meanwhile` is a sentence, and `thief` and
    `thief_pid` name what kept its worker from a CPU, if something did. Thread filters are ignored.
    """
    scope = names.bind(scope)
    rows = scope.query(
        f"""SELECT host, run, item, workqueue, function, pool, toString(outcome) AS state, at,
                wait_ns, held_ns, duration_ns, on_cpu_ns, blocked_ns, preempted_ns, thread, tid, comm,
                rescuer, greatest(ifNull(wait_ns, 0), ifNull(duration_ns, 0)) AS longest,
                count() OVER () AS found
            FROM ({slow_items(f"{scope.windows} AND {names.condition}")})
            WHERE longest >= {{least:UInt64}} AND at + toInt64(ifNull(duration_ns, 0)) > {{since:Int64}}
                AND at - toInt64(ifNull(wait_ns, 0)) < {{until:Int64}}
            ORDER BY longest DESC, host, at, item {scope.limit}""",
        least=checked_threshold(longer_than_ns),
    )
    shaped = [_shaped(scope, row) | story for row, story in zip(rows, explain(scope, rows), strict=True)]
    return shaped, rows[0]["found"] - len(rows) if rows else 0


def _shaped(scope: Scope, row: Row) -> Row:
    ran = row["duration_ns"] is not None
    return {
        "host": row["host"],
        "time": scope.iso(row["at"] - (row["wait_ns"] or 0)),
        **{key: row[key] for key in ("workqueue", "function", "pool", "state", "wait_ns", "held_ns")},
        "run_ns": row["duration_ns"],
        **{part: row[part] if ran else None for part in ("on_cpu_ns", "blocked_ns", "preempted_ns")},
        "worker": row["comm"] or None,
        "tid": row["tid"] or None,
    }


def _left_out(scope: Scope) -> list[str]:
    (found,) = scope.query(
        f"""SELECT count() AS windows FROM (
                SELECT 1 FROM work_stalls WHERE {scope.windows}
                GROUP BY host, run, time HAVING any(slow_items) > count())"""
    )
    warning = (
        f"In {counted(found['windows'], 'window')} more items were slow than a collector keeps "
        f"(the {SLOWEST_KEPT} longest waits and the {SLOWEST_KEPT} longest runs)"
    )
    return [warning] if found["windows"] else []
