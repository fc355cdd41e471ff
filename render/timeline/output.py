"""Chooses a timeline's format, and writes it to its file or to standard output."""

from __future__ import annotations

import io
import itertools
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, TextIO

from stallscope.analysis.timeline.build import MAX_SPANS, timeline
from stallscope.analysis.timeline.result.listing import Listing
from stallscope.analysis.timeline.result.model import Timeline
from stallscope.cli.embedding import json_stream
from stallscope.cli.report_command import Request
from stallscope.common import units
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import counted, listed, plain
from stallscope.render.data import write_csv, write_json
from stallscope.render.timeline.html import write_html
from stallscope.render.timeline.ktr import write_ktr
from stallscope.render.timeline.perfetto import definitions, write_perfetto
from stallscope.render.timeline.table import write_table

EXTENSIONS = {
    ".html": "html",
    ".htm": "html",
    ".pftrace": "perfetto",
    ".perfetto-trace": "perfetto",
    ".perfetto": "perfetto",
    ".pb": "perfetto",
    ".ktr": "ktr",
    ".json": "json",
    ".csv": "csv",
    ".txt": "table",
}
MAX_KTR_SPANS = 1_000_000  # its lines, several for each, are sorted in memory
MAX_DATA_ROWS = 250_000  # of JSON or CSV, which are built whole
_DRAWINGS = {"html": write_html, "perfetto": write_perfetto, "ktr": write_ktr}
_DRAWN_PROBES = ("sched", "irq", "priorities", "stacks", "workqueues")


def write_timeline(request: Request, path: Path | None) -> None:
    path = None if path == Path("-") else path
    format = _chosen_format(request.format, path)
    if format == "json" and path is None:
        _write_listing(_read(request, format), request, format, json_stream())
        return
    if format == "perfetto":
        definitions()
    # The file comes first, so that a trace is not made only to find that it cannot be kept.
    with _destination(path) as stream:
        found = _read(request, format)
        if format in _DRAWINGS:
            _DRAWINGS[format](found, stream)
        else:
            text = io.TextIOWrapper(stream, "utf-8", "backslashreplace") if path else sys.stdout
            _write_listing(found, request, format, text)
            text.flush()
            if isinstance(text, io.TextIOWrapper) and path:
                text.detach()
    for warning in found.warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)
    if path:
        intervals = counted(sum(len(host.intervals) for host in found.hosts), "interval")
        what = (
            f"{units.duration(found.end - found.start)} of {counted(len(found.hosts), 'host')}, {intervals}"
        )
        print(f"Wrote {plain(str(path))}: {what}", file=sys.stderr)


def _chosen_format(asked: str, path: Path | None) -> str:
    if path is None:
        if asked in ("html", "perfetto") and sys.stdout.isatty():
            raise UsageError(f"--format {asked} is not for a terminal", "Name a file with -o")
        return "table" if asked == "auto" else asked
    if asked == "auto" and path.suffix.lower() not in EXTENSIONS:
        raise UsageError(
            f"The name {path.name!r} does not say which format to write",
            "End it in .html, .pftrace, .ktr, .json, .csv or .txt, or give --format",
        )
    return EXTENSIONS[path.suffix.lower()] if asked == "auto" else asked


def _read(request: Request, format: str) -> Timeline:
    drawn, selection = format in _DRAWINGS, request.selection
    with request.open(detail=True) as store:
        found = timeline(
            store,
            selection if drawn else replace(selection, top=0),
            _DRAWN_PROBES if format in ("html", "perfetto") else ("sched",),
            MAX_KTR_SPANS if format == "ktr" else MAX_SPANS,
        )
    if format == "ktr" and len(found.hosts) > 1:
        raise UsageError(
            "A KTR file holds one host", f"Pick one with --host: {listed(host.name for host in found.hosts)}"
        )
    if format == "perfetto" and found.filtered:
        found.warnings.append("A Perfetto trace holds every thread, since its CPUs would otherwise seem idle")
    return found


def _write_listing(found: Timeline, request: Request, format: str, stream: TextIO) -> None:
    listing = Listing(found, request.selection.zone)
    count = min(request.selection.top or len(listing), len(listing))
    rows, omitted = itertools.islice(listing, count), len(listing) - count
    if format == "table":
        write_table(found, rows, omitted, stream)
        return
    if count > MAX_DATA_ROWS:
        raise StallscopeError(
            f"The range holds {count:,} switches, and the limit for {format} is {MAX_DATA_ROWS:,}",
            "Shorten the range, pick threads, or give --top",
        )
    report = {
        "range": found.range,
        "switches": list(rows),
        "omitted": {"switches": omitted},
        "warnings": found.warnings,
    }
    (write_json if format == "json" else write_csv)(report, stream)


@contextmanager
def _destination(path: Path | None) -> Iterator[BinaryIO]:
    """A file appears whole or not at all, and a failure leaves the one that was there."""
    if path is None:
        yield sys.stdout.buffer
        return
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".stallscope-{os.urandom(6).hex()}.partial")
    try:
        stream = partial.open("xb")
    except OSError as error:
        raise StallscopeError(f"Cannot write {path}: {error.strerror}", "Give -o another place") from error
    try:
        with stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
