"""The latest slices' packed events, within limits of bytes and age. A capture replays them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

import zstandard

from stallscope.collector.core._native import Core
from stallscope.collector.core.slices import Slice, Step, Window, tables_of
from stallscope.collector.core.threads import CgroupPath
from stallscope.transport.capture import RECORDER_SPAN_NS

SECTIONS = 12  # about so many fill the tape, and one is dropped at a time
_SMALL_BYTES = 1 << 20
_OVERHEAD_BYTES = 512  # Python's own objects round a slice's bytes


@dataclass(eq=False, slots=True)
class KeptSlice:
    start: int  # monotonic ns
    end: int
    window: Window
    steps: tuple[Step, ...]
    packed: bytes
    compressed: bool = False
    owed: bool = False  # a capture has claimed it
    shipped: bool = False


@dataclass(eq=False)
class _Section:
    """A snapshot and the slices that follow it. It needs no other section."""

    snapshot: Core
    nbytes: int = 0
    slices: list[KeptSlice] = field(default_factory=list)


class Tape:
    """`deliver` gets each claimed slice once, with its detail, or with None if that has to be dropped.

    One that is about to be overwritten is delivered then, and is dropped if `is_behind`.
    """

    def __init__(
        self,
        limit_bytes: int,
        cgroup_path: CgroupPath,
        deliver: Callable[[KeptSlice, Slice | None], None],
        is_behind: Callable[[], bool],
    ) -> None:
        self.limit_bytes, self.nbytes = limit_bytes, 0
        self.span_ns = 0  # how far it reaches back with no hole
        self._cgroup_path, self._deliver, self._is_behind = cgroup_path, deliver, is_behind
        self._sections: list[_Section] = []
        self._replaying: tuple[_Section, Core, int] | None = None  # with the index of its next slice

    def add(self, sliced: Slice, owed: bool) -> None:
        if sliced.snapshot:
            self._sections.append(_Section(sliced.snapshot))
            self._resize(self._sections[-1], sliced.snapshot.state_bytes())
        packed = cast("bytes", sliced.tables["tape"]["bytes"].base)
        self._sections[-1].slices.append(
            KeptSlice(sliced.start, sliced.end, sliced.window, sliced.steps, packed, owed=owed)
        )
        self._resize(self._sections[-1], len(packed) + _OVERHEAD_BYTES)
        self._make_room(sliced.end, sliced.tables["oldest"]["start"].tolist())
        reach = sliced.end
        for section in reversed(self._sections):
            reach = section.slices[0].start if section.slices[-1].end == reach else reach
        self.span_ns = min(sliced.end - reach, RECORDER_SPAN_NS)

    def claim(self, since: int) -> list[KeptSlice]:
        """Claims what it has from this time on, and returns it, even if long shipped."""
        wanted = [kept for _, kept in self._slices() if kept.end > since]
        for kept in wanted:
            kept.owed = not kept.shipped
        return wanted

    def oldest_owed(self) -> KeptSlice | None:
        return next((kept for _, kept in self._slices() if kept.owed), None)

    def deliver_oldest(self) -> bool:
        for section, kept in self._slices():
            if kept.owed:
                self._settle(section, kept, wanted=True)
                return True
        self._replaying = None
        return False

    def compress_one(self) -> bool:
        """Compresses a slice, unless the tape is small. The newest, since that saves it for longest."""
        if self.nbytes <= _SMALL_BYTES:
            return False
        for section in reversed(self._sections):
            for kept in reversed(section.slices):
                if not kept.compressed:
                    # A copy, since zstandard's own result keeps the room that the worst case would need.
                    smaller = bytes(memoryview(zstandard.compress(kept.packed, 1)))
                    self._resize(section, len(smaller) - len(kept.packed))
                    kept.packed, kept.compressed = smaller, True
                    return True
        return False

    def _slices(self) -> Iterator[tuple[_Section, KeptSlice]]:
        return ((section, kept) for section in self._sections for kept in section.slices)

    def _resize(self, section: _Section, nbytes: int) -> None:
        section.nbytes += nbytes
        self.nbytes += nbytes

    def _make_room(self, now: int, stall_starts: list[int]) -> None:
        """What may yet become a stall keeps all since its start, or if room is short, that start."""
        too_old = min(now - RECORDER_SPAN_NS, *stall_starts)

        def holds_a_start(section: _Section) -> bool:
            return any(section.slices[0].start <= start < section.slices[-1].end for start in stall_starts)

        while len(self._sections) > 1:
            if self._sections[0].slices[-1].end <= too_old:
                self._drop(self._sections[0])
            elif self.nbytes > self.limit_bytes:
                self._drop(min(self._sections[:-1], key=holds_a_start))
            else:
                return

    def _drop(self, section: _Section) -> None:
        for kept in section.slices:
            if kept.owed:
                self._settle(section, kept, wanted=not self._is_behind())
        self._sections.remove(section)
        self.nbytes -= section.nbytes

    def _settle(self, section: _Section, kept: KeptSlice, wanted: bool) -> None:
        try:
            sliced = self._replay(section, section.slices.index(kept)) if wanted else None
        except (ValueError, zstandard.ZstdError):  # damaged, and so is the rest of its section
            sliced = None
        kept.owed, kept.shipped = False, sliced is not None
        self._deliver(kept, sliced)

    def _replay(self, section: _Section, wanted: int) -> Slice:
        replaying, self._replaying = self._replaying, None
        if not replaying or replaying[0] is not section or replaying[2] > wanted:
            replaying = section, section.snapshot.snapshot(), 0
        _, core, first = replaying
        for index in range(first, wanted + 1):
            kept = section.slices[index]
            for method, argument in kept.steps:
                method(core, argument)
            columns = core.replay(
                zstandard.decompress(kept.packed) if kept.compressed else kept.packed, index == wanted
            )
        self._replaying = section, core, wanted + 1
        return Slice(kept.start, kept.end, kept.window, tables_of(columns), self._cgroup_path)
