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
class Frame:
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
    """Frames follow one another with no gap. `deliver` gets each claimed one once, if need be as it is
    about to be overwritten.
    """

    def __init__(self, limit_bytes: int, deliver: Callable[[Frame], None]) -> None:
        self.limit_bytes, self.nbytes = limit_bytes, 0
        self.span_ns = 0
        self._deliver = deliver
        self._frames: deque[Frame] = deque()

    def add(self, frame: Frame) -> None:
        frames = self._frames
        frames.append(frame)
        self.nbytes += frame.nbytes
        while frames and (self.nbytes > self.limit_bytes or frames[0].end <= frame.end - RECORDER_SPAN_NS):
            self._empty(frames.popleft())
        self.span_ns = frame.end - frames[0].start if frames else 0

    def claim(self, since: int) -> Frame | None:
        """Claims what it has from this time on, and returns the first such frame, even if long shipped."""
        wanted = [frame for frame in self._frames if frame.end > since]
        for frame in wanted:
            frame.owed = bool(frame.details or frame.packed)
        return wanted[0] if wanted else None

    def oldest_owed(self) -> Frame | None:
        return next((frame for frame in self._frames if frame.owed), None)

    def deliver_oldest(self) -> bool:
        if frame := self.oldest_owed():
            self._empty(frame)
        return frame is not None

    def pack_one(self) -> bool:
        """Compresses a frame, if room is getting short. The newest, since that saves it for longest."""
        if self.nbytes <= self.limit_bytes // 2:
            return False
        frame = next((frame for frame in reversed(self._frames) if frame.details and not frame.owed), None)
        if frame:
            self.nbytes -= frame.nbytes
            batches = encode_split(Batch(_ANY_HEADER, frame.tables()))
            frame.details, frame.packed = (), [batch.payload for batch in batches]
            self.nbytes += frame.nbytes
        return frame is not None

    def _empty(self, frame: Frame) -> None:
        if frame.owed:
            self._deliver(frame)
        self.nbytes -= frame.nbytes
        frame.details, frame.packed, frame.owed = (), (), False
