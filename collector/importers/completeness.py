"""Whether a trace was recorded on only some CPUs, or for only some tasks. No format says so in every case."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from stallscope.collector.core.events import NO_CPU
from stallscope.collector.importers.records import ANY_CPU, TID_LIMIT
from stallscope.collector.importers.sparse import sparse_zeros
from stallscope.collector.importers.survey import Survey
from stallscope.schemas.rows import Array

# A whole trace can lack a few switches, but not those that end this share of its stays on a CPU.
_FILTERED_FROM = 0.25
# As in native/lookahead.h.
_EVIDENCE = np.dtype(
    [
        *[(name, "<i8") for name in ("stays", "broken", "broken_idle", "highest_tid")],
        *[(name, "<i8", TID_LIMIT) for name in ("last_left", "first_unseen")],
        ("partly_seen", "?", TID_LIMIT),
        ("silent", "?", ANY_CPU),
        *[(name, "?") for name in ("cpus_missing", "has_silent_cpus", "may_lack_cpus")],
    ],
    align=True,
)


class Completeness:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.evidence = sparse_zeros(1, _EVIDENCE)  # the look-ahead adds to it
        self._found = found = self.evidence[0]
        found["silent"][:] = True
        found["silent"][[*survey.cpus_with_lines, NO_CPU]] = False
        found["cpus_missing"] = 0 < survey.opened_cpus < survey.online_cpus
        found["has_silent_cpus"] = self.has_silent_cpus = survey.online_cpus > len(survey.cpus_with_lines)
        found["may_lack_cpus"] = (
            self.cpus_missing or self.has_silent_cpus or found["silent"][list(survey.named_cpus)].any()
        )
        self.tasks_missing = False
        self._chosen = sparse_zeros(TID_LIMIT, bool)

    @property
    def cpus_missing(self) -> bool:
        return bool(self._found["cpus_missing"])

    def find_filter(self, switches: Iterable[tuple[Array, Array]]) -> None:
        """Once every stay has been added. `switches` gives who left and who followed, a block at a time.

        perf keeps the switches in which a chosen task leaves. ftrace's filters also keep those in which one
        arrives, so a thread that came or left unseen is not chosen, and whoever it meets is.
        """
        found = self._found
        last_left, first_unseen = (
            found[name][: found["highest_tid"] + 1] for name in ("last_left", "first_unseen")
        )
        unexplained, idle_leaves = found["broken"] - 2 * self._survey.damage.inside.count, last_left[0] > 0
        if unexplained < 2:
            return
        evident = unexplained >= _FILTERED_FROM * found["stays"] or (
            found["broken_idle"] >= 2 and not idle_leaves
        )
        # perf lets go of a task just before its last switch, so only those that leave again count.
        unseen = np.flatnonzero(first_unseen)
        left_again = np.count_nonzero(last_left[unseen] >= first_unseen[unseen])
        if evident and not idle_leaves and left_again <= len(unseen) // 10:
            self._chosen[np.flatnonzero(last_left)] = self.tasks_missing = True
        elif evident or unexplained > 2:
            for pair in switches:
                unchosen = [found["partly_seen"][tids] | (tids == 0) for tids in pair]
                if not evident and (unchosen[0] & unchosen[1]).any():
                    return
                for one, other in ((0, 1), (1, 0)):
                    self._chosen[pair[one][unchosen[other] & ~unchosen[one]]] = True
            self.tasks_missing = True

    def unrecorded(self, tids: Array) -> Array:
        """Where tasks are missing: those that the trace may show only when they meet a chosen one."""
        found: Array = ~self._chosen[tids]
        return found

    def lacks(self) -> list[str]:
        """For the reports."""
        lacks = {
            f"more than {self._cpus()} (so time elsewhere is unknown)": self.cpus_missing,
            "the switches of every task (so time that it can't confirm is unknown)": self.tasks_missing,
        }
        return [what for what, missing in lacks.items() if missing]

    def advice(self) -> list[str]:
        """For whoever imports it."""
        advice = []
        if self.cpus_missing:
            advice.append(
                f"It has events only from {self._cpus()}. Time on other CPUs is stored as unknown, and a "
                "wait or a sleep can still hide a run there. "
                "Record every CPU: leave out perf's -C, trace-cmd's -M or tracing_cpumask"
            )
        elif self.has_silent_cpus:
            advice.append(
                f"Of {self._survey.online_cpus} CPUs it has events from {self._cpus()}, and the rest are "
                "taken to have been idle. If they were not recorded, a wait or a sleep can hide a run there"
            )
        if self.tasks_missing:
            broken, stays = self._found["broken"], self._found["stays"]
            advice.append(
                f"It has the switches of only some tasks: {broken:,} of {stays:,} stays on a CPU "
                "end unseen, and that time is stored as unknown. "
                "Record the whole host, with no task or filter: perf sched record -a -- sleep 10"
            )
        return advice

    def _cpus(self) -> str:
        """In the kernel's notation: CPUs 0-3,8."""
        numbered = enumerate(sorted(self._survey.cpus_with_lines))
        runs = [[cpu for _, cpu in run] for _, run in groupby(numbered, lambda pair: pair[1] - pair[0])]
        ranges = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        return f"CPU {ranges}" if ranges.isdigit() else f"CPUs {ranges}"
