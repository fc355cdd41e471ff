"""The priority-inheritance probe, and the rows that imported traces feed too. Its one event:

PRIORITY    `tid` goes from `prio` (NO_PRIO if not recorded) to `other_prio`. `flags` is LENT if the new
            priority is borrowed, from the thread `other` (0 if not recorded)
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from stallscope.collector.core.slices import Slice
from stallscope.collector.core.threads import IDLE
from stallscope.collector.privileged.spec import ProbeSpec
from stallscope.collector.probes import Probe, Session, symbols
from stallscope.collector.row_builder import RowBuilder
from stallscope.collector.settings import Settings
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.priorities import PRIORITY_CHANGES

PRIORITY = 48
LENT = 1


class PriorityChanges(RowBuilder):
    def detail(self, sliced: Slice) -> Iterable[Rows]:
        events, subject, other = sliced.events_of(PRIORITY)
        if not (known := subject > IDLE).any():
            return ()
        events, lenders = events[known], sliced.threads.columns(other[known])
        rows = Rows(
            PRIORITY_CHANGES,
            {
                "time": events["time"] + sliced.window.clock_offset,
                **sliced.threads.columns(subject[known]),
                "cpu": events["cpu"],
                "old_prio": events["prio"],
                "new_prio": events["other_prio"],
                "lent": events["flags"] & LENT,
                "lender_thread": lenders["thread"],
                "lender_tid": events["other"],
                "lender_name": lenders["comm"],
            },
        )
        return [rows]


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
        return [PriorityChanges()]


PROBE = PrioritiesProbe()
