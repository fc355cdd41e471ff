"""The container_names table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stallscope.collector.core.slices import ClosedWindow
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.schemas.rows import Rows
from stallscope.schemas.services import ids_in
from stallscope.schemas.tables.containers import CONTAINER_NAMES, REPEAT_AFTER_NS

_FIRST_PAUSE_NS = 10**9


@dataclass
class _Known:
    asked_at: int = 0
    pause_ns: int = 0
    names: tuple[str, ...] = ("", "", "")


class ContainerNames(RowBuilder):
    def __init__(self, context: Context) -> None:
        self._host = context.host
        self._known: dict[str, _Known | None] = {}  # by path; None for a cgroup that is no container's

    def close_window(self, window: ClosedWindow) -> Iterable[Rows]:
        before = self._known
        self._known = {
            path: before[path] if path in before else _Known() if any(ids_in(path)) else None
            for path in window.threads.cgroups(np.flatnonzero(window.threads.id))
        }
        due = {
            path: known
            for path, known in self._known.items()
            if known and abs(window.time - known.asked_at) >= known.pause_ns
        }
        if not due:
            return ()
        records = []
        answers = self._host.container_names(list(map(ids_in, due)))
        for (path, known), names in zip(due.items(), answers, strict=True):
            is_repeat = known.pause_ns == REPEAT_AFTER_NS
            if any(names) and (names != known.names or is_repeat):
                row = dict(zip(("namespace", "pod", "container"), names, strict=True))
                records.append({"time": window.time, "cgroup": path, **row})
            # The kubelet names a container only once it has started, so ask again, ever less often.
            pause_ns = REPEAT_AFTER_NS if names[2] else max(_FIRST_PAUSE_NS, 2 * known.pause_ns)
            known.asked_at, known.pause_ns = window.time, min(pause_ns, REPEAT_AFTER_NS)
            known.names = names
        return [Rows.from_records(CONTAINER_NAMES, records)] if records else ()
