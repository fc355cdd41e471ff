"""User threads that call themselves ksoftirqd. No trace format says which threads are the kernel's.

The kernel's ksoftirqd/N is a process of one thread that runs only on CPU N. It never execs or exits, and its
only other name is kthreadd, at birth. A thread that fits all that is taken for it.
"""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import TaskState
from stallscope.collector.importers import records
from stallscope.collector.importers.survey import Survey
from stallscope.schemas.rows import Array


class Impostors:
    def __init__(self, survey: Survey) -> None:
        self._survey, names = survey, survey.names
        self._claims = [code for name, code in names.items() if name.startswith(b"ksoftirqd/")]
        self._harmless = [0, names.get(b"kthreadd", 0), *self._claims]
        self._of_cpu = np.array([names.get(b"ksoftirqd/%d" % cpu, 0) for cpu in range(records.CPU_LIMIT)])
        # By tid. Only the pages that are written take memory.
        self._claimed, self._refuted = np.zeros(records.TID_LIMIT, bool), np.zeros(records.TID_LIMIT, bool)

    def add(self, block: Array) -> None:
        if not self._claims:
            return
        kind, tid, name, state = (
            np.ascontiguousarray(block[field]) for field in ("kind", "tid", "name", "flags")
        )
        claims, switch = np.isin(name, self._claims), kind == records.SWITCH
        # While its own CPU is offline, a new one blocks and parks on another.
        elsewhere = claims & (name != self._of_cpu.take(block["cpu"])) & (state <= TaskState.S.value)
        unlike = (kind == records.EXEC) | (switch & (elsewhere | (state == TaskState.X.value)))
        self._claimed[tid[claims]] = True
        self._refuted[tid[unlike | ~np.isin(name, self._harmless)]] = True

    def among(self, tids: Array) -> Array:
        """Once every record has been added."""
        pids = self._survey.pids(tids)
        found: Array = self._claimed[tids] & (self._refuted[tids] | ((pids > 0) & (pids != tids)))
        return found
