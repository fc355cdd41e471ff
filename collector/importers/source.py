"""A file's lines, whatever it went through on its way: gzip, Windows, or a systrace page."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import shlex
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Protocol

import numpy as np

from stallscope.schemas.errors import StallscopeError

CHUNK_BYTES = 1 << 20
LONGEST_LINE = 1 << 20  # the rest of a longer one is dropped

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
_PAGE = re.compile(rb"\s*(?:<!doctype html|<html)", re.IGNORECASE)
_DATA_BEGINS = re.compile(rb'<script class="trace-data"[^>]*>')


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Lines:
    first: int  # the first one's number in the file
    text: bytes  # each ends in a newline
    cut: bool = False  # whether the last had none in the file

    @cached_property
    def lines(self) -> list[bytes]:
        return self.text.split(b"\n")[:-1]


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
        chunks = _split(
            chain([opening], blocks), b"\r" if b"\n" not in opening and b"\r" in opening else b"\n"
        )
        yield from _inside_page(chunks) if _PAGE.match(opening) else chunks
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
        text = rest + block
        if b"\r" in text:
            # Twice, because adb shell doubles the CR.
            text = text.replace(end, b"\n").replace(b"\r\n", b"\n").replace(b"\r\n", b"\n")
        whole = text.rfind(b"\n") + 1
        text, rest = text[:whole], text[whole : whole + LONGEST_LINE]
        if text:
            yield Lines(number, _COLOUR.sub(b"", text) if b"\x1b" in text else text)
            ends = np.frombuffer(text, np.uint8) == ord("\n")  # bytes.count is slower
            number += int(np.count_nonzero(ends))
    if rest:
        yield Lines(number, rest + b"\n", cut=True)


def _inside_page(chunks: Iterator[Lines]) -> Iterator[Lines]:
    """A systrace page's ftrace text. Its viewer and its other data become blank lines."""
    inside = undecided = False
    for chunk in chunks:
        kept = []
        for line in chunk.lines:
            if not inside and (begins := _DATA_BEGINS.search(line)):
                inside, undecided, line = True, True, line[begins.end() :]
            if undecided and line.strip():
                undecided, inside = False, not line.lstrip().startswith((b"{", b"[", b"PROCESS DUMP"))
            # Only at the end of a line, because a thread can be called </script>.
            closes = line.rstrip().endswith(b"</script>")
            kept.append(line.rstrip().removesuffix(b"</script>") if inside else b"")
            inside = inside and not closes
        if any(kept):
            yield Lines(chunk.first, b"\n".join([*kept, b""]))
