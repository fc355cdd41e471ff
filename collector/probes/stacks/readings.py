"""Reads the stacks of threads that have been blocked for a while with none, once for each block."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core._native import Core
from stallscope.collector.core.events import EVENT, PAYLOAD, Kind
from stallscope.collector.core.slices import tables_of
from stallscope.collector.probes.stacks.catalog import NOT_STORED, Catalog, Symbols

_MOST_READ = 256  # threads a second


class BlockReader:
    def __init__(self, core: Core, catalog: Catalog, symbols: Symbols) -> None:
        self._core, self._catalog, self._symbols = core, catalog, symbols
        self._tried: set[tuple[int, int]] | None = None  # each block's tid and start

    def read(self) -> None:
        if self._tried is None:  # nothing is accounted yet, so any blocked thread may be one
            self._tried = set()
            self._read_from(0)
            return
        found = tables_of(self._core.bare_blocks())["blocks"]
        bare = set(zip(found["tid"].tolist(), found["left_at"].tolist(), strict=True))
        self._tried &= bare
        if untried := bare - self._tried:
            reached = self._read_from(min(untried)[0])
            self._tried |= {block for block in untried if block[0] <= reached}

    def _read_from(self, first_tid: int) -> int:
        """Returns the highest tid that it got to."""
        seen = self._symbols.blocked(first_tid, _MOST_READ)
        notes = np.zeros(len(seen), EVENT)
        notes["kind"], notes["ref"] = Kind.STACK_READ, [self._catalog.add(sites) for _, sites in seen]
        tids, read_from, read_until = np.array([numbers for numbers, _ in seen], np.int64).reshape(-1, 3).T
        notes["tid"], notes["time"], notes.view(PAYLOAD)["wide"][:, 1] = tids, read_until, read_from
        self._core.feed(notes[notes["ref"] != NOT_STORED])
        return int(tids.max()) if len(seen) == _MOST_READ else 2**32 - 1
