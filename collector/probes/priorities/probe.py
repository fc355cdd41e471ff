"""The priority-inheritance probe, and the rows that imported traces feed too. Its one event:

PRIORITY    `tid` goes from `prio` (NO_PRIO if not recorded) to `other_prio`. `flags` is LENT if the new
            priority is borrowed, from the thread `other` (0 if not recorded)
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from stallscope.collector.core.events import take
from stallscope.collector.core.slices import IDLE, Slice
from stallscope.collector.privileged.spec import ProbeSpec
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.row_builder import Context, Detail, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.schemas.rows import Array, Rows
from stallscope.schemas.tables.priorities import PRIORITY_CHANGES

PRIORITY = 48
LENT = 1


class PriorityChanges(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._threads = context.threads

    def detail(self, sliced: Slice) -> Iterable[Detail]:
        found = np.flatnonzero(sliced.kind == PRIORITY)
        found = found[sliced.subject[found] > IDLE]
        if not len(found):
            return ()
        events = take(sliced.events, found)
        lenders = self._threads.columns(self._lenders(sliced, found, events["other"]))
        rows = Rows(
            PRIORITY_CHANGES,
            {
                "time": events["time"] + sliced.window.clock_offset,
                **self._threads.columns(sliced.subject[found]),
                "cpu": events["cpu"],
                "old_prio": events["prio"],
                "new_prio": events["other_prio"],
                "lent": events["flags"] & LENT,
                "lender_thread": lenders["thread"],
                "lender_tid": events["other"],
                "lender_name": lenders["comm"],
            },
        )
        return [Detail(rows.nbytes, lambda: rows)]

    def _lenders(self, sliced: Slice, positions: Array, tids: Array) -> Array:
        """Their slots. The accounting resolves only a probe event's `tid`."""
        threads, slots = self._threads, np.full(len(tids), IDLE)
        for tid in set(tids.tolist()) - {0}:
            rows = np.flatnonzero(tids == tid)
            bearers = np.flatnonzero((threads.tid == tid) & (threads.id > 0))
            if len(bearers):
                slots[rows] = bearers[np.argmax(threads.id[bearers])]
            if len(bearers) > 1:
                # The tid was reused. A lender has yet to sleep or wake, so the next event is its own.
                mentions = np.flatnonzero(sliced.events["tid"] == tid)
                following = np.searchsorted(mentions, positions[rows])
                known = following < len(mentions)
                slots[rows[known]] = np.maximum(sliced.subject[mentions[following[known]]], IDLE)
        return slots


class PrioritiesProbe(Probe):
    name = "priorities"
    purpose = "priority inheritance, and who lent the priority"
    requires = ("sched",)

    def spec(self, settings: Settings) -> ProbeSpec:
        return self.make_spec(
            ["priorities.bpf.c"],
            tracepoints={"sched_pi_setprio": "on_pi_setprio"},
            symbols=symbols({"TASK_OWN_PRIO": ["task_struct.normal_prio"]}),
            defines={"EVENT_PRIORITY": PRIORITY, "PRIORITY_LENT": LENT},
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return [PriorityChanges(session.context)]


PROBE = PrioritiesProbe()
