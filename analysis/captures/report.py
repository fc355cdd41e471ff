"""The captures that a store holds, and pinning them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import START_NS, Scope
from stallscope.analysis.shared.selection import Selection
from stallscope.common import times
from stallscope.common.errors import StallscopeError

if TYPE_CHECKING:
    from stallscope.store import Store

_SPAN = f"{START_NS} AS first, first + toInt64(duration_ns) AS last"


def captures(store: Store, selection: Selection, ids: Sequence[str] = ()) -> Report:
    """With no range, all that are kept: a pinned capture outlives its host's summaries."""
    scope = _scope(store, selection, ids)
    rows = scope.query(
        f"""SELECT id, host, {_SPAN}, missing_ns, cause, name, tid, stall_ns, suppressed, pinned,
                toUnixTimestamp64Nano(stall_time) AS stalled_at, count() OVER () AS found
            FROM captures WHERE {_chosen(scope, ids)} ORDER BY last DESC, host, id {scope.limit}"""
    )
    return {
        "captures": [_shaped(scope, row) for row in rows],
        "omitted": {"captures": rows[0]["found"] - len(rows) if rows else 0},
        "warnings": list(selection.warnings),
    }


def pin(store: Store, selection: Selection, ids: Sequence[str]) -> None:
    """Captures that overlap share their detail, so they are pinned together."""
    scope = _scope(store, selection, ids)
    chosen = scope.query(f"SELECT id, host, {_SPAN} FROM captures WHERE {_chosen(scope, ids)}")
    if unknown := set(ids) - {row["id"] for row in chosen}:
        raise StallscopeError(f"There is no capture {min(unknown)!r}", "`stallscope captures` lists the ids")
    for row in chosen:
        span, wider = None, (row["first"], row["last"] + 1)
        while wider != span:
            span = wider
            (found,) = store.query(
                f"""SELECT min(first) AS low, max(last) + 1 AS high
                    FROM (SELECT {_SPAN} FROM captures WHERE host = {{host:String}})
                    WHERE first < {{until:Int64}} AND last >= {{since:Int64}}""",
                {"host": row["host"], "since": span[0], "until": span[1]},
            )
            wider = found["low"], found["high"]
        store.pin(row["host"], *wider)


def _scope(store: Store, selection: Selection, ids: Sequence[str]) -> Scope:
    until = times.LATEST if selection.until is None else selection.until
    return Scope(store, selection, selection.since or 0, until, bound={"ids": list(ids)})


def _chosen(scope: Scope, ids: Sequence[str]) -> str:
    named = " AND id IN {ids:Array(String)}" if ids else ""
    return f"{scope.named_hosts} AND {scope.overlaps('duration_ns')}{named}"


def _shaped(scope: Scope, row: Row) -> Row:
    return {
        "id": row["id"],
        "host": row["host"],
        "since": scope.iso(row["first"]),
        "until": scope.iso(row["last"]),
        "duration_ns": row["last"] - row["first"],
        "missing_ns": row["missing_ns"],
        "cause": row["cause"],
        "name": row["name"] or None,
        "tid": row["tid"],
        "stall_time": None if row["stalled_at"] is None else scope.iso(row["stalled_at"]),
        "stall_ns": row["stall_ns"],
        "suppressed": row["suppressed"],
        "pinned": bool(row["pinned"]),
    }
