"""A user's own query, and the views that it can read."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from stallscope.analysis.shared.result import Report
from stallscope.common.errors import UsageError
from stallscope.schemas.views import public_views

if TYPE_CHECKING:
    from stallscope.store import Store


def sql(store: Store, query: str) -> Report:
    result = store.user_query(query)
    columns = _distinct(result.names)
    tables = {"rows": result.rows} | ({} if result.totals is None else {"totals": [result.totals]})
    shaped = {
        name: [dict(zip(columns, map(_for_json, row), strict=True)) for row in rows]
        for name, rows in tables.items()
    }
    return {"columns": columns, **shaped, "warnings": []}


def _distinct(names: list[str]) -> list[str]:
    """`SELECT a, a` is legal, and a row must keep both."""
    columns: list[str] = []
    for name in names:
        while name in columns:
            name += "_"
        columns.append(name)
    return columns


def _for_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _for_json(item) for key, item in value.items()}
    return value


def schema(store: Store, view: str | None = None) -> Report:
    """The public views and their columns, or those of one."""
    meanings = {found.name: found.meaning for found in public_views()}
    if view is not None and view not in meanings:
        raise UsageError(f"There is no public view {view!r}", f"Use one of: {', '.join(sorted(meanings))}")
    names = [view] if view else sorted(meanings)
    columns = store.query(
        """SELECT table AS view, name, type, comment AS meaning FROM system.columns
           WHERE database = currentDatabase() AND table IN {names:Array(String)} ORDER BY table, position""",
        {"names": names},
    )
    return {
        "views": [{"view": name, "meaning": meanings[name]} for name in names],
        "fields": columns,
        "warnings": [],
    }
