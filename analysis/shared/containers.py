"""Pods and containers by name. A cgroup's path has only their ids.

Names are wanted wherever a sentence is made, far from any query, so they belong to the running report.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from stallscope.analysis.shared.queries import Queries
from stallscope.analysis.shared.result import Row
from stallscope.common import times
from stallscope.schemas.services import ids_in, unit_of
from stallscope.schemas.tables.containers import REPEAT_AFTER_NS

MOST_NAMES = 200_000  # the latest; older ones keep their ids
_SQL = Queries(__package__)
Query = Callable[[str, Mapping[str, Any]], list[Row]]


def reach(start: int, end: int) -> dict[str, str]:
    """The times of the rows that can speak for a range. A name can be learnt a few windows late."""
    first, last = max(0, start - REPEAT_AFTER_NS - times.HOUR), min(end + times.HOUR, times.LATEST)
    return {"from_time": times.sql_time(first), "to_time": times.sql_time(last)}


class _Names:
    """Read when the first is wanted, so a report with no container in it pays nothing."""

    def __init__(self, query: Query) -> None:
        self._query, self._reading = query, threading.Lock()
        self._unread: list[tuple[int, int]] = []
        self._ranges: list[tuple[int, int]] = []
        self._by_unit: dict[str, str] = {}

    def cover(self, start: int, end: int) -> None:
        if not any(first <= start and end <= last for first, last in self._ranges):
            self._ranges.append((start, end))
            self._unread.append((start, end))

    def of(self, unit: str) -> str:
        with self._reading:
            while unit not in self._by_unit and self._unread:
                self._read(*self._unread.pop(0))
        return self._by_unit.get(unit, unit)

    def _read(self, start: int, end: int) -> None:
        for row in self._query(_SQL.container_names.text, {**reach(start, end), "most": MOST_NAMES}):
            namespace, pod, container = row["names"]
            name = f"pod {namespace}/{pod}/{container}".rstrip("/") if pod else f"container {container}"
            self._by_unit.setdefault(unit_of(row["cgroup"]), name)


_running: ContextVar[_Names | None] = ContextVar("container names", default=None)


@contextmanager
def named_from(query: Query) -> Iterator[None]:
    token = _running.set(_Names(query))
    try:
        yield
    finally:
        _running.reset(token)


def cover(start: int, end: int) -> None:
    """Says that the report reads this range."""
    if names := _running.get():
        names.cover(start, end)


def unit_name(cgroup: str) -> str:
    """Its unit, but `pod NAMESPACE/POD/CONTAINER` or `container NAME` where those are known."""
    names = _running.get()
    return names.of(unit_of(cgroup)) if names and any(ids_in(cgroup)) else unit_of(cgroup)
