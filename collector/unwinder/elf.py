"""What an ELF file's headers say."""

from __future__ import annotations

import ctypes
import mmap
from typing import NamedTuple

from stallscope.collector.unwinder import libdw

_MOST_SEGMENTS, _LONGEST_BUILD_ID = 256, 64


class Headers(NamedTuple):
    build_id: str
    code: list[tuple[int, int, int]]  # each segment's offset, address and length
    start: int = 0  # of all that is loaded, as libdw reckons it
    end: int = 0

    def bias(self, start: int, offset: int) -> int | None:
        """What is added to the file's addresses where that offset is mapped at `start`."""
        for first, address, length in self.code:
            if first - first % mmap.PAGESIZE <= offset < first + length:
                return start - (address + offset - first)
        return None


def read_headers(descriptor: int) -> Headers:
    """Empty if it is no ELF file."""
    elf, count = libdw.elf_begin(descriptor, libdw.ELF_C_READ_MMAP, None), ctypes.c_size_t()
    if not elf:
        return Headers("", [])
    libdw.segment_count(elf, count)
    loaded = [
        segment
        for index in range(min(count.value, _MOST_SEGMENTS))
        if libdw.segment(elf, index, segment := libdw.Segment()) and segment.type == libdw.PT_LOAD
    ]
    bits = ctypes.c_void_p()
    headers = Headers(
        hexadecimal(libdw.build_id(elf, bits), bits),
        [(each.offset, each.address, each.file_bytes) for each in loaded if each.flags & libdw.PF_X],
        loaded[0].address & -loaded[0].alignment if loaded else 0,
        max((each.address + each.bytes for each in loaded), default=0),
    )
    libdw.elf_end(elf)
    return headers


def hexadecimal(length: int, bits: ctypes.c_void_p) -> str:
    return ctypes.string_at(bits, length).hex() if 0 < length <= _LONGEST_BUILD_ID else ""
