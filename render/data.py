"""Results as JSON and CSV, for programs."""

import csv
import json
from typing import Any

from stallscope.analysis.shared.result import Result
from stallscope.common.text import plain
from stallscope.render.page import Page


def write_json(page: Page, result: Result) -> None:
    # ASCII only, so that no control character in a name reaches a terminal.
    page.stream.write(json.dumps(result.data(page.only), indent=2, allow_nan=False) + "\n")


def write_csv(page: Page, result: Result) -> None:
    """Each table with its own header. Several are parted by an empty line and named in a first column."""
    tables = {name: rows for name, rows in result.tables().items() if page.shows(name)}
    writer, columns = csv.writer(page.stream, lineterminator="\n"), result.column_names()
    for index, name in enumerate(name for name in tables if tables[name] or columns):
        heading, label = (["table"], [name]) if len(tables) > 1 else ([], [])
        page.stream.write("\n" if index else "")
        writer.writerow([*heading, *map(_cell, columns or tables[name][0])])
        writer.writerows([*label, *map(_cell, row.values())] for row in tables[name])


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, separators=(",", ":"))
    if not isinstance(value, str):
        return value
    text = plain(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
