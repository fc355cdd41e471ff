"""Send stalls, for the flight recorder: a queue whose head does not move, or senders who stay blocked."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.slices import Window
from stallscope.collector.row_builder import Stall
from stallscope.schemas.columns import NULL_U32, NULL_U64
from stallscope.schemas.rows import Rows

_Connection = tuple[str, str, int]


class SendStalls:
    def __init__(self) -> None:
        self._blocked_since: dict[_Connection, int] = {}
        self._lengths: list[tuple[int, _Connection]] = []
        self._end = 0

    def note(self, rows: Rows, window: Window) -> None:
        stuck_ns = np.where(rows["stuck_ns"] == NULL_U64, 0, rows["stuck_ns"])
        blocked = (rows["blocked_senders"] > 0) & (rows["blocked_senders"] != NULL_U32)
        found = np.flatnonzero((stuck_ns > 0) | blocked)
        before, self._blocked_since, self._lengths, self._end = self._blocked_since, {}, [], window.end
        keys = zip(*(rows[name][found].tolist() for name in ("local", "peer", "tos")), strict=True)
        for row, key in zip(found.tolist(), keys, strict=True):
            since = window.end
            if blocked[row]:  # from the first window's end that found them so, while nothing is sent
                since = self._blocked_since[key] = since if rows["send_msg"][row] else before.get(key, since)
            self._lengths.append((max(int(stuck_ns[row]), window.end - since), key))

    def take(self, threshold_ns: int) -> list[Stall]:
        """The newest one, so that a peer that is gone for good hides none, with all stalled peers."""
        stalled, self._lengths = sorted(each for each in self._lengths if each[0] >= threshold_ns), []
        if not stalled:
            return []
        ns, (local, peer, tos) = stalled[0]
        peers = tuple(dict.fromkeys(key[1] for _, key in stalled))
        return [Stall("rds", self._end - ns, ns, f"<{local},{peer},{tos}>", peers=peers)]
