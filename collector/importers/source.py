"""A file's lines, whatever it went through on its way: gzip, Windows, JSON or a systrace page."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import shlex
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Protocol

from stallscope.collector.importers import wrappers
from stallscope.collector.importers.lines import LONGEST_LINE, Lines
from stallscope.common.errors import StallscopeError

CHUNK_BYTES = 1 << 20

_PIPED = " | stallscope import -"
_BINARY = {
    (b"PERFILE2", b"2ELIFREP"): ("perf.data", "perf script --header --ns --show-lost-events -i {}" + _PIPED),
    (b"\x17\x08Dtracing",): ("trace.dat", "trace-cmd report -t -l -i {}" + _PIPED),
    (b"\x28\xb5\x2f\xfd",): ("zstd", "zstdcat {}" + _PIPED),
    (b"\xfd7zXZ\0",): ("xz", "xzcat {}" + _PIPED),
    (b"BZh91AY",): ("bzip2", "bzcat {}" + _PIPED),
    (b"PK\3\4",): ("zip", "unzip -p {}" + _PIPED),
    (b"TRACE:\nx\x9c", b"TRACE:\nx\x01"): ("atrace -z", "tail -c +8 {} | pigz -dz" + _PIPED),
}
_CONTROL = re.compile(rb"[\0-\x08]")
# Only at a line's ends, because one further in may be part of a name.
_COLOUR = re.compile(rb"^(?:\x1b\[[0-9;]*[mK]){1,4}|(?:\x1b\[[0-9;]*[mK]){1,4}$", re.MULTILINE)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_lines(file: Readable, name: str) -> Iterator[Lines]:
    try:
        blocks = _blocks(file)
        opening = next(blocks, b"")
        if opening.startswith(b"\x1f\x8b"):
            blocks = _blocks(gzip.GzipFile(fileobj=_Joined(chain([opening], blocks))))
            opening = next(blocks, b"")
        if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
            blocks = (
                text.encode() for text in codecs.iterdecode(chain([opening], blocks), "utf-16", "replace")
            )
            opening = next(blocks, b"")
        opening = opening.removeprefix(codecs.BOM_UTF8)
        _refuse_binary(opening, name)
        if wrappers.JSON.match(opening):
            blocks = _blocks(io.BytesIO(wrappers.inside_json(chain([opening], blocks), name)))
            opening = next(blocks)
        chunks = _split(
            chain([opening], blocks), b"\r" if b"\n" not in opening and b"\r" in opening else b"\n"
        )
        in_string = bool(wrappers.STRING.match(opening))
        if in_string or wrappers.PAGE.match(opening):
            chunks = wrappers.inside_page(chunks, name, in_string)
        yield from chunks
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise StallscopeError(
            f"{name} is a damaged gzip file ({error})",
            f"Copy it again, or import what is left with: zcat {shlex.quote(name)}{_PIPED}",
        ) from error
    except OSError as error:
        raise StallscopeError(f"Can't read {name}: {error.strerror or error}") from error


def _blocks(file: Readable) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


class _Joined(io.RawIOBase):
    """Blocks as a file again, since a pipe can't be rewound after a look at its start."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._block = blocks, io.BytesIO()

    def read(self, size: int = -1, /) -> bytes:
        if not (data := self._block.read(size)):
            self._block = io.BytesIO(next(self._blocks, b""))
            data = self._block.read(size)
        return data


def _refuse_binary(opening: bytes, name: str) -> None:
    for magics, (kind, command) in _BINARY.items():
        if opening.startswith(magics):
            raise StallscopeError(
                f"{name} is a binary {kind} file", f"Convert it with: {command.format(shlex.quote(name))}"
            )
    if 50 * len(_CONTROL.findall(opening, 0, 1024)) > min(len(opening), 1024):
        raise StallscopeError(
            f"{name} is binary, and not a text trace",
            f"If it is a Perfetto trace, convert it with: traceconv systrace {shlex.quote(name)}{_PIPED}",
        )


def _split(blocks: Iterator[bytes], end: bytes) -> Iterator[Lines]:
    number, rest = 1, b""
    for block in blocks:
        if b"\r" in block or b"\r" in rest:
            # Twice, because adb shell doubles the CR.
            block = (rest + block).replace(end, b"\n").replace(b"\r\n", b"\n").replace(b"\r\n", b"\n")
            rest = b""
        if whole := block.rfind(b"\n") + 1:
            text, rest = rest + memoryview(block)[:whole], block[whole : whole + LONGEST_LINE]
        else:
            text, rest = b"", (rest + block)[:LONGEST_LINE]
        if text:
            chunk = Lines(number, _COLOUR.sub(b"", text) if b"\x1b" in text else text)
            number += chunk.count
            yield chunk
    if rest:
        yield Lines(number, rest + b"\n", cut=True)
