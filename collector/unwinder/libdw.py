"""The parts of elfutils' libdw and libelf that are used. Importing raises OSError if they are too old."""

from __future__ import annotations

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_size_t, c_ssize_t, c_uint
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from ctypes import c_void_p as pointer
from typing import Any

_library = ctypes.CDLL("libdw.so.1")

ELF_C_READ_MMAP, PT_LOAD, PF_X, STT_FUNC = 8, 1, 1, 2
TAG_INLINED, TAG_SUBPROGRAM = 0x1D, 0x2E
AT_NAME, AT_CALL_FILE, AT_CALL_LINE, AT_LINKAGE_NAME, AT_MIPS_LINKAGE_NAME = 0x03, 0x58, 0x59, 0x6E, 0x2007


class Segment(ctypes.Structure):
    _fields_ = (
        *((name, u32) for name in ("type", "flags")),
        *((name, u64) for name in ("offset", "address", "physical", "file_bytes", "bytes", "alignment")),
    )


class Symbol(ctypes.Structure):
    _fields_ = (
        ("name", u32),
        ("info", ctypes.c_uint8),
        ("other", ctypes.c_uint8 * 3),
        ("value", u64),
        ("size", u64),
    )


Die = Attribute = u64 * 4
FindElf = CFUNCTYPE(c_int, pointer, pointer, c_char_p, u64, pointer, POINTER(pointer))
FindDebug = CFUNCTYPE(c_int, pointer, pointer, c_char_p, u64, c_char_p, c_char_p, u32, pointer)
NextThread = CFUNCTYPE(c_int, pointer, pointer, pointer)
GetThread = CFUNCTYPE(c_bool, pointer, c_int, pointer, pointer)
ReadMemory = CFUNCTYPE(c_bool, pointer, u64, POINTER(u64), pointer)
SetRegisters = CFUNCTYPE(c_bool, pointer, pointer)
OnFrame = CFUNCTYPE(c_int, pointer, pointer)


def callbacks(*functions: Any) -> Any:
    """A table for dwfl_begin or dwfl_attach_state. The functions must outlive its use."""
    return (pointer * 6)(*(function and ctypes.cast(function, pointer) for function in functions))


def _function(name: str, result: Any, *arguments: Any) -> Any:
    try:
        return CFUNCTYPE(result, *arguments)((name, _library))
    except AttributeError:
        raise OSError(f"libdw has no {name}") from None


_function("elf_version", c_uint, c_uint)(1)
free = _function("free", None, pointer)
elf_begin = _function("elf_begin", pointer, c_int, c_int, pointer)
elf_end = _function("elf_end", c_int, pointer)
segment_count = _function("elf_getphdrnum", c_int, pointer, POINTER(c_size_t))
segment = _function("gelf_getphdr", pointer, pointer, c_int, POINTER(Segment))
build_id = _function("dwelf_elf_gnu_build_id", c_ssize_t, pointer, POINTER(pointer))
shared_debug_link = _function("dwelf_dwarf_gnu_debugaltlink", c_ssize_t, pointer, pointer, POINTER(pointer))

begin = _function("dwfl_begin", pointer, pointer)
end = _function("dwfl_end", None, pointer)
report_begin_add = _function("dwfl_report_begin_add", None, pointer)
report_module = _function("dwfl_report_module", pointer, pointer, c_char_p, u64, u64)
report_end = _function("dwfl_report_end", c_int, pointer, pointer, pointer)
elf_of = _function("dwfl_module_getelf", pointer, pointer, POINTER(u64))

attach_state = _function("dwfl_attach_state", c_bool, pointer, pointer, c_int, pointer, pointer)
set_registers = _function("dwfl_thread_state_registers", c_bool, pointer, c_int, c_uint, pointer)
set_pc = _function("dwfl_thread_state_register_pc", None, pointer, u64)
frames_of_thread = _function("dwfl_getthread_frames", c_int, pointer, c_int, OnFrame, pointer)
frame_pc = _function("dwfl_frame_pc", c_bool, pointer, POINTER(u64), pointer)
frame_register = _function("dwfl_frame_reg", c_int, pointer, c_uint, POINTER(u64))  # from 0.188

symbol_at = _function("dwfl_module_addrinfo", c_char_p, pointer, u64, *[pointer] * 5)
symbol_count = _function("dwfl_module_getsymtab", c_int, pointer)
first_global_symbol = _function("dwfl_module_getsymtab_first_global", c_int, pointer)
symbol = _function(
    "dwfl_module_getsym_info", c_char_p, pointer, c_int, POINTER(Symbol), POINTER(u64), *[pointer] * 3
)
dwarf_of = _function("dwfl_module_getdwarf", pointer, pointer, POINTER(u64))
line_at = _function("dwfl_module_getsrc", pointer, pointer, u64)
line_info = _function("dwfl_lineinfo", c_char_p, pointer, pointer, POINTER(c_int), *[pointer] * 3)
unit_at = _function("dwfl_module_addrdie", pointer, pointer, u64, POINTER(u64))
scopes_at = _function("dwarf_getscopes", c_int, pointer, u64, POINTER(POINTER(Die)))
scopes_around = _function("dwarf_getscopes_die", c_int, pointer, POINTER(POINTER(Die)))
tag = _function("dwarf_tag", c_int, pointer)
attribute = _function("dwarf_attr_integrate", pointer, pointer, c_uint, pointer)
as_text = _function("dwarf_formstring", c_char_p, pointer)
as_number = _function("dwarf_formudata", c_int, pointer, POINTER(u64))
source_files = _function("dwarf_getsrcfiles", c_int, pointer, POINTER(pointer), pointer)
source_file = _function("dwarf_filesrc", c_char_p, pointer, c_size_t, pointer, pointer)


_offered: list[int] = []  # the descriptor of the module that is being opened


def _find_elf(*asked: Any) -> int:
    """libdw's own mapping would be writable, and so count whole against the limit of memory."""
    if not _offered:
        return -1
    descriptor = _offered.pop()
    asked[-1][0] = elf_begin(descriptor, ELF_C_READ_MMAP, None)
    return descriptor


find_elf = FindElf(_find_elf)


def open_module(dwfl: int, descriptor: int, start: int, end: int) -> int | None:
    """It takes a copy of the descriptor. The first of the callbacks must be `find_elf`."""
    report_begin_add(dwfl)
    module: int | None = report_module(dwfl, b"%x" % start, start % 2**64, end % 2**64)
    report_end(dwfl, None, None)
    _offered.append(os.dup(descriptor))
    is_open = module and elf_of(module, u64())
    if _offered:
        os.close(_offered.pop())
    return module if is_open else None
