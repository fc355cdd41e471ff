"""The cpu_spans table: one row for each CPU in a slice, and more only where its holder is not known."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stallscope.collector.core.slices import NOBODY, Slice
from stallscope.collector.row_builder import Detail, RowBuilder
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.cpu_spans import CPU_SPANS


class CpuSpans(RowBuilder):
    def detail(self, sliced: Slice) -> Iterable[Detail]:
        segments = sliced.segments
        known = segments.holder != NOBODY
        begins = np.ones(len(known), bool)
        begins[1:] = (known[1:] != known[:-1]) | (segments.cpu[1:] != segments.cpu[:-1])
        first = np.flatnonzero(begins)
        edges = np.append(segments.edges[first], segments.edges[-1])
        cpu, known = segments.cpu[first], known[first]
        time, length = sliced.start + sliced.window.clock_offset, sliced.end - sliced.start

        def build() -> Rows:
            columns = {"time": time + edges[:-1] % length, "duration_ns": np.diff(edges)}
            rows = Rows(CPU_SPANS, {**columns, "cpu": cpu, "known": known})
            return rows.take(np.flatnonzero(rows["duration_ns"]))

        return [Detail(edges.nbytes + cpu.nbytes + known.nbytes, build)]
