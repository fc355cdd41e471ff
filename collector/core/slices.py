"""What the core hands to the probes' row builders: a window's sums, and a slice's detail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stallscope.collector.core._native import Core
from stallscope.collector.core.events import EVENT
from stallscope.collector.core.threads import CgroupPath, Threads
from stallscope.schemas.rows import Array, Rows

Columns = dict[str, Array]
Tables = dict[str, Columns]
Step = tuple[Callable[[Core, int], object], int]  # a method of the core, and its argument


def tables_of(columns: Iterable[tuple[str, str, str, bytes]]) -> Tables:
    tables: Tables = {}
    for table, name, dtype, values in columns:
        tables.setdefault(table, {})[name] = np.frombuffer(values, dtype)
    return tables


def bytes_in(tables: Tables) -> int:
    return sum(values.nbytes for columns in tables.values() for values in columns.values())


@dataclass(frozen=True)
class Window:
    start: int  # monotonic ns
    end: int
    clock_offset: int  # add it for UTC

    @property
    def time(self) -> int:
        return self.start + self.clock_offset

    @property
    def length(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class ClosedWindow(Window):
    """`tables` are those of `core_close_window` in native/core.c. They name a thread by its slot."""

    tables: Tables
    threads: Threads
    events: int
    losses: Counter[tuple[str, str]]  # by probe and name
    last: bool
    rows: dict[str, Rows] = field(default_factory=dict)  # those that earlier row builders made, by table


@dataclass(frozen=True)
class Slice:
    """`tables` are those of native/detail.c if detail was asked for, and any stalls."""

    start: int
    end: int
    window: Window
    tables: Tables
    cgroup_path: CgroupPath
    # For a tape: now and then the state before it; or else the steps since the last slice.
    snapshot: Core | None = None
    steps: tuple[Step, ...] = ()

    @cached_property
    def threads(self) -> Threads:
        return Threads(self.tables["threads"], self.tables["names"], self.cgroup_path)

    def events_of(self, kind: int) -> tuple[Array, Array, Array]:
        """For a kind that the core does not know: the events, and their `tid` and `other` as slots."""
        columns = self.tables["events"]
        events = columns["record"].view(EVENT)
        found = np.flatnonzero(events["kind"] == kind)
        return events[found], columns["subject"][found], columns["other"][found]
