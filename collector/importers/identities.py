"""Most lines of a trace name their threads. The accounting hears of a name only when it is news."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import PAYLOAD, UNKNOWN_TID, Flag, Kind, TaskState
from stallscope.collector.importers import records
from stallscope.collector.importers.impostors import Impostors
from stallscope.collector.importers.latest import Latest
from stallscope.collector.importers.placed import Place, PlacedEvents
from stallscope.collector.importers.survey import Survey
from stallscope.schemas.rows import Array

_BIRTHS = (records.NEW_TASK, records.FORK, records.WAKEUP_NEW)  # in the order in which they are reported
_GONE = 0


class Identities:
    def __init__(self, survey: Survey, impostors: Impostors) -> None:
        self._survey, self._impostors = survey, impostors
        self._birth = next(filter(survey.has, _BIRTHS), -1)
        self._names = Latest(records.TID_LIMIT)

    def add(self, block: Array, kind: Array, acting: Array, placed: PlacedEvents) -> None:
        """`acting` are the records whose current task matters. Its name there may be from a later time."""
        # Three mentions a record: its current task, its `tid` and its `other`.
        tids = np.zeros((len(block), 3), np.uint32)
        tids[acting, 0] = np.maximum(block["current"][acting], 0)
        swap = (kind == records.EXEC) & (block["tid"] != block["other"])
        tids[:, 1] = block["tid"] * ((block["name"] > 0) | swap)
        tids[:, 2] = block["other"] * ((kind == records.SWITCH) | (kind == records.SEEN) | swap)
        mentions = np.flatnonzero((tids > 0) & (tids != UNKNOWN_TID))
        (rows, role), tid = np.divmod(mentions, 3), tids.take(mentions)
        name = np.stack([block["current_name"], block["name"], block["other_name"]], 1).take(mentions)
        exits = (kind == records.SWITCH) & (block["flags"] == TaskState.X.value)
        ends = swap.take(rows) | (exits.take(rows) & (role == 1))

        written = np.where(ends, _GONE, name)
        before = self._names.exchange(tid, written, role > 0)
        born = (kind.take(rows) == self._birth) & (role == 1)
        news = (born | (before == _GONE)) & ~swap.take(rows)
        news[_repeats(tid, news & (role == 0))] = False
        flags = born[news] * Flag.NEW | self._impostors.among(tid[news]) * Flag.USER
        identity = placed.add(rows[news], Kind.IDENTITY, Place.IDENTITY, tid=tid[news], flags=flags)
        identity.view(PAYLOAD)["words"][:, 0] = self._survey.pids(tid[news])

        renamed = (news | ((role > 0) & (before != name))) & (name > 0)
        texts = [self._survey.names.text[code] for code in name[renamed].tolist()]
        placed.add(rows[renamed], Kind.NAME, Place.NAME, tid=tid[renamed]).view(PAYLOAD)["text"] = texts


def _repeats(tids: Array, mask: Array) -> Array:
    """Where the mask holds for a tid for which it has held before."""
    chosen = np.flatnonzero(mask)
    return np.delete(chosen, np.unique(tids[chosen], return_index=True)[1])
