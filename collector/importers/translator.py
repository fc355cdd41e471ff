"""Records in time order, as the events that the live probes would have sent.

native/translator.c makes the events. What they say in words, or of a whole trace, is filled in here.
"""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import EVENT, PAYLOAD, Flag, Kind, join, take
from stallscope.collector.importers import _native
from stallscope.collector.importers import marks as mark
from stallscope.collector.importers.impostors import Impostors
from stallscope.collector.importers.sparse import sparse_zeros
from stallscope.collector.importers.survey import Survey
from stallscope.collector.probes.workqueues.events import WORK, TraceSource, WorkKind, payload
from stallscope.schemas.rows import Array, printable

_FAKE_ADDRESS = np.uint64(1 << 40)  # neither a kernel's address nor its 32-bit hash


class Translator:
    def __init__(self, survey: Survey, impostors: Impostors, work_names: TraceSource) -> None:
        self._survey, self._impostors, self._work_names = survey, impostors, work_names
        self._traits, self._memory, self._blocks = survey.traits(), sparse_zeros(_native.MEMORY_BYTES), 0

    def events(self, block: Array, marks: Array) -> Array:
        events, rows = self._translated(block, marks)
        kind = np.ascontiguousarray(events["kind"])
        self._identify(events, np.flatnonzero(kind == Kind.IDENTITY.value))
        named = np.flatnonzero(kind == Kind.NAME.value)
        texts = [self._survey.names.text[code] for code in events["other"][named].tolist()]
        events.view(PAYLOAD)["text"][named] = texts
        for work_kind in WorkKind:
            if len(chosen := np.flatnonzero(kind == work_kind.value)):
                self._describe_work(events, chosen, take(block, rows[chosen]), marks[rows[chosen]])
        return events

    def _translated(self, block: Array, marks: Array) -> tuple[Array, Array]:
        """The events, and each one's row in the block."""
        self._blocks += 1
        room, row, parts = len(block) * 5 // 4 + _native.MOST_EVENTS, 0, list[tuple[Array, Array]]()
        while row < len(block) or not parts:
            events, rows = np.empty(room, EVENT), np.empty(room, np.uint32)
            row, count = _native.translate(
                self._traits, self._memory, self._blocks, block, marks, row, events, rows
            )
            parts.append((events[:count], rows[:count]))
        if len(parts) == 1:
            return parts[0]
        return join([events for events, _ in parts]), np.concatenate([rows for _, rows in parts])

    def _identify(self, events: Array, chosen: Array) -> None:
        tids = events["tid"][chosen]
        events["flags"][chosen[self._impostors.among(tids)]] |= Flag.USER.value
        events.view(PAYLOAD)["words"][chosen, 0] = self._survey.pids(tids)

    def _describe_work(self, events: Array, chosen: Array, items: Array, marks: Array) -> None:
        events.view(PAYLOAD)["wide"][chosen] = np.frombuffer(payload(0), "<u8")
        work, paired = events.view(WORK), mark.has(marks, mark.PAIRED)  # one of each function at a time
        work["work"][chosen] = np.where(paired, items["other_name"] + _FAKE_ADDRESS, items["wide"])
        if events["kind"][chosen[0]] in (WorkKind.QUEUE, WorkKind.START):
            pairs, inverse = np.unique(items["ref"] << 32 | items["other_name"], return_inverse=True)
            work["site"][chosen] = np.array([self._site(pair) for pair in pairs.tolist()])[inverse]

    def _site(self, pair: int) -> int:
        queue, function = (printable(self._survey.names.text[code]) for code in divmod(pair, 1 << 32))
        return self._work_names.site(function, queue)
