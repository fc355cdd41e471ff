"""Text traces on their way into a store: opening them, showing progress, and saying what they held."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, tzinfo
from pathlib import Path
from typing import IO

from stallscope.collector.importers.detect import LONGEST_PREAMBLE_BYTES, read_trace
from stallscope.collector.importers.lines import Unreadable
from stallscope.collector.importers.trace import Trace
from stallscope.common import progress as report_progress
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import counted, listed, plain
from stallscope.common.times import iso_time
from stallscope.schemas.batch import Batch

QUIET_FOR_S = 3.0
LONG_FROM_BYTES = 2 * LONGEST_PREAMBLE_BYTES  # what is no trace has been refused by then
_REDRAW_S, _LOG_EVERY_S = 0.2, 5.0


class Progress:
    """One line on a terminal, and a line now and then in a log. A short import shows none."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + QUIET_FOR_S
        self._shown = False

    def show(self, text: str, at_once: bool = False) -> None:
        if report_progress.is_on():  # which has the terminal's line
            report_progress.doing(text)
        elif (now := time.monotonic()) >= self._due or (at_once and self._shown):
            self._due, self._shown = now + (_REDRAW_S if self._on_terminal else _LOG_EVERY_S), True
            sys.stderr.write(f"\r\x1b[K{plain(text)}" if self._on_terminal else f"{plain(text)}\n")
            sys.stderr.flush()

    def begin_step(self) -> None:
        """Waiting for the store does not make an import long."""
        if not self._shown:
            self._due = time.monotonic() + QUIET_FOR_S

    def clear(self) -> None:
        if self._shown and self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


class _Metered:
    def __init__(self, file: IO[bytes], name: str, progress: Progress, on_long: Callable[[], None]) -> None:
        self._file, self._name, self._progress, self._on_long = file, name, progress, on_long
        status = os.fstat(file.fileno())
        self._size, self._done = status.st_size * stat.S_ISREG(status.st_mode), 0

    def read(self, size: int, /) -> bytes:
        data = self._file.read(size)
        self._done += len(data)
        if self._done > LONG_FROM_BYTES:
            self._on_long()
        amount = f"{self._done / self._size:.0%}" if self._size else f"{self._done >> 20:,} MB"
        self._progress.show(f"Reading {self._name}: {amount}")
        return data


class TraceFile:
    """Read to its end when made. What it keeps on disk goes when `cleanup` closes.

    `on_long` is called, again and again, once it has proved to be a long trace.
    """

    def __init__(
        self, path: Path, zone: tzinfo, progress: Progress, cleanup: ExitStack, on_long: Callable[[], None]
    ) -> None:
        piped = str(path) == "-"
        if piped and (sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("Nothing is piped into standard input", "Name a file, or pipe a trace in")
        self.name, self._zone, self._progress = "Standard input" if piped else str(path), zone, progress
        try:
            with open(0 if piped else path, "rb", closefd=not piped) as file:
                scratch = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                self.trace: Trace = read_trace(
                    _Metered(file, self.name, progress, on_long), self.name, zone, scratch
                )
        except FileNotFoundError as error:
            raise StallscopeError(f"There is no file or directory {path}") from error
        except OSError as error:
            raise StallscopeError(f"Can't read {path}: {error.strerror}") from error

    def batches(self, host: str | None, start: int | None) -> Iterator[Batch]:
        trace = self.trace
        self._progress.begin_step()
        for batch in trace.batches(host, start):
            reached = int(batch.tables[0]["time"][0]) - batch.header.clock_offset_ns - trace.first
            self._progress.show(f"Accounting for {self.name}: {reached / (trace.last - trace.first + 1):.0%}")
            yield batch
        self._progress.show(f"Storing {self.name}", at_once=True)

    def notes(self, start: int | None) -> Iterator[str]:
        trace = self.trace
        held = ", ".join(f"{count:,} {what}" for what, count in trace.contents.items() if count)
        yield f"{plain(self.name)}: {trace.source}, {counted(trace.damage.lines, 'line')}: {held}"
        if trace.skipped:
            kinds = listed(f"{count:,} {event}" for event, count in trace.skipped.items())
            yield f"  Skipped {counted(sum(trace.skipped.values()), 'other event')}: {kinds}"
        if trace.not_recorded:
            yield f"  Not recorded: {', '.join(trace.not_recorded)}"
        yield from (f"  {advice}" for advice in trace.advice)
        if trace.lost:
            yield f"  The trace lost at least {counted(trace.lost, 'event')}; that time is stored as unknown"
        if trace.damage.inside.count:
            yield f"  Could not read {_shown(trace.damage.inside)}"
        if trace.damage.below.count:
            yield f"  Left out, below the last event, {_shown(trace.damage.below)}"
        if start is None and trace.clock_offset is None:
            yield "  It has no date, so its clock starts at 2000-01-01 UTC; --start places it"
        elif start is None and trace.source == "funccount":
            yield f"  Its times name no zone and were read as {self._zone}; --tz gives another"
        elif start is None:
            yield f"  It dates its own start to {iso_time(trace.first + (trace.clock_offset or 0), UTC)}"


def _shown(lines: Unreadable) -> str:
    first = "the first is line" if lines.count > 1 else "line"
    return f"{counted(lines.count, 'line')}; {first} {lines.number:,}: {plain(lines.text)}"
