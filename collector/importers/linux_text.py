"""The lines of ftrace, trace-cmd, systrace and `perf script`: who and where, when, then the event."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from stallscope.collector.events import NO_CPU
from stallscope.collector.importers import records
from stallscope.collector.importers.line_times import LATEST_NS, cut_at_times
from stallscope.collector.importers.records import NO_HEAD, NO_TID, Running
from stallscope.collector.importers.source import Lines
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.tracepoints import Bodies
from stallscope.schemas.rows import Array, printable

_CACHED_HEADS = 1 << 15
_LONGEST_HEAD = 160
_BEFORE_THE_TRACE = 0


@dataclass(frozen=True)
class Dialect:
    name: str
    head: re.Pattern[bytes]
    line: re.Pattern[bytes]
    ticking_line: re.Pattern[bytes]  # with a clock that does not count seconds


def _dialect(name: str, head: bytes) -> Dialect:
    # A comm has 15 bytes, too few to pass for a head and a time with six decimals.
    head = rb" *+(?P<comm>.{0,64}?)" + head
    time = rb"\s+(?:(?P<seconds>\d{1,10}\.\d{6,9})|(?P<us>\d{1,15})us[ +!#*@$]?): "
    return Dialect(name, re.compile(head + rb"\s*"), re.compile(head + time), re.compile(head + rb"\s+\d+: "))


_FLAGS = rb"(?P<flags>[.a-zA-Z][.\w]{2,7})"
_TASK = rb" *-(?P<tid>\d{1,7})\s+(?:\( *(?:(?P<pid>\d{1,7})|-+)\)\s+)?"
DIALECTS = (
    _dialect("ftrace", _TASK + rb"\[(?P<cpu>\d{3,4})\](?:\s+" + _FLAGS + rb")?"),
    _dialect("ftrace", _TASK + rb"(?P<cpu>\d{1,4})" + _FLAGS),  # latency format, and trace-cmd report -l
    _dialect("perf", rb"\s*+(?<!\S)(?:(?P<pid>\d{1,7})/|-1/)?(?P<tid>-1|\d{1,7})\s+\[(?P<cpu>\d{3,4})\]"),
)

_LOST = re.compile(
    rb"\s*(?:CPU:(\d{1,4}) \[(?:LOST )?(?:(\d{1,15}) )?EVENTS(?: DROPPED)?\]|#+ CPU (\d{1,4}) buffer started)"
)
_OVERWRITTEN = re.compile(rb"# entries-in-buffer/entries-written: (\d{1,15})/(\d{1,15})")
_HEADER = re.compile(rb"# (hostname|os release|arch) : (\S{1,200})")
_PERF_CLOCK = re.compile(rb"# reference time: .* = (\d{1,10}\.\d{1,9}) \(TOD\) = (\d{1,10}\.\d{1,9}) ")
_ANDROID_CLOCK = re.compile(rb"trace_event_clock_sync: realtime_ts=(\d{12,13})\s*$")
# Comments, trace-cmd's remarks, and the frames of a stack below an event.
_HARMLESS = re.compile(
    rb"\s*(?:$|#|=> |cpus=\d|version = \d|CPU \d+ is empty|[0-9a-f]{4,16} .*\(.*\)\s*$)|\t\s*[0-9a-f]+ "
)


class _Heads(dict[bytes, bytes]):
    def __init__(self, dialect: Dialect, survey: Survey) -> None:
        self._match, self._names = dialect.head.fullmatch, survey.names

    def __missing__(self, text: bytes) -> bytes:
        if len(text) > _LONGEST_HEAD or not (found := self._match(text)):
            return NO_HEAD
        if len(self) >= _CACHED_HEADS:
            self.clear()
        self[text] = head = self.of(found)
        return head

    def of(self, found: re.Match[bytes]) -> bytes:
        comm, tid, flags = found["comm"].rstrip(), int(found["tid"]), found.groupdict().get("flags")
        name = 0 if comm in (b"<...>", b":%d" % tid) else self._names[comm]
        return records.head(
            int(found["cpu"]), max(tid, NO_TID), name, int(found["pid"] or 0), _context(flags)
        )


def _context(flags: bytes | None) -> Running:
    if not flags:
        return Running.UNKNOWN
    if re.search(rb"[hHzZ]", flags):
        return Running.HARD_IRQ
    return Running.SOFTIRQ if b"s" in flags else Running.TASK


class LinuxParser:
    def __init__(self, dialect: Dialect, survey: Survey) -> None:
        self._dialect, self._survey = dialect, survey
        self._heads, self._bodies = _Heads(dialect, survey), Bodies(survey.names)
        self._latest = np.full(records.CPU_LIMIT, _BEFORE_THE_TRACE, np.int64)  # by CPU
        self._open_gaps: dict[int, int] = {}  # events lost, by a CPU whose next line is still to come
        self._overwritten = 0

    def parse(self, chunk: Lines) -> Array:
        # One split and two look-ups read a usual line, with no Python step for each.
        fronts, times, texts = cut_at_times(chunk.text)
        heads = list(map(self._heads.__getitem__, fronts))
        unusual = (times < 0) | (np.frombuffer(b"".join(heads), "<u2")[::8] == NO_CPU)
        remarks = []
        for row in np.flatnonzero(unusual).tolist():
            line = chunk.lines[row]
            if (found := self._dialect.line.match(line)) and (time := _time_of(found)) is not None:
                heads[row], times[row], texts[row] = self._heads.of(found), time, line[found.end() :]
            else:
                heads[row], texts[row] = NO_HEAD, b""
                remarks.append(row)
        parsed = records.assemble(times, heads, list(map(self._bodies.__getitem__, texts)))
        parsed["order"] = np.arange(len(parsed)) + chunk.first
        timed = parsed["cpu"] != NO_CPU
        parsed["kind"][~timed] = records.UNREADABLE
        unreadable = parsed["kind"] == records.UNREADABLE
        unreadable[remarks] = [not self._read_remark(chunk.lines[row]) for row in remarks]
        self._survey.damage.add(chunk, timed, unreadable)
        self._read_android_clock(parsed, texts)
        gaps = self._gaps(parsed, timed, [(row, _LOST.match(chunk.lines[row])) for row in remarks])
        kept = (parsed["kind"] != records.UNREADABLE) & (parsed["kind"] != records.LOST)
        return records.join([records.take(parsed, np.flatnonzero(kept)), gaps])

    def finish(self) -> Array:
        return np.array([self._gap(cpu, 2**63 - 1, -1) for cpu in list(self._open_gaps)], records.RECORD)

    def _read_remark(self, line: bytes) -> bool:
        if found := _OVERWRITTEN.match(line):
            self._overwritten = max(0, int(found[2]) - int(found[1]))
        elif found := _HEADER.match(line):
            self._survey.header[found[1].decode()] = printable(found[2])
        elif found := _PERF_CLOCK.match(line):
            self._survey.set_clock(_seconds(found[1]), _seconds(found[2]))
        return bool(_HARMLESS.match(line) or _LOST.match(line))

    def _read_android_clock(self, parsed: Array, texts: list[bytes]) -> None:
        if self._survey.clock_offset is None and (code := self._survey.names.get(b"tracing_mark_write")):
            for row in np.flatnonzero(
                (parsed["kind"] == records.SKIPPED) & (parsed["name"] == code)
            ).tolist():
                if found := _ANDROID_CLOCK.search(texts[row]):
                    self._survey.set_clock(int(found[1]) * 10**6, int(parsed["time"][row]))
                    return

    def _gaps(self, parsed: Array, timed: Array, markers: list[tuple[int, re.Match[bytes] | None]]) -> Array:
        """A marker has no time. What it reports was lost between its CPU's lines on either side."""
        found = {row: marker for row, marker in markers if marker}
        reported = np.flatnonzero(parsed["kind"] == records.LOST).tolist()
        cpus, times, gaps, done = parsed["cpu"], parsed["time"], [], 0
        for stop in sorted([*found, *reported, len(parsed)]):
            rows = done + np.flatnonzero(timed[done:stop])
            for cpu in list(self._open_gaps):
                if len(following := rows[cpus[rows] == cpu]):
                    gaps.append(self._gap(cpu, int(times[following[0]]), int(parsed["order"][following[0]])))
            np.maximum.at(self._latest, cpus[rows], times[rows])
            done = stop
            if marker := found.get(stop):
                count = int(marker[2] or 1)
                if marker[3]:  # only the header counts what the ring overwrote, for all CPUs together
                    count, self._overwritten = max(1, self._overwritten), 0
                self._open_gap(int(marker[1] or marker[3]), count)
            elif stop < len(parsed):
                self._open_gap(int(cpus[stop]), int(parsed["ref"][stop]))
        return np.array(gaps, records.RECORD)

    def _open_gap(self, cpu: int, count: int) -> None:
        if cpu < records.CPU_LIMIT:
            self._open_gaps[cpu] = self._open_gaps.get(cpu, 0) + count

    def _gap(self, cpu: int, end: int, order: int) -> Array:
        gap = np.zeros((), records.RECORD)
        gap["time"], gap["order"], gap["cpu"], gap["current"] = self._latest[cpu], order, cpu, NO_TID
        gap["kind"], gap["ref"], gap["wide"] = records.LOST, self._open_gaps.pop(cpu), end
        return gap


def _seconds(text: bytes) -> int:
    whole, _, fraction = text.partition(b".")
    return int(whole + fraction.ljust(9, b"0"))


def _time_of(line: re.Match[bytes]) -> int | None:
    time = _seconds(line["seconds"]) if line["seconds"] else int(line["us"]) * 1000
    return time if time < LATEST_NS else None
