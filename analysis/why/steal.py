"""The hypervisor's steal time. The guest's scheduler cannot see it, so it hides inside a thread's run."""

from stallscope.analysis.shared.queries import Sql, flag
from stallscope.analysis.shared.result import shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.result import Steal

_IN_ROWS = Sql("steal_ns / window_ns"), Sql("toUnixTimestamp64Nano(time)")
_IN_ROLLUPS = Sql("worst_steal"), Sql("worst_steal_at")


def steal_rows(scope: Scope) -> list[Steal] | None:
    """Each CPU that had steal, with its worst window. None if steal was not measured."""
    worst, at = _IN_ROLLUPS if scope.by_name else _IN_ROWS
    if not (rows := scope.query(SQL.steal, worst=worst, worst_at=at)):
        return None
    return [
        shaped(
            Steal,
            row,
            steal_ns=row["stolen"],
            share=row["stolen"] / row["measured"],
            worst_time=scope.iso(row["worst_at"]),
            worst_share=min(1.0, row["worst"]),
        )
        for row in rows
        if row["stolen"]
    ]


def steal_in_runs(scope: Scope, by_cpu: bool) -> int:
    """An estimate of the selected threads' part."""
    query = SQL.steal_in_intervals if by_cpu else SQL.steal_in_runs
    return int(scope.query(query, steal_shares=SQL.steal_shares, by_cpu=flag(by_cpu))[0]["ns"])
