"""A symbol's name as its programmer wrote it."""

from __future__ import annotations

import ctypes
import re

from stallscope.collector.unwinder import libdw
from stallscope.collector.unwinder.rust_names import rust_path

_demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
_demangle.restype, _demangle.argtypes = ctypes.c_void_p, [ctypes.c_char_p, *[ctypes.c_void_p] * 3]

# A symbol's version, and what the compiler adds to the name of a part or a copy of a function.
_SUFFIX = re.compile(rb"(?<=.)(@|\.(isra|constprop|part|cold|lto_priv|localalias|llvm|__uniq|abi0)\b).*")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"(?:(?<!\w)_)?\$(LT|GT|LP|RP|RF|BP|SP|C|u[0-7][0-9a-f])\$")
_RUST_ESCAPES = {"LT": "<", "GT": ">", "LP": "(", "RP": ")", "RF": "&", "BP": "*", "SP": "@", "C": ","}


def demangled(symbol: bytes) -> str:
    symbol = _SUFFIX.sub(b"", symbol)
    if symbol.startswith(b"_Z") and (text := _demangle(symbol, None, None, None)):
        symbol = ctypes.string_at(text)
        libdw.free(text)
    if symbol.startswith(b"_R") and symbol.isascii() and (path := rust_path(symbol.decode())):
        return path
    name, is_rust = _RUST_HASH.subn("", symbol.decode(errors="backslashreplace"))
    return _RUST_ESCAPE.sub(_unescaped, name).replace("..", "::") if is_rust else name


def _unescaped(escape: re.Match[str]) -> str:
    return _RUST_ESCAPES.get(escape[1]) or chr(int(escape[1][1:], 16))
