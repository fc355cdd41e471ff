"""Chunks of lines, in which every importer reads text, and the count of those that it could not read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from stallscope.collector.importers import _native
from stallscope.schemas.rows import Array, printable

LONGEST_LINE = 1 << 20  # the rest of a longer one is dropped
MOST_MEMOIZED = 1 << 16
_SHOWN_BYTES = 200

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Lines:
    first: int  # the first one's number in the file
    text: bytes  # each ends in a newline
    cut: bool = False  # whether the last had none in the file

    @cached_property
    def count(self) -> int:
        return _native.count_lines(self.text)  # bytes.count takes many times as long

    @cached_property
    def lines(self) -> list[bytes]:
        return self.text.split(b"\n")[:-1]


@dataclass
class Unreadable:
    count: int = 0
    number: int = 0  # of the first
    text: str = ""

    def add(self, later: Unreadable) -> None:
        if not self.count:
            self.number, self.text = later.number, later.text
        self.count += later.count


class Damage:
    """Only lines inside the data are a loss: a title above it is none, nor a cut line or a prompt below."""

    def __init__(self) -> None:
        self.inside, self.below = Unreadable(), Unreadable()
        self.lines = 0
        self._begun = False

    def add(self, chunk: Lines, is_data: Array, unreadable: Array) -> None:
        """A line can be both: recognisably of this format, yet not readable."""
        self.lines = chunk.first + len(is_data) - 1
        rows = np.flatnonzero(unreadable)
        if not self._begun:
            self._begun = bool(is_data.any())
            rows = rows[rows >= (is_data.argmax() if self._begun else len(is_data))]
        if len(sound := np.flatnonzero(is_data & ~unreadable)):
            self.inside.add(self.below)
            self.inside.add(_described(chunk, rows[rows < sound[-1]]))
            self.below, rows = Unreadable(), rows[rows > sound[-1]]
        self.below.add(_described(chunk, rows))


def _described(chunk: Lines, rows: Array) -> Unreadable:
    if not len(rows):
        return Unreadable()
    first = int(rows[0])
    return Unreadable(len(rows), chunk.first + first, printable(chunk.lines[first].strip()[:_SHOWN_BYTES]))


class Memo(dict[bytes, Parsed]):
    """What `read` makes of the parts of lines, most of which recur.

    Unlike `lru_cache`, it keeps no long text: one of more than `longest` bytes is `unreadable`.
    """

    def __init__(self, read: Callable[[bytes], Parsed], longest: int, unreadable: Parsed) -> None:
        self._read, self._longest, self._unreadable = read, longest, unreadable

    def __missing__(self, text: bytes) -> Parsed:
        if len(text) > self._longest:
            return self._unreadable
        if len(self) >= MOST_MEMOIZED:
            self.clear()
        self[text] = parsed = self._read(text)
        return parsed
