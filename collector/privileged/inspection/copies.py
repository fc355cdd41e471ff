"""The copies of stacks that the collector may yet ask for."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Collection

from .records import LISTED, OVERHEAD_BYTES, Copy

MOST_BYTES, MOST_BYTES_AFTER_STALLS = 6 << 20, 16 << 20


def _size(copy: Copy) -> int:
    return len(copy.memory) + OVERHEAD_BYTES


class Copies:
    """By serial. One thread adds them, and another reads and forgets them."""

    def __init__(self) -> None:
        self._lock, self._serials = threading.Lock(), itertools.count(1)
        self._kept: dict[int, tuple[Copy, bytes]] = {}  # the oldest first
        self._bytes, self.most_bytes = 0, MOST_BYTES

    def add(self, copy: Copy) -> None:
        each, serial = copy.heading, next(self._serials)
        listed = LISTED.pack(serial, *each[each._fields.index("site") :], each.time, each.tid, each.pid)
        with self._lock:
            self._kept[serial] = copy, listed
            self._bytes += _size(copy)
            if self._bytes > self.most_bytes:
                self._make_room()

    def _make_room(self) -> None:
        """An eighth goes at once, so that this is rare. Each thread's latest goes last: it may still hold."""
        latest = {copy.heading.tid: serial for serial, (copy, _) in self._kept.items()}
        for serial in sorted(self._kept, key=set(latest.values()).__contains__):
            if self._bytes <= self.most_bytes * 7 // 8:
                break
            self._bytes -= _size(self._kept.pop(serial)[0])

    def get(self, serial: int) -> Copy | None:
        found = self._kept.get(serial)
        return found[0] if found else None

    def listed(self) -> bytes:
        with self._lock:
            return b"".join([listed for _, listed in self._kept.values()])

    def forget(self, serials: Collection[int]) -> None:
        with self._lock:
            for serial in serials:
                if found := self._kept.pop(serial, None):
                    self._bytes -= _size(found[0])

    def images(self) -> set[int]:
        with self._lock:
            return {copy.heading.image for copy, _ in self._kept.values()}
