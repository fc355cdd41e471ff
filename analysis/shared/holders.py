"""Who held a CPU, from its detail. It is the rule by which the collector charges a wait to thieves."""

from typing import NamedTuple

import numpy as np

from stallscope.schemas.rows import Array

NONE = -1
_NOTHING = np.zeros(0, np.int64)
Edges = tuple[Array, Array]  # the starts and the ends of spans


class Holders(NamedTuple):
    """Spans that follow one another. The holder is the interrupt, or else the run, or else the idle task."""

    start: Array
    end: Array
    known: Array  # false where there is no detail, or events were lost
    run: Array  # an index into the runs, or NONE
    interrupt: Array  # into the interrupts: the innermost that took the CPU, or NONE
    in_ksoftirqd: Array  # a softirq that ksoftirqd ran. That is the thread's own work, and no theft


def cpu_holders(
    known: Edges,
    runs: Edges,
    irqs: Edges = (_NOTHING, _NOTHING),
    soft: Array = _NOTHING,
    ksoftirqd: Array = _NOTHING,
) -> Holders:
    """`soft` has the indexes of the softirqs among `irqs`, and `ksoftirqd` those of its runs."""
    edges = np.sort(np.concatenate([*known, *runs, *irqs]), kind="stable")
    edges = edges[np.diff(edges, prepend=edges[:1] - 1) > 0]
    start = edges[:-1]
    run, interrupt = innermost(runs, start), innermost(irqs, start)
    own_work = np.isin(interrupt, soft) & np.isin(run, ksoftirqd)
    taken, threaded = np.where(own_work, NONE, interrupt), np.where(own_work, interrupt, NONE)
    return Holders(start, edges[1:], (run != NONE) | (innermost(known, start) != NONE), run, taken, threaded)


def innermost(spans: Edges, times: Array) -> Array:
    """For each time, the span that began last among those that cover it, or NONE."""
    order = np.lexsort((-spans[1], spans[0]))
    start, end = spans[0][order], spans[1][order]
    found = np.searchsorted(start, times, "right") - 1
    missed = np.flatnonzero(times >= np.append(end, 0)[found])
    # Some earlier span is still open at these times. Spans that are not inside it are tried no further.
    nested = missed[times[missed] < np.append(np.maximum.accumulate(end), 0)[found[missed]]]
    covering = np.append(order, NONE)[found]
    covering[missed] = NONE
    if len(nested):
        outer = np.flatnonzero(np.append(start[1:] < end[:-1], False))
        covering[nested] = np.append(order[outer], NONE)[innermost((start[outer], end[outer]), times[nested])]
    return covering
