"""Each queue and function over the range, and each pool in each window.

`count` is the items that started. The waits are of those whose queueing was seen too, and the runs of those
that also ended in the range. Percentiles are within 12.5%; sums and maxima are exact.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from stallscope.analysis.shared.histograms import from_merged, merged, percentile
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import START_NS, Scope
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.workqueues.selection import ALL, PROBES, Names, workqueue_scope

if TYPE_CHECKING:
    from stallscope.store import Store

_COUNTS = ("queued", "held", "cancelled", "rescued")
_RUN_PARTS = ("on_cpu_ns", "blocked_ns", "preempted_ns")
_POOL_FIGURES = "started, max_backlog, max_held, max_busy, max_workers, min_idle, created, exited"


def workqueues(store: Store, selection: Selection, names: Names = ALL) -> Report:
    scope = workqueue_scope(store, selection, names)
    (functions, more_functions), (pools, more_pools) = _functions(scope, names), _pools(scope)
    return {
        "range": scope.range(),
        "workqueues": functions,
        "pools": pools,
        "omitted": {"workqueues": more_functions, "pools": more_pools},
        "warnings": loss_warnings(scope, PROBES),
    }


def _functions(scope: Scope, names: Names) -> tuple[list[Row], int]:
    sums = ", ".join(f"sum({c}) AS all_{c}" for c in ("started", "wait_ns", "run_ns", *_COUNTS, *_RUN_PARTS))
    rows = scope.query(
        f"""SELECT host, workqueue, function, {sums}, max(max_wait_ns) AS longest_wait,
                max(max_run_ns) AS longest_run, {merged("waits")} AS wait_counts,
                {merged("runs")} AS run_counts, count() OVER () AS found
            FROM work_windows WHERE {scope.windows} AND {names.condition} GROUP BY host, workqueue, function
            ORDER BY all_wait_ns + all_run_ns DESC, host, workqueue, function {scope.limit}"""
    )
    return [_shaped(row) for row in rows], rows[0]["found"] - len(rows) if rows else 0


def _shaped(row: Row) -> Row:
    shaped = {key: row[key] for key in ("host", "workqueue", "function")} | {"count": row["all_started"]}
    for stage in ("wait", "run"):
        histogram, longest = from_merged(row[f"{stage}_counts"]), row[f"longest_{stage}"]
        figures = {
            f"{stage}_ns": row[f"all_{stage}_ns"],
            **{f"p{p}_{stage}_ns": min(percentile(histogram, p) or 0, longest) for p in (50, 99)},
            f"max_{stage}_ns": longest,
            **{part: row[f"all_{part}"] for part in _RUN_PARTS if stage == "run"},
        }
        shaped |= figures if histogram else dict.fromkeys(figures)
    return shaped | {count: row[f"all_{count}"] for count in _COUNTS}


def _pools(scope: Scope) -> tuple[list[Row], int]:
    """The windows with the largest backlogs, in order of time."""
    rows = scope.query(
        f"""SELECT host, {START_NS} AS start, window_ns, pool, {_POOL_FIGURES}
            FROM pool_windows WHERE {scope.windows}
            ORDER BY max_backlog DESC, created + exited DESC, started DESC, time, host, pool {scope.limit}"""
    )
    (found,) = scope.query(f"SELECT count() AS rows FROM pool_windows WHERE {scope.windows}")
    rows.sort(key=lambda row: (row["start"], row["host"], row["pool"]))
    shaped = [{"host": row["host"], "time": scope.iso(row.pop("start"))} | row for row in rows]
    return shaped, found["rows"] - len(rows)
