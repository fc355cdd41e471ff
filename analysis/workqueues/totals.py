"""Each queue and function over the range, and each pool in each window.

`count` is the items that started. The waits are of those whose queueing was seen too, and the runs of those
that also ended in the range. Percentiles are within 12.5%; sums and maxima are exact.
"""

from stallscope.analysis.shared.histograms import from_merged, percentile
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Row, left_out, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.workqueues.result import Function, Pool, Totals
from stallscope.analysis.workqueues.selection import PROBES, SQL

RUN_PARTS = ("on_cpu_ns", "blocked_ns", "preempted_ns")


def totals(scope: Scope) -> Totals:
    functions, pools, (counted,) = map(scope.query, (SQL.functions, SQL.busiest_pools, SQL.pool_count))
    pools.sort(key=lambda row: (row["start"], row["host"], row["pool"]))
    return Totals(
        [_function({name.removeprefix("all_"): value for name, value in row.items()}) for row in functions],
        [shaped(Pool, row, time=scope.iso(row["start"])) for row in pools],
        range=scope.range(),
        omitted={"workqueues": left_out(functions), "pools": counted["rows"] - len(pools)},
        warnings=loss_warnings(scope, PROBES),
    )


def _function(row: Row) -> Function:
    for stage, parts in (("wait", ()), ("run", RUN_PARTS)):
        histogram, longest = from_merged(row[f"{stage}_counts"]), row[f"max_{stage}_ns"]
        points = {f"p{p}_{stage}_ns": min(percentile(histogram, p) or 0, longest) for p in (50, 99)}
        row |= points if histogram else dict.fromkeys([*points, f"{stage}_ns", f"max_{stage}_ns", *parts])
    return shaped(Function, row)
