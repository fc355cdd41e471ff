"""How often each interrupt ran, and for how long."""

from stallscope.analysis.shared.queries import TRUE, Sql
from stallscope.analysis.shared.result import Irq, Row, left_out, shaped
from stallscope.analysis.shared.scope import SQL, Scope


def thread_irqs(scope: Scope) -> tuple[list[Irq], int]:
    """The interrupts that hit the selected threads, and how many rows `top` left out."""
    rows = scope.query(SQL.irqs, table=Sql("thread_windows"), cpu=0)
    return [_irq(row) for row in rows], left_out(rows)


def cpu_irqs(scope: Scope, per_cpu: bool) -> tuple[list[Irq], int]:
    rows = scope.query(SQL.irqs, table=Sql("cpu_windows"), cpu=Sql("cpu") if per_cpu else 0, victim=TRUE)
    return [_irq(row | {"cpu": row["place"]} if per_cpu else row) for row in rows], left_out(rows)


def _irq(row: Row) -> Irq:
    if not row["count"]:  # only declined handlers, or one that had not ended yet
        return shaped(Irq, row, min_ns=None, avg_ns=None, max_ns=None, variance=None)
    mean = row["summed"] / row["count"]
    return shaped(Irq, row, avg_ns=round(mean), variance=max(0.0, row["squares"] / row["count"] - mean**2))
