"""The latest slices' detail, within a limit of bytes and of age."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stallscope.collector.row_builder import Detail
from stallscope.schemas.batch import Batch, Header, decode, encode_split
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.rows import Rows
from stallscope.transport.capture import RECORDER_SPAN_NS

# Python's own objects around a slice's arrays, which are most of an idle host's slice.
_OVERHEAD_BYTES = 8192
_ANY_HEADER = Header("tape", 0, Tier.DETAIL, 0, Retention.CAPTURE, 0)


@dataclass(eq=False)
class KeptSlice:
    """One slice. It holds `details` as they came, or `packed` batches, or nothing once it is shipped."""

    start: int  # monotonic ns
    end: int
    clock_offset: int
    details: Sequence[Detail]
    packed: Sequence[bytes] = ()
    owed: bool = False  # a capture has claimed it

    @property
    def nbytes(self) -> int:
        lazy = sum(detail.nbytes for detail in self.details) + _OVERHEAD_BYTES * bool(self.details)
        return lazy + sum(map(len, self.packed))

    def tables(self) -> list[Rows]:
        unpacked = [rows for payload in self.packed for rows in decode(payload).tables]
        return unpacked + [detail.build() for detail in self.details]


class Tape:
    """Slices follow one another with no gap. `deliver` gets each claimed one once, if need be as it is
    about to be overwritten.
    """

    def __init__(self, limit_bytes: int, deliver: Callable[[KeptSlice], None]) -> None:
        self.limit_bytes, self.nbytes = limit_bytes, 0
        self.span_ns = 0
        self._deliver = deliver
        self._slices: deque[KeptSlice] = deque()

    def add(self, kept: KeptSlice) -> None:
        slices = self._slices
        slices.append(kept)
        self.nbytes += kept.nbytes
        while slices and (self.nbytes > self.limit_bytes or slices[0].end <= kept.end - RECORDER_SPAN_NS):
            self._empty(slices.popleft())
        self.span_ns = kept.end - slices[0].start if slices else 0

    def claim(self, since: int) -> KeptSlice | None:
        """Claims what it has from this time on, and returns the first such slice, even if long shipped."""
        wanted = [kept for kept in self._slices if kept.end > since]
        for kept in wanted:
            kept.owed = bool(kept.details or kept.packed)
        return wanted[0] if wanted else None

    def oldest_owed(self) -> KeptSlice | None:
        return next((kept for kept in self._slices if kept.owed), None)

    def deliver_oldest(self) -> bool:
        if kept := self.oldest_owed():
            self._empty(kept)
        return kept is not None

    def pack_one(self) -> bool:
        """Compresses a slice, if room is getting short. The newest, since that saves it for longest."""
        if self.nbytes <= self.limit_bytes // 2:
            return False
        kept = next((kept for kept in reversed(self._slices) if kept.details and not kept.owed), None)
        if kept:
            self.nbytes -= kept.nbytes
            batches = encode_split(Batch(_ANY_HEADER, kept.tables()))
            kept.details, kept.packed = (), [batch.payload for batch in batches]
            self.nbytes += kept.nbytes
        return kept is not None

    def _empty(self, kept: KeptSlice) -> None:
        if kept.owed:
            self._deliver(kept)
        self.nbytes -= kept.nbytes
        kept.details, kept.packed, kept.owed = (), (), False
