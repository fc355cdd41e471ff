"""Work items, as the columns of `struct item` in core/native/state.h, and the names of their sites."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stallscope.collector.core.groups import numbered
from stallscope.collector.core.slices import Columns
from stallscope.collector.probes.workqueues.events import Source
from stallscope.schemas.rows import Array, Text

NEVER = -(2**62)  # a time that has not come, or was not seen


def left_queue(items: Columns) -> Array:
    """When each started or, if it never did, was last known to be pending."""
    return np.where(items["started"] == NEVER, items["until"], items["started"])


def waits(items: Columns) -> Array:
    """So far; -1 where the queueing was not seen."""
    return np.where(items["queued"] == NEVER, -1, left_queue(items) - items["queued"])


def runs(items: Columns) -> Array:
    """So far; -1 where the start was not seen."""
    return np.where(items["started"] == NEVER, -1, items["until"] - items["started"])


class Labels:
    """Each site's queue and function. Several sites can have the same."""

    MOST = 4096  # before those not in use are dropped; the probe's ids wrap around much later than this

    def __init__(self, source: Source) -> None:
        self._source = source
        self._known = {0: ("", "")}

    def of(self, sites: Sequence[int]) -> list[tuple[str, str]]:
        if new := [site for site in sites if site not in self._known]:
            self._known.update(zip(new, self._source.describe(new), strict=True))
        return [self._known[site] for site in sites]

    def columns(self, sites: Array) -> dict[str, Text]:
        used, which = numbered(sites)
        pairs = self.of(used.tolist())
        workqueue, function = (Text.of(pair[part] for pair in pairs)[which] for part in (0, 1))
        return {"workqueue": workqueue, "function": function}

    def trim(self, in_use: Array) -> None:
        if len(self._known) > self.MOST:
            self._known = {site: self._known[site] for site in self._known.keys() & {0, *in_use.tolist()}}
