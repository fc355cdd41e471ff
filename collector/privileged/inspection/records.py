"""What the user_stacks probe writes to its ring. probes/user_stacks/copies.h has the same layouts."""

from __future__ import annotations

import enum
import mmap
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

PAGE_BYTES, MOST_PAGES, RED_ZONE = 4096, 16, 128
OVERHEAD_BYTES = 800  # of Python's objects, for each copy
SWITCH_PAGES = 768  # that --stacks user may copy in a second, and at once
# The words of pt_regs that are copied, and the place of the stack pointer among them.
REGISTER_WORDS, _STACK_POINTER = (21, 19) if os.uname().machine == "x86_64" else (34, 31)
# How a copy is listed for the collector: its serial, and its heading from `site` on and up to `pid`.
LISTED = struct.Struct("=QQQIIHBqII")

_HEADING = struct.Struct("=qIIQQQQQIIHB5x")
_PAGE = struct.Struct("=qI4xQ")
_WORD, _LENGTH = struct.Struct("=Q"), struct.Struct("=I4x")
_BUSY, _DISCARDED = 1 << 31, 1 << 30
_HEADING_FOLLOWS_NS = 10**9


class Kind(enum.IntEnum):
    QUESTION = 0  # no copy: may this process be read?
    ASLEEP = 1
    RUNNING = 2  # or runnable
    SWITCH = 3
    HELD_UP = 4  # in a sleep whose call shows that it is no wait for work


class Permission(enum.IntEnum):
    ASKED = 0
    GIVEN = 1
    DENIED = 2


class Sign(enum.IntEnum):
    """A bit for each thing that ends a host's quiet."""

    LOCK = 1  # a thread waits for a mutex or a file lock
    START = 2


class Heading(NamedTuple):
    time: int
    tid: int
    pid: int
    image: int
    code_pages: int
    first_stack: int
    site: int
    awaited: int
    number: int
    depth: int
    syscall: int
    kind: int


class Copy(NamedTuple):
    heading: Heading
    registers: bytes
    address: int  # of the first byte of `memory`
    memory: bytes


def joined(heading: Heading, registers: bytes, pages: list[tuple[int, bytes]]) -> Copy:
    """A page that could not be read is zeros, at which unwinding stops if it needs one."""
    low = _WORD.unpack_from(registers, 8 * _STACK_POINTER)[0] - RED_ZONE
    parts, end = [], low
    for address, content in pages:
        if not 0 < address + PAGE_BYTES - end <= MOST_PAGES * PAGE_BYTES:  # it ran meanwhile
            break
        parts.append(bytes(max(0, address - end)) + content[max(0, end - address) :])
        end = address + PAGE_BYTES
    return Copy(heading, registers, max(0, low), b"".join(parts)[: RED_ZONE + heading.depth + 8])


class CopyRing:
    def __init__(self, descriptor: int, size: int) -> None:
        self._size = size
        self._consumed = memoryview(mmap.mmap(descriptor, mmap.PAGESIZE)).cast("Q")
        # The kernel maps the data twice in a row, so a record that wraps can be read in one piece.
        length = mmap.PAGESIZE + size + max(mmap.PAGESIZE, 2 * PAGE_BYTES)
        self._shared = mmap.mmap(descriptor, length, prot=mmap.PROT_READ, offset=mmap.PAGESIZE)
        self._pages: dict[tuple[int, int], list[tuple[int, bytes]]] = {}

    def drain(self, now: int) -> Iterator[Copy]:
        shared, position = self._shared, self._consumed[0]
        produced = _WORD.unpack_from(shared)[0]
        while position < produced:
            at = mmap.PAGESIZE + position % self._size
            (length,), at = _LENGTH.unpack_from(shared, at), at + _LENGTH.size
            if length & _BUSY:
                break
            end = at + (length & ~_DISCARDED)
            if length == _PAGE.size + PAGE_BYTES:
                time, tid, address = _PAGE.unpack_from(shared, at)
                self._pages.setdefault((time, tid), []).append((address, shared[at + _PAGE.size : end]))
            elif length == _HEADING.size + 8 * REGISTER_WORDS:
                heading = Heading._make(_HEADING.unpack_from(shared, at))
                yield joined(heading, shared[at + _HEADING.size : end], self._pages.pop(heading[:2], []))
            position += _LENGTH.size + end - at
            self._consumed[0] = position
        for key in [key for key in self._pages if key[0] < now - _HEADING_FOLLOWS_NS]:
            del self._pages[key]
