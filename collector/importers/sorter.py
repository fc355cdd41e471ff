"""Puts any number of records in time order, in bounded memory.

Blocks are sorted as they come and written to a temporary file in pages. Reading the pages in the order of
their first records then leaves at most one page of each block waiting, and in a sorted trace none.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from stallscope.collector.core.events import join, take
from stallscope.collector.importers import _native
from stallscope.collector.importers.records import RECORD
from stallscope.collector.importers.sparse import sparse_zeros
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Array

BLOCK_RECORDS = 1 << 17
PAGE_RECORDS = 1 << 10
OUTPUT_RECORDS = 1 << 16

_Page = tuple[int, int, int, int, int]  # its first time and order, offset, bytes and records


def _sorted(records: Array) -> Array:
    if _native.in_order(records):
        return records
    return take(records, np.lexsort((records["order"], records["time"])))


def _copy(records: Array, to: Array) -> None:
    to[: len(records)].view(np.uint8)[:] = records.view(np.uint8)  # faster than field by field


class Sorter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._block, self._filled = sparse_zeros(BLOCK_RECORDS, RECORD), 0
        self._pages: list[_Page] = []

    def add(self, records: Array) -> None:
        while len(records):
            part, records = np.split(records, [len(self._block) - self._filled])
            _copy(part, self._block[self._filled :])
            self._filled += len(part)
            if self._filled == len(self._block):
                self._spill()

    def _spill(self) -> None:
        block, self._filled = _sorted(self._block[: self._filled]), 0
        try:
            for start in range(0, len(block), PAGE_RECORDS):
                page = block[start : start + PAGE_RECORDS]
                data = _native.pack(page)
                time, order = block[start].item()[:2]
                self._pages.append((time, order, self._file.tell(), len(data), len(page)))
                self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise StallscopeError(
                f"Can't sort the trace in {tempfile.gettempdir()}: {error.strerror}",
                "Set TMPDIR to a directory with more room",
            ) from error

    def blocks(self) -> Iterator[Array]:
        """All of equal length but the last, so nothing downstream depends on how the file was laid out."""
        self._spill()
        ready = np.zeros(0, RECORD)
        for records in self._merged():
            ready = join([ready, records]) if len(ready) else records
            while len(ready) >= OUTPUT_RECORDS:
                yield ready[:OUTPUT_RECORDS]
                ready = ready[OUTPUT_RECORDS:]
        if len(ready):
            yield ready

    def _merged(self) -> Iterator[Array]:
        pages, step = sorted(self._pages), OUTPUT_RECORDS // PAGE_RECORDS
        waiting = np.zeros(0, RECORD)
        for start in range(0, len(pages), step):
            waiting = _sorted(self._read(waiting, pages[start : start + step]))
            safe = len(waiting)
            if start + step < len(pages):
                time, order, *_ = pages[start + step]
                safe = int(np.searchsorted(waiting["time"], time))
                safe += int(np.count_nonzero((waiting["time"] == time) & (waiting["order"] <= order)))
            yield waiting[:safe]
            waiting = waiting[safe:]

    def _read(self, waiting: Array, pages: list[_Page]) -> Array:
        """The records that are waiting, then those of the pages."""
        done = len(waiting)
        records = np.empty(done + sum(page[-1] for page in pages), RECORD)
        _copy(waiting, records)
        for *_, offset, length, count in pages:
            self._file.seek(offset)
            _native.unpack(self._file.read(length), records[done : done + count])
            done += count
        return records
