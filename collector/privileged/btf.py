"""Reads the kernel's type information: struct offsets, enumerators, functions and tracepoints.

libbpf can do this too, but its interface differs between the versions that distributions ship.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator

from .spec import Refused

PTR, ARRAY, STRUCT, UNION, ENUM = 2, 3, 4, 5, 6
TYPEDEF, VOLATILE, CONST, RESTRICT, FUNC, FUNC_PROTO, TYPE_TAG = 8, 9, 10, 11, 12, 13, 18
_QUALIFIERS = (TYPEDEF, VOLATILE, CONST, RESTRICT, TYPE_TAG)
# After a type's three words come this many more, and this many for each of its members.
_EXTRA_WORDS = {1: 1, ARRAY: 3, 14: 1, 17: 1}
_MEMBER_WORDS = {STRUCT: 3, UNION: 3, ENUM: 2, FUNC_PROTO: 2, 15: 3, 19: 3}
_HEADER = struct.Struct("=HBBIIIII")


class Btf:
    """vmlinux's types, or a module's on top of `base`."""

    def __init__(self, content: bytes, base: Btf | None = None) -> None:
        if len(content) < _HEADER.size or _HEADER.unpack_from(content)[0] != 0xEB9F:
            raise Refused("The kernel's BTF is not readable", "Report this with the kernel's version")
        _, _, _, start, types_at, types_length, strings_at, strings_length = _HEADER.unpack_from(content)
        self._base = base
        self._first_id: int = base._first_id + len(base._positions) if base else 1
        self._first_string: int = len(base._strings) if base else 0
        self._strings: bytes = content[start + strings_at : start + strings_at + strings_length]
        self._words = words = array("I", content[start + types_at : start + types_at + types_length])
        self._positions: list[int] = []
        self._named: dict[tuple[int, bytes], list[int]] = {}
        position = 0
        while position < len(words):
            kind, members = words[position + 1] >> 24 & 0x1F, words[position + 1] & 0xFFFF
            if kind in (STRUCT, ENUM, TYPEDEF, FUNC):
                name = b"" if kind == ENUM else self._string(words[position])
                self._named.setdefault((kind, name), []).append(self._first_id + len(self._positions))
            self._positions.append(position)
            position += 3 + _EXTRA_WORDS.get(kind, 0) + members * _MEMBER_WORDS.get(kind, 0)

    def member(self, path: str) -> tuple[int, int] | None:
        """The offset and size in bytes of `struct.member.member`. Bit fields are not found."""
        found = self.bit_offset(path, bit_fields=False)
        return found and (found[0] // 8, self._size(found[1]))

    def bit_offset(self, path: str, bit_fields: bool = True) -> tuple[int, int] | None:
        """With the member's type."""
        name, *members = path.split(".")
        for type_id in self._find(STRUCT, name):
            bits = 0
            for member in members:
                found = self._member(type_id, member.encode(), bit_fields)
                if found is None:
                    break
                bits, type_id = bits + found[0], found[1]
            else:
                return bits, type_id
        return None

    def enumerator(self, name: str) -> int | None:
        for type_id in self._find(ENUM, ""):
            for name_at, value in self._members(type_id):
                if self._string(name_at) == name.encode():
                    return value
        return None

    def function(self, name: str) -> tuple[int, int] | None:
        """The type id to attach to, and the number of arguments."""
        for type_id in self._find(FUNC, name):
            return type_id, len(self._members(self._type(type_id)[2]))
        return None

    def tracepoint(self, name: str) -> tuple[int, int] | None:
        for type_id in self._find(TYPEDEF, f"btf_trace_{name}"):
            prototype = self._type(self._plain(type_id))[2]
            return type_id, len(self._members(prototype)) - 1  # the first is the tracer's own
        return None

    def _find(self, kind: int, name: str) -> Iterator[int]:
        yield from self._named.get((kind, name.encode()), ())
        if self._base:
            yield from self._base._find(kind, name)

    def _string(self, offset: int) -> bytes:
        if self._base and offset < self._first_string:
            return self._base._string(offset)
        offset -= self._first_string
        return self._strings[offset : self._strings.index(0, offset)]

    def _type(self, type_id: int) -> tuple[int, int, int, array[int]]:
        """Kind, info word, size or target type, and the words that follow."""
        if self._base and type_id < self._first_id:
            return self._base._type(type_id)
        at = self._positions[type_id - self._first_id]
        info = self._words[at + 1]
        kind = info >> 24 & 0x1F
        extra = _EXTRA_WORDS.get(kind, 0) + (info & 0xFFFF) * _MEMBER_WORDS.get(kind, 0)
        return kind, info, self._words[at + 2], self._words[at + 3 : at + 3 + extra]

    def _members(self, type_id: int) -> list[array[int]]:
        kind, _, _, words = self._type(type_id)
        step = _MEMBER_WORDS[kind]
        return [words[at : at + step] for at in range(0, len(words), step)]

    def _plain(self, type_id: int) -> int:
        while self._type(type_id)[0] in _QUALIFIERS:
            type_id = self._type(type_id)[2]
        return type_id

    def _member(self, type_id: int, name: bytes, bit_fields: bool) -> tuple[int, int] | None:
        type_id = self._plain(type_id)
        kind, info, _, _ = self._type(type_id)
        if kind not in (STRUCT, UNION):
            return None
        for name_at, member_type, bits in self._members(type_id):
            if info >> 31 and bits >> 24:
                if not bit_fields:
                    continue
                bits &= 0xFFFFFF
            if self._string(name_at) == name:
                return bits, member_type
            inner = None if name_at else self._member(member_type, name, bit_fields)
            if inner:
                return bits + inner[0], inner[1]
        return None

    def _size(self, type_id: int) -> int:
        kind, _, size, words = self._type(self._plain(type_id))
        if kind == ARRAY:
            return self._size(words[0]) * words[2]
        return 8 if kind == PTR else size
