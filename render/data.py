"""Reports as JSON and CSV, for programs."""

from __future__ import annotations

import csv
import json
from typing import Any, TextIO

from stallscope.analysis.shared.result import Report, table_names
from stallscope.common.text import plain


def write_json(report: Report, stream: TextIO, only: str | None = None) -> None:
    others = set(table_names(report)) - {only} if only else set()
    # ASCII only, so that no control character in a name reaches a terminal.
    stream.write(json.dumps({k: v for k, v in report.items() if k not in others}, indent=2, allow_nan=False))
    stream.write("\n")


def write_csv(report: Report, stream: TextIO, only: str | None = None) -> None:
    """Each table with its own header. Several are parted by an empty line and named in a first column."""
    names = [only] if only else table_names(report)
    writer = csv.writer(stream, lineterminator="\n")
    for index, name in enumerate(name for name in names if report[name] or "columns" in report):
        heading, label = (["table"], [name]) if len(names) > 1 else ([], [])
        stream.write("\n" if index else "")
        writer.writerow([*heading, *map(_cell, report.get("columns") or report[name][0])])
        writer.writerows([*label, *map(_cell, row.values())] for row in report[name])


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, separators=(",", ":"))
    if not isinstance(value, str):
        return value
    text = plain(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
