"""ftrace text inside another file: a systrace page, or the JSON that Chrome and `systrace --json` write."""

from __future__ import annotations

import codecs
import json
import re
import shlex
from collections.abc import Iterator

from stallscope.collector.importers.lines import LONGEST_LINE, Lines
from stallscope.common.errors import StallscopeError

LARGEST_JSON = 256 << 20  # it is parsed whole
PAGE = re.compile(rb"\s*(?:<!doctype html|<html)", re.IGNORECASE)
STRING = re.compile(rb".*\\n\\\r?\n")  # a page's script string, copied out as it is
JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"')

_KEY = "systemTraceEvents"
_DATA_BEGINS = re.compile(rb'<script class="trace-data"[^>]*>')
_STRING_BEGINS = re.compile(rb'\s*(?:<script[^>]*>\s*)?var linuxPerfData = "')
_STRING_ENDS = re.compile(rb'";?\s*(?:</script>.*)?$')


def inside_json(blocks: Iterator[bytes], name: str) -> bytes:
    extract = f"jq -r .{_KEY} {shlex.quote(name)} | stallscope import -"
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > LARGEST_JSON:
            raise StallscopeError(
                f"{name} is JSON of over {LARGEST_JSON >> 20} MB", f"Take its ftrace text out with: {extract}"
            )
    try:
        # The hook drops each of the browser's own events as soon as it is parsed.
        text = json.loads(data.decode(errors="replace"), object_hook=lambda fields: fields.get(_KEY))
    except (ValueError, RecursionError) as error:
        raise StallscopeError(f"{name} is damaged JSON ({error})", "Copy or save it again") from error
    if not text or not isinstance(text, str):
        raise StallscopeError(
            f"{name} is JSON with no ftrace text in {_KEY}",
            "Record with system tracing on and its sched category; other JSON events are not read",
        )
    return text.encode(errors="replace")


def inside_page(chunks: Iterator[Lines], name: str, in_string: bool) -> Iterator[Lines]:
    """A systrace page's ftrace text. Its viewer and its other data become blank lines."""
    inside = undecided = False
    added = 0  # lines that the file has only as escapes
    for chunk in chunks:
        kept = []
        for line in chunk.lines:
            if not inside and not in_string and (begins := _STRING_BEGINS.match(line)):
                in_string, line = True, line[begins.end() :]
            if in_string:
                in_string = line.rstrip().endswith(b"\\") or not line.strip()
                kept.append(_unescaped(line, name))
                continue
            if not inside and (begins := _DATA_BEGINS.search(line)):
                inside, undecided, line = True, True, line[begins.end() :]
            if undecided and line.strip():
                undecided, inside = False, not line.lstrip().startswith((b"{", b"[", b"PROCESS DUMP"))
            # Only at the end of a line, because a thread can be called </script>.
            closes = line.rstrip().endswith(b"</script>")
            kept.append(line.rstrip().removesuffix(b"</script>") if inside else b"")
            inside = inside and not closes
        if any(kept):
            text = Lines(chunk.first + added, b"\n".join([*kept, b""]))
            added += len(text.lines) - len(kept)
            yield text


def _unescaped(line: bytes, name: str) -> bytes:
    """One line of the script string in which pages held their trace until 2014."""
    if len(line) > LONGEST_LINE - 100:
        raise StallscopeError(
            f"{name} holds its trace in one line of {LONGEST_LINE >> 20} MB or more",
            "Save the value of its linuxPerfData as text, and import that",
        )
    line = line.rstrip()
    line = line[:-1] if line.endswith(b"\\") else _STRING_ENDS.sub(b"", line)
    return codecs.escape_decode(line + b"\n", "replace")[0].removesuffix(b"\n").removesuffix(b"\n")
