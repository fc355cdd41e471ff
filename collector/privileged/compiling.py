"""Turns probes' C into bytecode, with bcc."""

from __future__ import annotations

import os
import struct
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

from . import bpf
from .spec import ProbeSpec, Refused, denied

STUBS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "stubs")
_PLACEHOLDER = 0x5CA1AB1E
_INSTRUCTION = struct.Struct("=BBhi")  # operation, registers, offset, value
_LOAD_WIDE, _IS_MAP = 0x18, 1


class Source(NamedTuple):
    text: bytes
    flags: list[str]
    functions: list[str]
    maps: list[str]


class Unit(TypedDict):
    """The bytecode names a map by the descriptor that it had in the compiler."""

    code: dict[str, str]  # by function, in hexadecimal
    shapes: list[tuple[int, bpf.MapShape]]
    named: dict[str, int]


def source_of(specs: list[ProbeSpec], values: dict[str, int], functions: set[str]) -> Source:
    # BCC rewrites map calls only in its main file, so the sources are joined rather than included.
    # Headers go first: one probe's header may hook into another's program.
    paths = list(dict.fromkeys(path for spec in specs for path in spec["sources"]))
    text = b""
    for path in sorted(paths, key=lambda path: not path.endswith(".h")):
        with open(path, "rb") as file:
            text += b'#line 1 "%s"\n%s' % (os.path.basename(path).encode(), file.read())
    defines = {**values, "PAGE_SIZE": os.sysconf("SC_PAGESIZE"), f"MACHINE_{os.uname().machine}": 1}
    defines["CONSTANT_PLACEHOLDER"] = _PLACEHOLDER
    flags = ["-w", *(f"-D{name}={value}" for name, value in defines.items())]
    return Source(text, flags, sorted(functions), [name for spec in specs for name in spec["maps"]])


def compile_unit(source: Source) -> tuple[Unit, dict[int, int]]:
    """With the maps that bcc made. Raises ImportError if this Python has no bcc that works."""
    try:
        from bcc import BPF
        from bcc.libbcc import lib
    except OSError as error:
        raise ImportError(error) from None
    module = _run_compiler(BPF, source)
    code = {function: module.dump_func(function) for function in source.functions}
    named = {name: lib.bpf_table_fd(module.module, name.encode()) for name in source.maps}
    used = {*named.values(), *(number for each in code.values() for _, number in _map_loads(each))}
    shapes = [(number, bpf.shape_of(number)) for number in sorted(used)]
    unit = Unit(code={function: each.hex() for function, each in code.items()}, shapes=shapes, named=named)
    return unit, {number: os.dup(number) for number in used}


def _run_compiler(compiler: Any, source: Source) -> Any:
    os.environ["BCC_KERNEL_SOURCE"] = STUBS
    with tempfile.TemporaryFile() as diagnostics:
        stderr = os.dup(2)
        os.dup2(diagnostics.fileno(), 2)
        try:
            return compiler(text=source.text, cflags=source.flags)
        except Exception:  # BCC raises nothing more specific
            diagnostics.seek(0)
            lines = diagnostics.read().decode(errors="replace").splitlines()
            first = next((line for line in lines if "error" in line or "could not" in line), "no message")
            if "could not open bpf map" in first:
                raise denied(f"The kernel refused a map ({first})") from None
            raise Refused(f"bcc could not compile it ({first})", "Use bcc 0.26 or later") from None
        finally:
            os.dup2(stderr, 2)


def linked(unit: Unit, function: str, maps: dict[int, int], constant: int | None) -> bytes:
    """Its code, for these maps and with its constant filled in."""
    code = bytearray.fromhex(unit["code"][function])
    for at, number in list(_map_loads(bytes(code))):
        struct.pack_into("=i", code, at + 4, maps[number])
    if constant is not None:
        code = code.replace(_PLACEHOLDER.to_bytes(4, "little"), constant.to_bytes(4, "little"))
    return bytes(code)


def _map_loads(code: bytes) -> Iterator[tuple[int, int]]:
    for index, (operation, registers, _, value) in enumerate(_INSTRUCTION.iter_unpack(code)):
        if operation == _LOAD_WIDE and registers >> 4 == _IS_MAP:
            yield index * _INSTRUCTION.size, value
