"""/tmp/perf-PID.map, in which a runtime names the code that it compiles: `START SIZE NAME` on each line."""

from __future__ import annotations

import os
import re
from array import array

MOST_BYTES = 32 << 20  # of a longer file, the last so many are read
_LINE = re.compile(rb"^(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(?=\S)", re.MULTILINE)
_BLOCK_SHIFT, _LARGEST_CODE, _LONGEST_NAME, _PART_BYTES = 16, 16 << 20, 512, 1 << 20


class PerfMap:
    """Names stay in the file. Of two lines for one address, the later counts."""

    def __init__(self) -> None:
        self._blocks: dict[int, array[int]] = {}  # each entry is a start, an end and the name's offset
        self._first = self._read_to = 0
        self._tail = b""

    def update(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        is_rewritten = os.pread(descriptor, len(self._tail), self._read_to - len(self._tail)) != self._tail
        if is_rewritten or size - self._first > 2 * MOST_BYTES or not self._read_to:
            self._blocks, self._tail = {}, b""
            self._first = self._read_to = max(0, size - MOST_BYTES)
            if self._first:
                self._read_to += os.pread(descriptor, _PART_BYTES, self._first).find(b"\n") + 1
        while self._read_to < size:
            part = os.pread(descriptor, _PART_BYTES, self._read_to)
            if not (part := part[: part.rfind(b"\n") + 1]):  # the line is still being written
                break
            self._add(part)
            self._read_to, self._tail = self._read_to + len(part), part[-_LONGEST_NAME:]

    def _add(self, lines: bytes) -> None:
        for line in _LINE.finditer(lines):
            start = int(line[1], 16)
            if (end := start + int(line[2], 16)) < min(2**64, start + _LARGEST_CODE):
                for block in range(start >> _BLOCK_SHIFT, (end - 1 >> _BLOCK_SHIFT) + 1):
                    self._blocks.setdefault(block, array("Q")).extend(
                        (start, end, self._read_to + line.end())
                    )

    def name(self, descriptor: int, address: int) -> str:
        entries = self._blocks.get(address >> _BLOCK_SHIFT, array("Q"))
        for at in range(len(entries) - 3, -1, -3):
            if entries[at] <= address < entries[at + 1]:
                text = os.pread(descriptor, _LONGEST_NAME, entries[at + 2]).partition(b"\n")[0]
                return text.rstrip().decode(errors="backslashreplace")
        return ""
