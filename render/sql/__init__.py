"""A query's result, and the schema, as tables."""

from __future__ import annotations

import json
import re

from stallscope.analysis.shared.result import Row
from stallscope.render.page import Column, Page


def show_rows(page: Page) -> None:
    """Every value exactly and whole, however wide that makes the table."""
    columns = [_column(name, page.report["rows"]) for name in page.report["columns"]]
    page.table("rows", "", columns, empty="No rows.", fit=False)
    if "totals" in page.report:
        page.table("totals", "Totals", columns, fit=False)


def _column(name: str, rows: list[Row]) -> Column:
    if any(isinstance(row[name], list | dict | bool) for row in rows):
        return Column(name, lambda row: json.dumps(row[name], ensure_ascii=False))
    return Column(name, name, str if any(isinstance(row[name], int | float) for row in rows) else None)


def show_schema(page: Page) -> None:
    columns = [
        Column("COLUMN", "name"),
        Column("TYPE", lambda row: _short_type(row["type"])),
        Column("MEANING", "meaning", wrap=True),
    ]
    for view in page.report["views"]:
        fields = [row for row in page.report["fields"] if row["view"] == view["view"]]
        page.rows("fields", f"{view['view']}: {view['meaning']}", fields, columns)


def _short_type(full: str) -> str:
    return re.sub(r"(Enum8|DateTime64)\([^)]*\)", r"\1", re.sub(r"LowCardinality\((\w+)\)", r"\1", full))
