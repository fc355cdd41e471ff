"""When a cgroup's quota held its threads off a CPU, and what that leaves of their waits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stallscope.collector.core.events import Kind
from stallscope.collector.core.slices import Axis
from stallscope.schemas.rows import Array, ranges


class Throttles:
    def __init__(self) -> None:
        self._open: set[int] = set()  # run queues: CPU << 16 | group

    def forget(self, cpu: int) -> None:
        self._open = {queue for queue in self._open if queue >> 16 != cpu}

    def spans(self, axis: Axis, events: Array, kind: Array) -> Array:
        """Rows of (queue, start, end, whether it began before the slice), sorted."""
        since = dict.fromkeys(self._open, (axis.start, True))
        spans = []
        chosen = np.flatnonzero(kind == Kind.THROTTLE.value)
        columns = (events[name][chosen].tolist() for name in ("time", "arg", "group", "flags"))
        for time, cpu, group, begins in zip(*columns, strict=True):
            queue = cpu << 16 | group
            if begins:
                since.setdefault(queue, (time, False))
            elif queue in since:
                start, carried = since.pop(queue)
                spans.append((queue, start, time, carried))
        self._open = set(since)
        spans += [(queue, start, axis.end, carried) for queue, (start, carried) in since.items()]
        return np.array(sorted(span for span in spans if span[2] > span[1] or span[3]), np.int64).reshape(
            -1, 4
        )


class Remains(NamedTuple):
    """What throttles leave of waits. One that meets n spans leaves n + 1 parts; some have no length."""

    wait: Array
    start: Array
    end: Array
    resumed: Array  # whether the part follows a throttle
    throttles: Array  # for each wait, those that it met and that an earlier slice has not counted


def split_waits(axis: Axis, spans: Array, queue: Array, start: Array, end: Array, fresh: Array) -> Remains:
    queues, span_queue = np.unique(spans[:, 0], return_inverse=True)
    wait_queue = np.searchsorted(queues, queue)
    low = np.searchsorted(axis.place(span_queue, spans[:, 2]), axis.place(wait_queue, start), "right")
    high = np.searchsorted(axis.place(span_queue, spans[:, 1]), axis.place(wait_queue, end), "left")
    met = (high - low) * (queues.take(wait_queue, mode="clip") == queue)
    wait = np.repeat(np.arange(len(queue)), met + 1)
    span = ranges(low, met + 1)  # the one that ends the part, if any does
    follows, precedes = span > low[wait], span < (low + met)[wait]
    part_start = np.where(follows, spans[:, 2].take(span - 1, mode="clip"), start[wait])
    part_end = np.where(precedes, spans[:, 1].take(span, mode="clip"), end[wait])
    counted_earlier = (met > 0) & ~fresh & (spans[:, 3].take(low, mode="clip") > 0)
    part_start, part_end = np.minimum(part_start, end[wait]), np.maximum(part_end, start[wait])
    lifted = (low > 0) & (spans[:, 0].take(low - 1) == queue) & (spans[:, 2].take(low - 1) == start)
    return Remains(wait, part_start, part_end, follows | lifted[wait], met - counted_earlier)
