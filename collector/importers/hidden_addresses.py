"""Pairs the queueings and starts of work items whose addresses the kernel hid, where that is certain.

It is when the item is the only one of its function that can be pending. Queueings less starts count the
pending ones from an unknown level, since some were queued before the trace, so the lowest count stands for
none. A cancelled item raises the count for good, and nothing of its function is paired after it.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from stallscope.collector.importers import marks as mark
from stallscope.collector.importers import records
from stallscope.schemas.rows import Array


@dataclass
class _Function:
    pending: int = 0  # above the lowest count so far
    alone: int | None = None  # the number of a queueing, while no other is pending
    paired: list[int] = field(default_factory=list)


class HiddenAddresses:
    def __init__(self, marks: Array) -> None:
        self._marks = marks
        self._functions: defaultdict[int, _Function] = defaultdict(_Function)

    def add(self, block: Array, kind: Array, first: int) -> None:
        hidden = ((kind == records.WORK_QUEUE) | (kind == records.WORK_START)) & (block["wide"] == 0)
        rows = np.flatnonzero(hidden | (kind == records.LOST))
        columns = (rows + first, kind[rows], block["other_name"][rows])
        for number, record_kind, name in zip(*(column.tolist() for column in columns), strict=True):
            if record_kind == records.LOST:
                self.finish()
                continue
            function = self._functions[name]
            if record_kind == records.WORK_QUEUE:
                function.alone = None if function.pending else number
                function.pending += 1
            elif function.pending:
                function.paired += [] if function.alone is None else [function.alone, number]
                function.pending, function.alone = function.pending - 1, None
            else:  # this one was pending all along, and any earlier start may have been its
                function.paired.clear()

    def finish(self) -> None:
        for function in self._functions.values():
            self._marks[function.paired] |= mark.PAIRED
        self._functions.clear()
