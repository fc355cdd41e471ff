"""The record that follows one queueing of one work item, and the names that it points to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stallscope.collector.core.events import take
from stallscope.collector.core.tally import distinct
from stallscope.collector.core.threads import pair_texts
from stallscope.collector.probes.workqueues.events import SITES, Source
from stallscope.schemas.columns import NULL_U16
from stallscope.schemas.pools import NO_POOL
from stallscope.schemas.rows import Array, Text
from stallscope.schemas.tables.workqueues import MOMENTS, POOL_COUNTS, Outcome

# Plain integers: numpy compares small arrays with enum members several times slower.
PENDING, RUNNING, FINISHED, CANCELLED, LOST = (outcome.value for outcome in Outcome)
NEVER = -(2**62)  # a time that has not come, or was not seen
COUNTS = tuple(f"{moment}_{count}" for moment in MOMENTS for count in POOL_COUNTS)
NAME_BYTES = 24

ITEM = np.dtype(
    [
        ("item", "u8"),
        ("work", "u8"),
        ("queued", "i8"),
        ("activated", "i8"),
        ("started", "i8"),
        ("until", "i8"),  # how far it has been followed
        ("on_cpu_ns", "i8"),
        ("blocked_ns", "i8"),
        ("preempted_ns", "i8"),
        ("thread", "u8"),  # its worker, as are the next four
        ("slot", "i4"),
        ("tid", "u4"),
        ("comm", f"S{NAME_BYTES}"),
        ("cpu", "u2"),
        ("queuer_comm", f"S{NAME_BYTES}"),
        ("queuer_tid", "u4"),
        ("queuer_cpu", "u2"),
        ("label", "i4"),  # an index into Labels
        ("site", "u2"),
        ("pool", "u2"),
        *((name, "u2") for name in COUNTS),
        ("flags", "u1"),
        ("outcome", "u1"),
        ("held", "?"),
        ("doubts", "u1"),  # how many checks in a row could not find it queued
        ("reported", "?"),  # whether it has a row in work_stalls that says it has not ended
    ],
    align=True,
)
_BLANK = np.zeros(1, ITEM)
for _field in ("queued", "activated", "started"):
    _BLANK[_field] = NEVER
for _field in ("cpu", *COUNTS):
    _BLANK[_field] = NULL_U16
_BLANK["pool"] = NO_POOL


def blank(count: int) -> Array:
    return take(_BLANK, np.zeros(count, np.intp))


def left_queue(items: Array) -> Array:
    """When each started or, if it never did, was last known to be pending."""
    return np.where(items["started"] == NEVER, items["until"], items["started"])


def waits(items: Array) -> Array:
    """So far; -1 where the queueing was not seen."""
    return np.where(items["queued"] == NEVER, -1, left_queue(items) - items["queued"])


def runs(items: Array) -> Array:
    """So far; -1 where the start was not seen."""
    return np.where(items["started"] == NEVER, -1, items["until"] - items["started"])


class Labels:
    """Numbers each pair of a queue's and a function's name. Label 0 is the pair that is not known."""

    MOST = 4096  # before those not in use are dropped

    def __init__(self, source: Source) -> None:
        self._source = source
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.names: list[tuple[str, str]] = [("", "")]  # appended to or replaced, never edited
        self.function = np.zeros(1, np.int32)  # by label; equal where the functions are
        self._index = {("", ""): 0}
        self._functions = {"": 0}
        self._forget_sites()

    def _forget_sites(self) -> None:
        self._of_site = np.full(SITES, -1, np.int32)
        self._of_site[0] = self._sites_known = 0

    def of(self, sites: Array) -> Array:
        labels: Array = self._of_site.take(sites)
        if labels.min(initial=0) < 0:
            if self._sites_known > self.MOST:  # the probe's ids wrap around, much later than this
                self._forget_sites()
            new = distinct(sites[self._of_site.take(sites) < 0])
            self._of_site[new] = self._numbered(self._source.describe(new.tolist()))
            self._sites_known += len(new)
            labels = self._of_site.take(sites)
        return labels

    def keep_only(self, items: Array) -> None:
        """Renumbers these items' labels, if there have come to be too many others."""
        if len(self.names) > self.MOST:
            used, inverse = np.unique(items["label"], return_inverse=True)
            names = [self.names[label] for label in used.tolist()]
            self._start_afresh()
            items["label"] = np.array(self._numbered(names), np.int32)[inverse]

    def _numbered(self, names: Sequence[tuple[str, str]]) -> list[int]:
        new = [name for name in dict.fromkeys(names) if name not in self._index]
        self._index.update({name: len(self.names) + number for number, name in enumerate(new)})
        self.names += new
        functions = [self._functions.setdefault(function, len(self._functions)) for _, function in new]
        self.function = np.append(self.function, np.array(functions, np.int32))
        return [self._index[name] for name in names]


def label_columns(names: Sequence[tuple[str, str]], labels: Array) -> dict[str, Text]:
    workqueue, function = pair_texts(names, labels)
    return {"workqueue": workqueue, "function": function}
