"""The processes that sent and read, and the interrupts and threads that handled the completions."""

from collections import Counter
from collections.abc import Sequence

from stallscope.analysis.rds.lanes import SQL
from stallscope.analysis.rds.result import Handler, Receiver, Sender
from stallscope.analysis.rds.rules import Connection
from stallscope.analysis.shared.result import Row, left_out, shaped
from stallscope.analysis.shared.scope import Scope


def _process(row: Row) -> Row:
    return {"host": row["host"], "pid": row["pid"] or None, "comm": row["comm"] if row["pid"] else None}


def senders(scope: Scope) -> tuple[list[Sender], int]:
    """With how many were left out."""
    rows = scope.query(SQL.senders)
    return [
        shaped(Sender, _process(row), send_msg=row["messages"], bytes=row["size"]) for row in rows
    ], left_out(rows)


def receivers(scope: Scope) -> tuple[list[Receiver], int]:
    rows = scope.query(SQL.receivers)
    found = [
        shaped(Receiver, _process(row), recv_msg=row["messages"], recv_bytes=row["size"]) for row in rows
    ]
    return found, left_out(rows)


def handlers(scope: Scope, connections: Sequence[Row]) -> list[Handler]:
    """Of these connections, in their order."""
    places = {
        Connection.of(row): place for place, row in enumerate(connections) if row["arrived_msg"] is not None
    }
    rows = scope.query(SQL.handlers, keys=list(places)) if places else []
    totals: Counter[object] = Counter()
    for row in rows:
        totals[Connection.of(row), row["side"]] += row["seen"]
    return [
        shaped(
            Handler,
            row,
            name=row["name"] or None,
            share=row["seen"] / totals[Connection.of(row), row["side"]],
        )
        for row in sorted(rows, key=lambda row: places[Connection.of(row)])
    ]
