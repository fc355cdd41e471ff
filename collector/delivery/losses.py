"""Counts of dropped batches, kept until a batch that reports them is safe."""

from __future__ import annotations

import os
import struct
from collections import Counter
from contextlib import suppress

from stallscope.schemas.batch import BadBatch, decode
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.health import HEALTH

LOSS_NAMES = {Tier.SUMMARY: "spool_summary", Tier.DETAIL: "spool_detail"}
_RECORD = struct.Struct("<QQ")


def losses_with(tier: Tier, payload: bytes) -> Counter[str]:
    """What dropping a batch loses: itself, and the earlier drops that it was to report."""
    lost = Counter({LOSS_NAMES[tier]: 1})
    if tier is Tier.SUMMARY:
        with suppress(BadBatch):
            for rows in decode(payload).tables:
                if rows.table is HEALTH:
                    for name, count in zip(rows["losses.name"].tolist(), rows["losses.count"], strict=True):
                        if name in LOSS_NAMES.values():
                            lost[name] += int(count)
    return lost


class LossLedger:
    """Outlives the process in a file that is rewritten in place, which needs no free space."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        saved = os.pread(descriptor, _RECORD.size, 0).ljust(_RECORD.size, b"\0")
        self._untaken = +Counter(dict(zip(LOSS_NAMES.values(), _RECORD.unpack(saved), strict=True)))
        self._taken: Counter[str] = Counter()
        self._at_risk: Counter[str] = Counter()
        self._save()

    def add(self, losses: Counter[str]) -> None:
        self._untaken += losses
        self._save()

    def risk(self, losses: Counter[str]) -> None:
        """Notes what a crash would lose now, so that the next start reports it."""
        self._at_risk += losses
        self._save()

    def end_risk(self, losses: Counter[str]) -> None:
        self._at_risk -= losses
        self._save()

    def take(self) -> Counter[str]:
        taken, self._untaken = self._untaken, Counter()
        self._taken += taken
        return taken

    def forget_taken(self) -> None:
        """Call once the summary that reports them has been put."""
        if self._taken:
            self._taken.clear()
            self._save()

    def _save(self) -> None:
        owed = self._untaken + self._taken + self._at_risk
        with suppress(OSError):
            os.pwrite(self._descriptor, _RECORD.pack(*(owed[name] for name in LOSS_NAMES.values())), 0)
