"""Interrupts: how often each ran and for how long.

`total_ns` is the time inside the range. `count`, `min_ns`, `avg_ns`, `max_ns` and `variance` (of the
population, in ns squared) describe the handled interrupts that ended in it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.common.errors import UsageError

if TYPE_CHECKING:
    from stallscope.store import Store


def irqs(store: Store, selection: Selection, per_cpu: bool = False) -> Report:
    """Each host's interrupts or, given a thread filter, those that hit the selected threads."""
    if per_cpu and selection.filters_threads:
        raise UsageError(
            "A thread's interrupts are not stored by CPU", "Drop either --per-cpu or the thread filter"
        )
    scope = victims.with_threads_found(resolve(store, selection))
    if selection.filters_threads:
        rows, omitted = thread_irqs(scope)
        if not rows and not scope.query(f"SELECT 1 FROM ({victims.thread_totals(scope)}) LIMIT 1"):
            raise victims.no_thread(scope)
    else:
        rows, omitted = _ranked(scope, "cpu_windows", scope.windows, per_cpu)
    return {
        "range": scope.range(),
        "irqs": rows,
        "omitted": {"irqs": omitted},
        "warnings": loss_warnings(scope, ("irq", "sched") if selection.filters_threads else ("irq",)),
    }


def thread_irqs(scope: Scope) -> tuple[list[Row], int]:
    """The interrupts that hit the selected threads, and how many rows `top` left out."""
    return _ranked(scope, "thread_windows", victims.victim_windows(scope), per_cpu=False)


def _ranked(scope: Scope, table: str, condition: str, per_cpu: bool) -> tuple[list[Row], int]:
    place = "host, cpu" if per_cpu else "host"
    fields = ("kind", "irq", "name", "count", "total_ns", "sum_ns", "min_ns", "max_ns", "sum_squares")
    rows = scope.query(
        f"""SELECT {place}, toString(i_kind) AS kind, i_irq AS irq, i_name AS name, sum(i_count) AS count,
                sum(i_total_ns) AS total_ns, minIf(i_min_ns, i_count > 0) AS min_ns, sum(i_sum_ns) AS summed,
                max(i_max_ns) AS max_ns, sum(i_sum_squares) AS squares, count() OVER () AS found
            FROM {table} ARRAY JOIN {", ".join(f"`irqs.{field}` AS i_{field}" for field in fields)}
            WHERE {condition} GROUP BY {place}, i_kind, i_irq, i_name
            ORDER BY total_ns DESC, {place}, name, irq {scope.limit}"""
    )
    return [_shaped(row) for row in rows], rows[0]["found"] - len(rows) if rows else 0


def _shaped(row: Row) -> Row:
    shaped = {
        key: row[key] for key in ("host", "cpu", "kind", "irq", "name", "count", "total_ns") if key in row
    }
    if not row["count"]:  # only declined handlers, or one that had not ended yet
        return shaped | dict.fromkeys(("min_ns", "avg_ns", "max_ns", "variance"))
    mean = row["summed"] / row["count"]
    return shaped | {
        "min_ns": row["min_ns"],
        "avg_ns": round(mean),
        "max_ns": row["max_ns"],
        "variance": max(0.0, row["squares"] / row["count"] - mean**2),
    }
