"""A query's result, and the schema, as tables."""

import json
import re
from collections.abc import Sequence

from stallscope.analysis.sql.result import Rows, Schema
from stallscope.render.page import Column, Page, Renderer, Row


def show(page: Page, result: Rows | Schema) -> None:
    if isinstance(result, Rows):
        _show_rows(page, result)
    else:
        _show_schema(page, result)


def _show_rows(page: Page, result: Rows) -> None:
    """Every value exactly and whole, however wide that makes the table."""
    columns = [_column(name, result.rows) for name in result.columns]
    page.table("rows", "", columns, empty="No rows.", fit=False)
    if result.totals:
        page.table("totals", "Totals", columns, fit=False)


def _column(name: str, rows: Sequence[Row]) -> Column:
    if any(isinstance(row[name], list | dict | bool) for row in rows):
        return Column(name, lambda row: json.dumps(row[name], ensure_ascii=False))
    return Column(name, name, str if any(isinstance(row[name], int | float) for row in rows) else None)


def _show_schema(page: Page, result: Schema) -> None:
    columns = [
        Column("COLUMN", "name"),
        Column("TYPE", lambda row: _short_type(row["type"])),
        Column("MEANING", "meaning", wrap=True),
    ]
    for view in result.views:
        fields = [row for row in result.fields if row["view"] == view["view"]]
        page.rows("fields", f"{view['view']}: {view['meaning']}", fields, columns)


def _short_type(full: str) -> str:
    return re.sub(r"(Enum8|DateTime64)\([^)]*\)", r"\1", re.sub(r"LowCardinality\((\w+)\)", r"\1", full))


RENDERER = Renderer({"table": show})
