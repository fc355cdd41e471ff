"""Items that waited or ran too long, as they stood at the range's end. It needs only summaries."""

from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Row, left_out, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.workqueues.meanwhile import explain
from stallscope.analysis.workqueues.result import Stall, Stalls
from stallscope.analysis.workqueues.selection import PARTS, PROBES, SQL
from stallscope.analysis.workqueues.totals import RUN_PARTS
from stallscope.common.text import counted
from stallscope.schemas.tables.workqueues import SLOWEST_KEPT


def stalls(scope: Scope, longer_than_ns: int) -> Stalls:
    rows = scope.query(SQL.stalls, least=longer_than_ns, reported=PARTS["named_windows"])
    warnings = loss_warnings(scope, PROBES)
    if windows := scope.query(SQL.overfull_windows)[0]["windows"]:
        kept = f"the {SLOWEST_KEPT} longest waits and the {SLOWEST_KEPT} longest runs"
        warnings.insert(
            0, f"In {counted(windows, 'window')} more items were slow than a collector keeps ({kept})"
        )
    found = [_stall(scope, row | story) for row, story in zip(rows, explain(scope, rows), strict=True)]
    return Stalls(found, range=scope.range(), omitted={"stalls": left_out(rows)}, warnings=warnings)


def _stall(scope: Scope, row: Row) -> Stall:
    return shaped(
        Stall,
        row | dict.fromkeys(RUN_PARTS) if row["duration_ns"] is None else row,
        time=scope.iso(row["at"] - (row["wait_ns"] or 0)),
        run_ns=row["duration_ns"],
        worker=row["comm"] or None,
        tid=row["tid"] or None,
    )
