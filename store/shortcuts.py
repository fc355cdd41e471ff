"""Spares a report's queries the views' search for overlapping runs, if the store has none.

That search takes longer to plan than most queries take to run, and is planned for each view that they name.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, cached_property

from stallscope.schemas.ddl import internal_view
from stallscope.schemas.tables import all_tables

_SOURCE = re.compile(r"\bFROM (\w+)\b(?![.(])( AS\b)?")
_ANY_OVERLAP = "SELECT 1 FROM clocks WHERE hidden_until > first LIMIT 1"


class Shortcuts:
    """For one report. An overlap that first arrives while it runs is hidden from the next report on."""

    def __init__(self, select: Callable[[str], object]) -> None:
        self._select = select

    def applied(self, sql: str) -> str:
        """Of a query whose parameters are yet to be bound."""
        return _SOURCE.sub(self._source, sql)

    def _source(self, found: re.Match[str]) -> str:
        name, has_alias = found.groups()
        if name not in all_tables() or self._has_overlap:
            return found[0]
        return f"FROM ({_all_rows(name)}){has_alias or f' AS {name}'}"

    @cached_property
    def _has_overlap(self) -> bool:
        return bool(self._select(_ANY_OVERLAP))


@cache
def _all_rows(name: str) -> str:
    return internal_view(all_tables()[name], hide_overlap=False).select
