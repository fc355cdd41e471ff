"""The narrated log: what happened to each item and each worker, in order. It needs detail."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import LONGEST_WINDOW, START_NS, Scope, moment
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.workqueues.narration import narrate
from stallscope.analysis.workqueues.selection import (
    ALL,
    IS_WORKER,
    PROBES,
    Names,
    slow_items,
    workqueue_scope,
)
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.workqueues import POOL_COUNTS, WORK_SPANS

if TYPE_CHECKING:
    from stallscope.store import Store

DEFAULT_EVENTS = 1000
MOST_EVENTS = 200_000
_IN_RANGE = "ns >= greatest({since:Int64}, {start:Int64}) AND ns < {until:Int64}"
_GET_DETAIL = "Collect with --detail always, or ask a running collector with `stallscope capture`"


def events_report(store: Store, selection: Selection, names: Names = ALL) -> Report:
    """The first `top` events of the range."""
    scope = workqueue_scope(store, selection, names)
    without_detail = _hosts_without_detail(scope)
    if len(without_detail) == len(scope.host_names):
        raise StallscopeError("No detail was shipped in this range, and --events reads detail", _GET_DETAIL)
    rows, found = _first([_item_events(scope, names), _worker_events(scope, names)], scope)
    warnings = (
        [f"No detail from {listed(without_detail)} in this range. {_GET_DETAIL}"] if without_detail else []
    )
    return {
        "range": scope.range(),
        "events": list(narrate(scope, rows)),
        "omitted": {"events": found - len(rows)},
        "warnings": warnings + loss_warnings(scope, PROBES, Tier.DETAIL),
    }


def _first(queries: list[str], scope: Scope) -> tuple[list[Row], int]:
    """The earliest rows of the queries together, and how many they have in all."""
    margins = {"before": max(0, scope.start - LONGEST_WINDOW), "after": scope.end + LONGEST_WINDOW}
    wanted = scope.selection.top or MOST_EVENTS + 1
    rows: list[Row] = []
    found = 0
    for sql in queries:
        part = scope.query(
            f"SELECT * FROM ({sql}) ORDER BY ns, step LIMIT {min(wanted, MOST_EVENTS)}", **margins
        )
        cut = len(part) == min(wanted, MOST_EVENTS)
        found += scope.query(f"SELECT count() AS n FROM ({sql})", **margins)[0]["n"] if cut else len(part)
        if min(found, wanted) > MOST_EVENTS:
            raise UsageError(
                f"That is more than the limit of {MOST_EVENTS:,} events",
                "Narrow it with --since, --until, --host, --workqueue or --top",
            )
        rows += part
    return sorted(rows, key=lambda row: (row["ns"], row["step"]))[:wanted], found


def _hosts_without_detail(scope: Scope) -> list[str]:
    within = f"{scope.hosts} AND time >= {moment('start')} AND time < {moment('end')}"
    selects = (
        f"SELECT DISTINCT host FROM {table} WHERE {within}" for table in ("work_spans", "thread_intervals")
    )
    shipped = {row["host"] for row in scope.query(" UNION ALL ".join(selects))}
    return [host for host in scope.host_names if host not in shipped]


def _items(scope: Scope, names: Names) -> str:
    """An item has detail only once it ends, so the slow ones that have not are taken from the summaries."""
    columns = ", ".join(column.name for column in WORK_SPANS.columns)
    near = f"{scope.hosts} AND time >= {moment('before')} AND time < {moment('after')} AND {names.condition}"
    return f"""SELECT host, run, {START_NS} AS at, {columns} FROM work_spans WHERE {near}
        UNION ALL SELECT host, run, at, {columns} FROM ({slow_items(near)})
        WHERE outcome IN ('pending', 'running')
            AND (host, run, item) GLOBAL NOT IN (SELECT host, run, item FROM work_spans WHERE {near})"""


def _item_events(scope: Scope, names: Names) -> str:
    counts = ", ".join(
        f"multiIf(step < 3, queued_{c}, step = 4, started_{c}, step = 5, finished_{c}, NULL) AS {c}"
        for c in POOL_COUNTS
    )
    return f"""WITH at - toInt64(ifNull(wait_ns, 0)) AS queued_at, ifNull(held_ns, 0) > 0 AS was_held,
            was_held AND ifNull(held_ns < wait_ns, 0) AS released,
            duration_ns IS NOT NULL AS ran, at + toInt64(ifNull(duration_ns, 0)) AS ended_at
        SELECT host, run, e.1 AS step, e.2 AS event, e.3 AS ns, workqueue, function, pool, high_priority,
            wait_ns, held_ns, duration_ns, on_cpu_ns, blocked_ns, preempted_ns, tid, comm,
            toString(origin) AS queued_by, queuer_tid, queuer_comm, {counts}
        FROM ({_items(scope, names)}) ARRAY JOIN [
            (1, 'queued', queued_at, wait_ns IS NOT NULL),
            (2, 'held', queued_at, was_held),
            (3, 'activated', queued_at + toInt64(ifNull(held_ns, 0)), released),
            (4, if(rescuer, 'rescued', 'started'), at, ran),
            (5, toString(outcome), ended_at, outcome NOT IN ('pending', 'running'))] AS e
        WHERE e.4 AND {_IN_RANGE}"""


def _worker_events(scope: Scope, names: Names) -> str:
    runs = f"""SELECT host, run, thread, at, at + toInt64(assumeNotNull(duration_ns)) AS ends, workqueue,
        function, pool FROM ({_items(scope, names)}) WHERE thread != 0"""
    intervals = f"""SELECT host, run, thread, tid, comm, {START_NS} AS begins, duration_ns,
            state, began, ended, task_state, waker_name
        FROM thread_intervals WHERE {scope.hosts} AND time >= {moment("start")} AND time < {moment("until")}
            AND ({IS_WORKER} OR (host, run, thread) GLOBAL IN (SELECT host, run, thread FROM ({runs})))"""
    return f"""WITH i.begins < r.ends AS inside
        SELECT i.host AS host, i.run AS run, 6 AS step, e.1 AS event, e.2 AS ns, tid, comm, waker_name,
            if(inside, r.workqueue, '') AS workqueue, if(inside, r.function, '') AS function,
            if(inside, r.pool, '') AS pool
        FROM ({intervals}) AS i ASOF LEFT JOIN ({runs}) AS r
            ON i.host = r.host AND i.run = r.run AND i.thread = r.thread AND i.begins >= r.at
        ARRAY JOIN [
            (multiIf(began = 'fork', 'created', began = 'wakeup', 'woken',
                began = 'preempt' AND inside, 'preempted', began != 'switch', '',
                state = 'run', if(inside, 'resumed', ''), state = 'unknown', '',
                inside OR task_state != 'I', 'blocked', 'parked'), i.begins),
            (if(ended = 'exit', 'exited', ''), i.begins + toInt64(duration_ns))] AS e
        WHERE event != '' AND {_IN_RANGE} AND {"inside" if names else "1"}"""
