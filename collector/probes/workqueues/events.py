"""The workqueue events, which share the record of `core/events.py`, and where their names come from.

QUEUE     `work` is queued; `tid` did it, or is 0 for an interrupt; `flags` are an Origin and HIGH_PRIORITY
ACTIVATE  `work` may run: at once after its QUEUE, or later if max_active held it back; `tid` as for QUEUE
START     the worker `tid` starts `work`; `flags` may be HIGH_PRIORITY, RESCUER and REQUEUED
END       the worker `tid` has finished `work`

A BH item runs in a softirq, so its START and END have `tid` 0. `events.view(WORK)` gives the payload:
`site` stands for a queue and a function, and `pool`, `workers` and `idle` describe the item's pool.

To feed a trace:

1. Make one `TraceSource`, with `records_activations` false if the trace lacks that tracepoint.
2. Add `Workqueues(context, source)`, from `builder.py`, to the pipeline's builders, and mark the probe
   `workqueues` active in `context.probes`.
3. For each line, feed the accountant an EVENT, along with the scheduler's, with `time`, `cpu`, `tid` and:

       tracepoint               kind      flags           site
       workqueue_queue_work     QUEUE     an Origin or 0  source.site(function, workqueue)
       workqueue_activate_work  ACTIVATE  0               0
       workqueue_execute_start  START     0               source.site(function)
       workqueue_execute_end    END       0               0

   `payload(work, site)` gives its last 16 bytes, with the pool and its counts unknown. `work` is the
   number after `work struct`; a hashed pointer will do. If the kernel hid it, it is HIDDEN: such a queueing
   is only counted, such a start has no wait, and such an end belongs to whatever its worker started last.
4. Before time is accounted, feed it `source.take_new_sites()` too.
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Sequence

import numpy as np

from stallscope.collector.core.events import EVENT, Kind, enum_constants
from stallscope.schemas.columns import NULL_U16
from stallscope.schemas.pools import NO_POOL, PoolBit
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.workqueues import Origin

WORK = np.dtype(
    {
        "names": ["work", "site", "pool", "workers", "idle"],
        "formats": ["<u8", "<u2", "<u2", "<u2", "<u2"],
        "offsets": [16, 24, 26, 28, 30],
    }
)
SITES = 1 << 16
HIDDEN = 0


class WorkKind(enum.IntEnum):
    QUEUE = 32
    ACTIVATE = 33
    START = 34
    END = 35


class WorkFlag(enum.IntEnum):
    ORIGIN = 7  # a mask
    HIGH_PRIORITY = 8
    RESCUER = 16
    REQUEUED = 32  # it was queued again between leaving the list and this START


def payload(
    work: int, site: int = 0, pool: int = NO_POOL, workers: int = NULL_U16, idle: int = NULL_U16
) -> bytes:
    return struct.pack("<QHHHH", work, site, pool, workers, idle)


class Source:
    """What the row builder needs to know that is not in the events."""

    records_activations = True
    answers = False  # whether it has `now` and `pending_until`

    def describe(self, sites: Sequence[int]) -> list[tuple[str, str]]:
        """Each site's queue and function, empty where not known."""
        raise NotImplementedError

    def now(self) -> int:
        raise NotImplementedError

    def pending_until(self, works: Array, sites: Array) -> Array:
        """The latest time at which each item is known to have been queued, or 0.

        Cancelling has no tracepoint, so only this tells a stalled item from a cancelled one.
        """
        raise NotImplementedError


class TraceSource(Source):
    """Names that come as text. Those past the first 65,535 pairs are not known."""

    def __init__(self, records_activations: bool = True) -> None:
        self.records_activations = records_activations
        self._names = [("", "")]
        self._sites = {("", ""): 0}
        self._functions: dict[str, int] = {}
        self._told = 0

    def site(self, function: str, workqueue: str = "") -> int:
        name = (workqueue, function)
        if name not in self._sites and len(self._names) < SITES:
            self._sites[name] = len(self._names)
            self._names.append(name)
        return self._sites.get(name, 0)

    def take_new_sites(self) -> Array:
        """The notes that say which of them share a function."""
        sites, self._told = range(self._told, len(self._names)), len(self._names)
        functions = [
            self._functions.setdefault(self._names[site][1], len(self._functions) + 1) for site in sites
        ]
        notes = np.zeros(len(sites), EVENT)
        notes["kind"], notes.view(WORK)["site"], notes.view(WORK)["work"] = Kind.WORK_SITE, sites, functions
        return notes

    def describe(self, sites: Sequence[int]) -> list[tuple[str, str]]:
        return [self._names[site] for site in sites]


def c_constants() -> dict[str, int]:
    named = enum_constants(WQ_EVENT=WorkKind, WQ_FLAG=WorkFlag, WQ_POOL=PoolBit, WQ_ORIGIN=Origin)
    return {**named, "WQ_UNKNOWN": NULL_U16}
