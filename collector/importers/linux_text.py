"""The lines of ftrace, trace-cmd, systrace and `perf script`: who and where, when, then the event."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from stallscope.collector.core.events import NO_CPU, join, take
from stallscope.collector.importers import _native, records
from stallscope.collector.importers.gaps import Gaps
from stallscope.collector.importers.instances import Instances
from stallscope.collector.importers.lines import Lines
from stallscope.collector.importers.sparse import sparse_zeros
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.tracepoints import vocabulary
from stallscope.common.prefetch import mapped_ahead
from stallscope.schemas.rows import Array, printable

_CHUNKS_AHEAD = 8  # the sorter takes as long as that for a block
# As in native/lines.h.
_LINE = np.dtype([("body", "<i4"), ("end", "<i4"), ("instance", "<i2"), ("is_remark", "<i2")])


@dataclass(frozen=True)
class Dialect:
    name: str
    number: int  # in native/heads.h

    def reads(self, line: bytes, ticking: bool = False) -> bool:
        """`ticking` asks for a line whose clock does not count seconds."""
        return _native.has_front(line, self.number, ticking)


DIALECTS = (Dialect("ftrace", 0), Dialect("ftrace", 1), Dialect("perf", 2))

_LOST = re.compile(
    rb"\s*+(?:(?P<prefix>.{1,255}?): *)??"
    rb"(?:CPU:(?P<cpu>\d{1,4}) \[(?:LOST )?(?:(?P<count>\d{1,15}) )?EVENTS(?: DROPPED)?\]"
    rb"|#+ CPU (?P<wrapped>\d{1,4}) buffer started)"
)
_OVERWRITTEN = re.compile(rb"# entries-in-buffer/entries-written: (\d{1,15})/(\d{1,15})")
_HEADER = re.compile(rb"# (hostname|os release|arch) : (\S{1,200})")
_PERF_CLOCK = re.compile(rb"# reference time: .* = (\d{1,10}\.\d{1,9}) \(TOD\) = (\d{1,10}\.\d{1,9}) ")
_ONLINE = re.compile(rb"(?:# nrcpus online : |\s*cpus=|#.*#P:)(\d{1,4})")
# One id or more for each CPU.
_PERF_IDS = re.compile(rb"# event : name = sched:sched_switch.*? id = \{([\d, ]+)\}")
_ANDROID_CLOCK = re.compile(rb"trace_event_clock_sync: realtime_ts=(\d{12,13})\s*$")
# Comments, trace-cmd's remarks, and the frames of a stack below an event.
_HARMLESS = re.compile(
    rb"\s*+(?:$|#|=> |[0-9a-f]{4,16} .*\(.*\)\s*$|(?:.{1,255}?: +)?(?:cpus=\d|version = \d|CPU \d+ is empty))"
    rb"|\t\s*[0-9a-f]+ "
)


class LinuxParser:
    def __init__(self, dialect: Dialect, survey: Survey) -> None:
        self._dialect, self._survey = dialect, survey
        self._instances, self._gaps = Instances(), Gaps()
        self._words = vocabulary(survey.names, self._instances), sparse_zeros(_native.WORD_CACHE_BYTES)
        self._next_instance = self._overwritten = 0

    def parse(self, chunks: Iterable[Lines]) -> Iterator[Array]:
        yield from starmap(self._completed, mapped_ahead(self._read, chunks, _CHUNKS_AHEAD))
        yield self._gaps.finish()

    def _read(self, chunk: Lines) -> tuple[Lines, Array, Array]:
        parsed, lines = np.empty(chunk.count, records.RECORD), np.empty(chunk.count, _LINE)
        _native.read_lines(chunk.text, chunk.first, self._dialect.number, *self._words, parsed, lines)
        return chunk, parsed, lines

    def _completed(self, chunk: Lines, parsed: Array, lines: Array) -> Array:
        """Reads the lines that are no events, and leaves them out."""
        kind, cpu = np.ascontiguousarray(parsed["kind"]), np.ascontiguousarray(parsed["cpu"])
        timed, unreadable, markers = cpu != NO_CPU, kind == records.UNREADABLE, {}
        for row in np.flatnonzero(lines["is_remark"]).tolist():
            line = chunk.lines[row]
            # Most lines of a trace with stacks come here, and the pattern is slow to fail.
            if b"CPU" in line and (marker := _LOST.match(line)):
                markers[row] = marker
            unreadable[row] = not (row in markers or self._read_remark(line))
        instances = self._instances_of(lines, markers)
        self._survey.damage.add(chunk, timed, unreadable)
        self._read_android_clock(chunk, parsed, lines)
        switches = np.flatnonzero(kind == records.SWITCH)
        self._instances.add_switches(instances.take(switches), cpu.take(switches))
        gaps = self._gaps.add(parsed, timed, instances, self._losses(parsed, kind, markers))
        kept = (kind != records.UNREADABLE) & (kind != records.LOST)
        if not kept.all():
            parsed = take(parsed, np.flatnonzero(kept))
        return join([parsed, gaps]) if len(gaps) else parsed

    def _instances_of(self, lines: Array, markers: dict[int, re.Match[bytes]]) -> Array:
        implied = np.zeros(len(lines) + 1, np.int64)  # the last is for the next chunk's first line
        implied[0] = self._next_instance
        for row, marker in markers.items():
            # trace-cmd prints one name for a marker and the event below it.
            implied[row : row + 2] = self._instances.number(marker["prefix"] or b"")
        self._next_instance = int(implied[-1])
        return np.where(lines["instance"] < 0, implied[:-1], lines["instance"])

    def _read_remark(self, line: bytes) -> bool:
        if found := _ONLINE.match(line):
            self._survey.online_cpus = int(found[1])
        if not line.startswith(b"#"):
            return bool(_HARMLESS.match(line))
        if found := _OVERWRITTEN.match(line):
            self._overwritten = max(0, int(found[2]) - int(found[1]))
        elif found := _HEADER.match(line):
            self._survey.header[found[1].decode()] = printable(found[2])
        elif found := _PERF_IDS.match(line):
            self._survey.opened_cpus += found[1].count(b",") + 1
        elif found := _PERF_CLOCK.match(line):
            self._survey.clock_offset = _seconds(found[1]) - _seconds(found[2])
        return True

    def _read_android_clock(self, chunk: Lines, parsed: Array, lines: Array) -> None:
        if self._survey.clock_offset is None and (code := self._survey.names.get(b"tracing_mark_write")):
            markers = (parsed["kind"] == records.SKIPPED) & (parsed["name"] == code)
            for row in np.flatnonzero(markers).tolist():
                if found := _ANDROID_CLOCK.search(chunk.text, lines["body"][row], lines["end"][row]):
                    self._survey.clock_offset = int(found[1]) * 10**6 - int(parsed["time"][row])
                    return

    def _losses(
        self, parsed: Array, kind: Array, markers: dict[int, re.Match[bytes]]
    ) -> dict[int, tuple[int, int]]:
        """By row, the CPU and how many of its events were lost."""
        rows = np.flatnonzero(kind == records.LOST).tolist()
        losses = {row: (int(parsed["cpu"][row]), int(parsed["ref"][row])) for row in rows}
        for row, marker in markers.items():
            count = int(marker["count"] or 1)
            if marker["wrapped"]:  # only the header counts what the ring overwrote, for all CPUs together
                count, self._overwritten = max(1, self._overwritten), 0
            losses[row] = int(marker["cpu"] or marker["wrapped"]), count
        return losses


def _seconds(text: bytes) -> int:
    whole, _, fraction = text.partition(b".")
    return int(whole + fraction.ljust(9, b"0"))
