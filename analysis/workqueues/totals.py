"""Each queue and function over the range, and each pool in each window.

`count` is the items that started. The waits are of those whose queueing was seen too, and the runs of those
that also ended in the range. Percentiles are within 12.5%; sums and maxima are exact.
"""

from stallscope.analysis.shared.histograms import from_merged, percentile
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Row, left_out, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.workqueues.result import Function, Pool, Totals
from stallscope.analysis.workqueues.selection import SQL, no_pool, probes_of
from stallscope.analysis.workqueues.thread_pools import thread_pools

RUN_PARTS = ("on_cpu_ns", "blocked_ns", "preempted_ns")


def totals(scope: Scope) -> Totals:
    of_programs = thread_pools(scope)
    functions, pools, counted = list[Row](), list[Row](), 0
    if not scope.selection.filters_threads:
        functions, pools = scope.query(SQL.functions), scope.query(SQL.busiest_pools)
        counted = scope.query(SQL.pool_count)[0]["rows"]
    elif not of_programs.pools:
        raise no_pool(scope)
    pools.sort(key=lambda row: (row["start"], row["host"], row["pool"]))
    omitted = {"workqueues": left_out(functions), **of_programs.omitted}
    omitted["pools"] += counted - len(pools)
    return Totals(
        [_function({name.removeprefix("all_"): value for name, value in row.items()}) for row in functions],
        [*(_kernel_pool(scope, row) for row in pools), *of_programs.pools],
        of_programs.sizes,
        of_programs.saturations,
        range=scope.range(),
        omitted=omitted,
        warnings=[*of_programs.warnings, *loss_warnings(scope, probes_of(scope))],
    )


def _kernel_pool(scope: Scope, row: Row) -> Pool:
    alike = {"time": scope.iso(row["start"]), "threads": row["max_workers"], "ended": row["exited"]}
    return shaped(Pool, dict.fromkeys(Pool.__annotations__) | row | alike)


def _function(row: Row) -> Function:
    for stage, parts in (("wait", ()), ("run", RUN_PARTS)):
        histogram, longest = from_merged(row[f"{stage}_counts"]), row[f"max_{stage}_ns"]
        points = {f"p{p}_{stage}_ns": min(percentile(histogram, p) or 0, longest) for p in (50, 99)}
        row |= points if histogram else dict.fromkeys([*points, f"{stage}_ns", f"max_{stage}_ns", *parts])
    return shaped(Function, row)
