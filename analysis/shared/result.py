"""The shape of every report: what the JSON output holds, as dicts and lists.

Each table is a list of rows under its name. Beside the tables are `range`, `omitted` (how many rows
`top` left out of each table) and `warnings`. Durations are integer nanoseconds, times are ISO 8601
text, and what was not measured is None.
"""

from __future__ import annotations

from typing import Any

Row = dict[str, Any]
Report = dict[str, Any]


def table_names(report: Report) -> list[str]:
    return [name for name in report if name not in ("range", "columns", "omitted", "warnings")]


def share(part: int | None, whole: int | None) -> float | None:
    return part / whole if part is not None and whole else None
