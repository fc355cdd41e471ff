"""Spares a report's queries the views' search for overlapping runs, if the store has none.

That search takes longer to plan than most queries take to run, and is planned for each view that they name.
A table's history is also cut down to the columns that a query names, so that fewer are planned.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, cached_property

from stallscope.schemas.ddl import internal_view
from stallscope.schemas.history import history_view
from stallscope.schemas.periods import periods_view
from stallscope.schemas.rollups import ROLLUPS
from stallscope.schemas.tables import all_tables

_SOURCE = re.compile(r"\bFROM (\w+)\b(?![.(])( AS\b)?")
_NAME = re.compile(r"(?<=`)[\w.]+(?=`)|\w+")
_EVERY_COLUMN = re.compile(r"SELECT \*[^()]* FROM \w+_history")
_HISTORIES = {rollup.history: rollup for rollup in ROLLUPS.values()}
_ANY_OVERLAP = "SELECT 1 FROM clocks WHERE hidden_until > first LIMIT 1"


class Shortcuts:
    """For one report. An overlap that first arrives while it runs is hidden from the next report on."""

    def __init__(self, select: Callable[[str], object], cluster: str = "") -> None:
        self._select, self._cluster = select, cluster

    def applied(self, sql: str) -> str:
        """Of a query whose parameters are yet to be bound."""
        # Shards group only what is selected straight from a distributed table.
        return sql if self._cluster else _SOURCE.sub(self._source, sql)

    def _source(self, found: re.Match[str]) -> str:
        name, has_alias = found.groups()
        if rollup := _HISTORIES.get(name):
            named = None if _EVERY_COLUMN.search(found.string) else set(_NAME.findall(found.string))
            select = history_view(rollup, hide_overlap=self._has_overlap, only=named).select
        elif name in _plain_views() and not self._has_overlap:
            select = _plain_views()[name]
        else:
            return found[0]
        return f"FROM ({select}){has_alias or f' AS {name}'}"

    @cached_property
    def _has_overlap(self) -> bool:
        return bool(self._select(_ANY_OVERLAP))


@cache
def _plain_views() -> dict[str, str]:
    views = [
        *(internal_view(table, hide_overlap=False) for table in all_tables().values()),
        periods_view(hide_overlap=False),
    ]
    return {view.name: view.select for view in views}
