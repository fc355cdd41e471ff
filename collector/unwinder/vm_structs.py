"""Reads a HotSpot JVM's structures, by the table of their layouts that it exports for debuggers."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Mapping

_MOST_ENTRIES, _LONGEST_NAME = 4096, 96
_WORD = struct.Struct("=Q")
_NARROW = {"u2": "H", "int": "i", "jint": "i", "bool": "B", "u1": "B", "uint": "I", "uint32_t": "I"}
_NARROW |= {"int16_t": "h", "uint16_t": "H", "OSThread::thread_id_t": "i", "pid_t": "i"}


class VmStructs:
    """Each method raises OSError if the memory can't be read, and KeyError if this JVM has no such field."""

    def __init__(self, memory: int, exports: Mapping[str, int], bias: int) -> None:
        self.memory, self._exports, self._bias = memory, exports, bias
        self._places: dict[str, tuple[int, str]] = {}  # an offset or an address, and a format
        self.sizes: dict[str, int] = {}
        texts: dict[int, str] = {0: ""}

        def text(address: int) -> str:
            return texts[address] if address in texts else texts.setdefault(address, self.text(address))

        members = "TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"
        for owner, field, kind, is_static, offset, address in self._entries("Struct", members):
            layout = _NARROW.get(text(kind).removeprefix("const "), "Q")
            self._places[f"{text(owner)}.{text(field)}"] = address if is_static % 2**32 else offset, layout
        self.sizes = {text(name): size for name, size in self._entries("Type", ("TypeName", "Size"))}

    def _entries(self, table: str, members: tuple[str, ...]) -> Iterator[list[int]]:
        def exported(name: str) -> int:
            return self.word(self._bias + self._exports[f"gHotSpotVM{table}{name}"])

        first, stride = exported("s"), exported("EntryArrayStride")
        offsets = [exported(f"Entry{member}Offset") for member in members]
        for index in range(_MOST_ENTRIES):
            entry = self.read(first + index * stride, min(stride, 256)) + bytes(8)
            words = [_WORD.unpack_from(entry, min(offset, len(entry) - 8))[0] for offset in offsets]
            if not words[0]:
                return
            yield words

    def read(self, address: int, length: int) -> bytes:
        if not 0 < address < 2**63 or not 0 <= length < 2**24:
            raise OSError("that is no address")
        if len(found := os.pread(self.memory, length, address)) < length:
            raise OSError("the process has ended")
        return found

    def word(self, address: int) -> int:
        return int(_WORD.unpack(self.read(address, 8))[0])

    def text(self, address: int) -> str:
        found = os.pread(self.memory, _LONGEST_NAME, address % 2**63)
        return found.partition(b"\0")[0].decode(errors="replace")

    def has(self, field: str) -> bool:
        return field in self._places

    def offset(self, field: str) -> int:
        return self._places[field][0]

    def get(self, owner: int, *fields: str) -> int:
        """The first of them that this JVM has, since they move between classes. `owner` is 0 if static."""
        place, layout = self._places[next(filter(self.has, fields), fields[0])]
        return int(struct.unpack(layout, self.read(owner + place, struct.calcsize(layout)))[0])
