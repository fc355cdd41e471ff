from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from stallscope.analysis.shared.queries import Queries
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import THREAD_FILTERS, Row, shaped
from stallscope.analysis.sql.result import Field, Rows, Schema, View
from stallscope.common.errors import UsageError
from stallscope.common.options import Option
from stallscope.schemas.views import public_views

if TYPE_CHECKING:
    from stallscope.store import Store

SQL = Queries(__package__)
_QUERY = Option(
    "ClickHouse SQL, or - to read it from standard input.", "QUERY", positional=True, reads_stdin=True
)


@dataclass(frozen=True)
class SqlRequest(Request):
    query: Annotated[str | None, _QUERY] = None
    schema: Annotated[bool, Option("List the views and their columns; QUERY may name one view.")] = False

    def __post_init__(self) -> None:
        if self.query is None and not self.schema:
            raise UsageError("There is no query", "Give one, or see the views with `stallscope sql --schema`")


def sql(store: Store, request: SqlRequest) -> Rows | Schema:
    if request.schema:
        return _schema(store, request.query)
    found = store.user_query(request.query or "")
    columns = _distinct(found.names)

    def named(values: list[Any]) -> Row:
        return dict(zip(columns, map(_for_json, values), strict=True))

    totals, warnings = None if found.totals is None else [named(found.totals)], []
    if totals and request.format == "csv":
        # A second table would add a column and a header, and break whatever reads the rows.
        totals, warnings = None, ["CSV leaves out the row of WITH TOTALS. Use --format json, or WITH ROLLUP"]
    return Rows(list(map(named, found.rows)), totals, columns=columns, warnings=warnings)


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


def _schema(store: Store, view: str | None) -> Schema:
    """The public views and their columns, or those of one."""
    meanings = {found.name: found.meaning for found in public_views()}
    if view is not None and view not in meanings:
        raise UsageError(f"There is no public view {view!r}", f"Use one of: {', '.join(sorted(meanings))}")
    names = [view] if view else sorted(meanings)
    fields = [shaped(Field, row) for row in store.query(SQL.fields.text, {"names": names})]
    return Schema([View(view=name, meaning=meanings[name]) for name in names], fields)


REPORT = Report(
    SqlRequest, sql, without=("host", "label", *THREAD_FILTERS, "since", "until", "tz", "top", "source")
)
