"""Executables and libraries: the functions and source lines at their addresses."""

from __future__ import annotations

import ctypes
import os
import zlib
from collections.abc import Iterator
from typing import Any

from stallscope.collector.unwinder import libdw
from stallscope.collector.unwinder.demangling import demangled
from stallscope.collector.unwinder.elf import Headers, hexadecimal, read_headers
from stallscope.collector.unwinder.keeper_line import KeeperLine

Frame = tuple[str, str]  # a function and its location

# Every stack goes through these. Their DWARF takes 16 MB to read, and says nothing about the program.
_C_LIBRARY = ("libc.so", "libc-2", "libpthread", "ld-linux")
_MOST_NAMED = 4096  # addresses of one file that are remembered
_LONGEST_UNSIZED = 256  # bytes that a function with no size is taken to cover


class Binary:
    """What it has learnt outlasts `close`. It is opened again by way of the process that is being unwound."""

    def __init__(self, keeper: KeeperLine, key: int, name: str, descriptor: int | None = None) -> None:
        self._keeper, self.key, self.name = keeper, key, name
        self._descriptor, self._is_lent, self._may_read_debug = descriptor, descriptor is None, False
        self._dwfl = self._module = None
        self._find_debug = libdw.FindDebug(self._debug_file)
        self._callbacks = libdw.callbacks(libdw.find_elf, self._find_debug)
        self._functions: dict[int, str] = {}
        self._sources: dict[int, list[Frame]] = {}
        self._has_dwarf = False
        opened = self.descriptor()
        self.headers = Headers("", []) if opened is None else read_headers(opened)

    def descriptor(self) -> int | None:
        self._keeper.reading(self.key)
        if self._descriptor is None:
            self._may_read_debug, _, given = self._keeper.ask("file", self.key)
            self._descriptor = next(iter(given), None)
        return self._descriptor

    def load_into(self, dwfl: Any, bias: int) -> Any:
        """Its module there, or None."""
        if (descriptor := self.descriptor()) is None:
            return None
        return libdw.open_module(dwfl, descriptor, self.headers.start + bias, self.headers.end + bias)

    def close(self) -> None:
        if self._dwfl:
            libdw.end(self._dwfl)
        self._dwfl = self._module = None
        self._has_dwarf = False
        if self._is_lent and self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def frames(self, address: int, is_return: bool, brief: bool) -> list[Frame]:
        """Inlined functions first. If `brief`, no DWARF is read."""
        brief = brief or self.name.startswith(_C_LIBRARY)
        inside, place = address - is_return, f"{self.name}+{address:#x}"
        if len(self._functions) > _MOST_NAMED:
            self._functions, self._sources = {}, {}
        if inside not in self._functions:
            self._functions[inside] = self._function_at(inside)
        if not brief and inside not in self._sources:
            self._sources[inside] = list(self._sources_at(inside))
        *inlined, (declared, line) = (not brief and self._sources[inside]) or [("", "")]
        build = f"@{self.headers.build_id}" * bool(self.headers.build_id)
        function = self._functions[inside] or declared or f"{self.name}{build}+{address:#x}"
        return [*((name, f"{place}{at} (inlined)") for name, at in inlined), (function, place + line)]

    def exports(self, prefix: bytes) -> dict[str, int]:
        """The addresses of the symbols whose names begin so."""
        module, symbol, address = self._opened(), libdw.Symbol(), ctypes.c_uint64()
        # Global symbols come last.
        places = range(max(0, libdw.first_global_symbol(module)), libdw.symbol_count(module))
        names = (libdw.symbol(module, place, symbol, address, None, None, None) or b"" for place in places)
        return {demangled(name): address.value for name in names if name.startswith(prefix)}

    def _opened(self) -> Any:
        if not self._dwfl:
            self._dwfl = libdw.begin(self._callbacks)
            self._module = self.load_into(self._dwfl, 0)
        self._keeper.reading(-self.key if self._may_read_debug else self.key)
        return self._module

    def _function_at(self, address: int) -> str:
        offset, symbol = ctypes.c_uint64(), libdw.Symbol()
        found = libdw.symbol_at(
            self._opened(), address, ctypes.byref(offset), ctypes.byref(symbol), *[None] * 3
        )
        # In a stripped file, the nearest symbol is seldom the right one.
        length = symbol.size or _LONGEST_UNSIZED * (symbol.info & 0xF == libdw.STT_FUNC)
        return demangled(found) if found and offset.value < length else ""

    def _sources_at(self, address: int) -> Iterator[Frame]:
        """Each function that is inlined there and then the one that they are in, with their lines."""
        module, bias, number = self._opened(), ctypes.c_uint64(), ctypes.c_int()
        if not module or not self._may_read_debug:
            return
        self._has_dwarf = True
        if not (unit := libdw.unit_at(module, address, bias)):
            return
        line = libdw.line_at(module, address)
        at = _line(line and libdw.line_info(line, None, number, None, None, None), number.value)
        files, name = ctypes.c_void_p(), ""
        libdw.source_files(unit, files, None)
        for scope in _scopes(unit, address - bias.value):
            if libdw.tag(scope) == libdw.TAG_SUBPROGRAM:
                name = _name(scope)
                break
            if libdw.tag(scope) == libdw.TAG_INLINED:
                yield _name(scope), at
                path = libdw.source_file(files, _number(scope, libdw.AT_CALL_FILE), None, None)
                at = _line(path, _number(scope, libdw.AT_CALL_LINE))
        yield name, at

    def _debug_file(self, module: int, *asked: Any) -> int:
        """libdw asks for its separate debug file, and then for any that this shares with others."""
        link, checksum, build_id = asked[4] or b"", asked[5], self.headers.build_id
        if not self._may_read_debug:
            return -1
        if self._has_dwarf and b"/" in link:
            bits, dwarf = ctypes.c_void_p(), libdw.dwarf_of(module, ctypes.c_uint64())
            build_id = hexadecimal(
                libdw.shared_debug_link(dwarf, ctypes.byref(ctypes.c_void_p()), bits), bits
            )
        chosen = -1
        for each in self._keeper.ask("debug files", self.key, build_id, os.fsdecode(link))[2]:
            if chosen < 0 and (
                read_headers(each).build_id == build_id if build_id else _crc(each) == checksum
            ):
                chosen = each
            else:
                os.close(each)
        return chosen


def _crc(descriptor: int) -> int:
    checksum = offset = 0
    while part := os.pread(descriptor, 1 << 20, offset):
        checksum, offset = zlib.crc32(part, checksum), offset + len(part)
    return checksum


def _scopes(unit: int, address: int) -> list[Any]:
    """Innermost first. libdw's first answer follows an inlined function to where it was defined."""
    innermost, around = ctypes.POINTER(libdw.Die)(), ctypes.POINTER(libdw.Die)()
    count = libdw.scopes_around(innermost, around) if libdw.scopes_at(unit, address, innermost) > 0 else 0
    found = [libdw.Die.from_buffer_copy(around[index]) for index in range(count)]
    libdw.free(innermost)
    libdw.free(around)
    return found


def _name(scope: Any) -> str:
    for kind in (libdw.AT_LINKAGE_NAME, libdw.AT_MIPS_LINKAGE_NAME, libdw.AT_NAME):
        if name := libdw.as_text(libdw.attribute(scope, kind, _room := libdw.Attribute())):
            return demangled(name)
    return ""


def _number(scope: Any, kind: int) -> int:
    number, room = ctypes.c_uint64(), libdw.Attribute()
    libdw.as_number(libdw.attribute(scope, kind, room), number)
    return number.value


def _line(path: bytes | None, number: int) -> str:
    return f" {os.path.basename(path).decode(errors='backslashreplace')}:{number}" if path and number else ""
