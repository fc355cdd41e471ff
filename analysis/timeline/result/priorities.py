"""Every change of priority: those that inheritance made, and those that only the intervals show."""

import numpy as np

from stallscope.analysis.timeline.result.frame import Frame, before
from stallscope.analysis.timeline.result.model import NO_PRIO, NONE, HostTimeline
from stallscope.schemas.rows import Array


def priority_changes(host: HostTimeline) -> Frame:
    """By thread and time: thread, start, end, cpu, old_prio, new_prio, lender, lent, inherited.

    The kernel reports no `nice` or `sched_setscheduler`. Such a change is placed where the new priority was
    first seen, at the thread's next switch or wake-up, and is not `inherited`.
    """
    intervals, lending = host.intervals, host.lending
    # A migration or a census repeats the priority of an earlier event.
    seen = intervals.only("thread", "start", "cpu", "prio", "origin")
    seen = seen.take((seen["prio"] != NO_PRIO) & (seen["origin"] != before(seen["origin"], NONE)))

    def both(sightings: Array | int, name: str) -> Array:
        return np.concatenate([lending[name], np.broadcast_to(sightings, len(seen))])

    changes = Frame(
        **{name: both(seen[name], name) for name in ("thread", "start", "cpu")},
        end=both(seen["start"], "end"),
        old_prio=both(NO_PRIO, "old_prio"),
        new_prio=both(seen["prio"], "new_prio"),
        lender=both(NONE, "lender"),
        lent=both(0, "lent"),
        inherited=np.arange(len(lending) + len(seen)) < len(lending),
    ).sorted_by("thread", "start")
    previous = before(changes["new_prio"], NO_PRIO)
    changes["old_prio"] = np.where(changes["inherited"], changes["old_prio"], previous)
    differs = (before(changes["thread"], NONE) == changes["thread"]) & (previous != changes["new_prio"])
    return changes.take(changes["inherited"] | differs)
