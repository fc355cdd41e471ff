"""A pass over the sorted records before they are accounted, which marks those that later ones contradict.

The accounting can't take back a window that has closed. A trace is all there, so nothing that would have to
be taken back need be sent to it, and where a window ends then changes no answer.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stallscope.collector.core.events import TaskState
from stallscope.collector.importers import _native, records
from stallscope.collector.importers import marks as mark
from stallscope.collector.importers.completeness import Completeness
from stallscope.collector.importers.hidden_addresses import HiddenAddresses
from stallscope.collector.importers.impostors import Impostors
from stallscope.collector.importers.sparse import sparse_zeros
from stallscope.collector.importers.survey import Survey
from stallscope.schemas.rows import Array

_OF_A_THREAD = (records.SWITCH, records.WAKING, records.WAKEUP, records.WAKEUP_NEW, records.MIGRATE)


class Lookahead:
    """Records are numbered from 0, in time order."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self.completeness, self.impostors = survey, Completeness(survey), Impostors(survey)
        self._marks = np.zeros(survey.kinds.total(), np.uint16)  # only the pages that are written take memory
        self._count = 0

    def add_run(self, blocks: Iterable[Array]) -> None:
        state = (
            self._survey.traits(),
            self.completeness.evidence,
            sparse_zeros(_native.RUN_BYTES),
            self._marks,
        )
        work = HiddenAddresses(self._marks)
        for block in blocks:
            _native.look_ahead(*state, block, self._count)
            self.impostors.add(block)
            if self._survey.hides_work:
                work.add(block, np.ascontiguousarray(block["kind"]), self._count)
            self._count += len(block)
        _native.look_ahead(*state)
        work.finish()

    def finish(self, blocks: Iterable[Array]) -> None:
        """With all runs' blocks again, which are read only as far as a filter on tasks is suspected."""
        switches = (block[block["kind"] == records.SWITCH] for block in blocks)
        self.completeness.find_filter((block["tid"], block["other"]) for block in switches)

    def marks(self, block: Array, first: int) -> Array:
        """UNKNOWN in these also covers all that a partial trace puts in doubt."""
        completeness = self.completeness
        if first >= self._count:  # KTR, which has no look-ahead
            return np.zeros(len(block), np.uint16)
        marks = self._marks[first : first + len(block)].copy()
        if completeness.cpus_missing:
            marks[mark.has(marks, mark.UNKNOWN_IF_CPUS_MISSING | mark.OPEN_ENDED)] |= mark.UNKNOWN
        if completeness.tasks_missing:
            switch = block["kind"] == records.SWITCH
            lives = np.isin(block["kind"], _OF_A_THREAD) & ~(switch & (block["flags"] == TaskState.X.value))
            doubted = mark.has(marks, mark.OPEN_ENDED) | (lives & completeness.unrecorded(block["tid"]))
            marks[doubted] |= mark.UNKNOWN
            holder = np.where(switch, block["other"], np.maximum(block["current"], 0))
            arrives = switch | mark.has(marks, mark.SIGHTING)
            marks[arrives & completeness.unrecorded(holder)] |= mark.HOLDER_UNKNOWN
        return marks
