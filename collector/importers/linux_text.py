"""The lines of ftrace, trace-cmd, systrace and `perf script`: who and where, when, then the event."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stallscope.collector.core.events import NO_CPU, join, take
from stallscope.collector.importers import records
from stallscope.collector.importers.gaps import Gaps
from stallscope.collector.importers.instances import Instances
from stallscope.collector.importers.line_times import LATEST_NS, cut_at_times
from stallscope.collector.importers.lines import Lines, Memo
from stallscope.collector.importers.records import NO_HEAD, NO_TID, IrqContext
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.tracepoints import Bodies
from stallscope.schemas.rows import Array, printable

_LONGEST_HEAD = 160


@dataclass(frozen=True)
class Dialect:
    name: str
    head: re.Pattern[bytes]
    line: re.Pattern[bytes]
    ticking_line: re.Pattern[bytes]  # with a clock that does not count seconds
    comm_width: int

    def prefix_and_comm(self, head: re.Match[bytes]) -> tuple[bytes, bytes]:
        """What is too long for a comm begins with the name of a file or an instance."""
        text = head["comm"]
        prefix, colon, comm = text.partition(b": ")
        if colon and len(text) > self.comm_width:
            return prefix, comm.strip()
        return b"", text.rstrip()


def _dialect(name: str, head: bytes, comm_width: int = 16) -> Dialect:
    # A comm has 15 bytes, too few to pass for a head and a time with six decimals.
    head = rb" *+(?P<comm>.{0,255}?)" + head
    time = rb"\s+(?:(?P<seconds>\d{1,10}\.\d{6,9})|(?P<us>\d{1,15})us[ +!#*@$]?): "
    alone, line, ticking = (re.compile(head + rest) for rest in (rb"\s*", time, rb"\s+\d+: "))
    return Dialect(name, alone, line, ticking, comm_width)


_FLAGS = rb"(?P<flags>[.a-zA-Z][.\w]{2,7})"
_TASK = rb" *-(?P<tid>\d{1,7})\s+(?:\( *(?:(?P<pid>\d{1,7})|-+)\)\s+)?"
DIALECTS = (
    _dialect("ftrace", _TASK + rb"\[(?P<cpu>\d{3,4})\](?:\s+" + _FLAGS + rb")?"),
    _dialect("ftrace", _TASK + rb"(?P<cpu>\d{1,4})" + _FLAGS, 8),  # latency format, and trace-cmd report -l
    _dialect("perf", rb"\s*+(?<!\S)(?:(?P<pid>\d{1,7})/|-1/)?(?P<tid>-1|\d{1,7})\s+\[(?P<cpu>\d{3,4})\]"),
)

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


@lru_cache(1024)
def _context(flags: bytes | None) -> IrqContext:
    if not flags:
        return IrqContext.UNKNOWN
    if re.search(rb"[hHzZ]", flags):
        return IrqContext.HARD_IRQ
    return IrqContext.SOFTIRQ if b"s" in flags else IrqContext.TASK


class LinuxParser:
    def __init__(self, dialect: Dialect, survey: Survey) -> None:
        self._dialect, self._survey = dialect, survey
        self._heads, self._bodies = Memo(self._read_head, _LONGEST_HEAD, NO_HEAD), Bodies(survey.names)
        self._instances, self._gaps = Instances(), Gaps()
        self._next_instance = self._overwritten = 0

    def parse(self, chunk: Lines) -> Array:
        # One split and two look-ups read a usual line, with no Python step for each.
        fronts, times, texts = cut_at_times(chunk.text)
        heads = list(map(self._heads.__getitem__, fronts))
        unusual = (times < 0) | (np.frombuffer(b"".join(heads), "<u2")[::8] == NO_CPU)
        instances = np.zeros(len(heads) + 1, np.int64)  # the last is for the next chunk's first line
        instances[0] = self._next_instance
        remarks, markers = [], {}
        for row in np.flatnonzero(unusual).tolist():
            line = chunk.lines[row]
            if (found := self._dialect.line.match(line)) and (time := _time_of(found)) is not None:
                heads[row], times[row], texts[row] = self._head_of(found), time, line[found.end() :]
                if prefix := self._dialect.prefix_and_comm(found)[0]:
                    instances[row] = self._instances.number(prefix)
                continue
            heads[row], texts[row] = NO_HEAD, b""
            remarks.append(row)
            if marker := _LOST.match(line):
                markers[row] = marker
                # trace-cmd prints one name for a marker and the event below it.
                instances[row : row + 2] = self._instances.number(marker["prefix"] or b"")
        instances, self._next_instance = instances[:-1], int(instances[-1])
        parsed = records.assemble(times, heads, list(map(self._bodies.__getitem__, texts)))
        parsed["order"] = np.arange(len(parsed)) + chunk.first
        timed = parsed["cpu"] != NO_CPU
        parsed["kind"][~timed] = records.UNREADABLE
        kind = np.ascontiguousarray(parsed["kind"])
        unreadable = kind == records.UNREADABLE
        unreadable[remarks] = [not (row in markers or self._read_remark(chunk.lines[row])) for row in remarks]
        self._survey.damage.add(chunk, timed, unreadable)
        self._read_android_clock(parsed, texts)
        switches = np.flatnonzero(kind == records.SWITCH)
        self._instances.add_switches(instances.take(switches), parsed["cpu"][switches])
        gaps = self._gaps.add(parsed, timed, instances, self._losses(parsed, markers))
        kept = (kind != records.UNREADABLE) & (kind != records.LOST)
        return join([take(parsed, np.flatnonzero(kept)), gaps])

    def finish(self) -> Array:
        return self._gaps.finish()

    def _read_head(self, text: bytes) -> bytes:
        return self._head_of(found) if (found := self._dialect.head.fullmatch(text)) else NO_HEAD

    def _head_of(self, found: re.Match[bytes]) -> bytes:
        _, comm = self._dialect.prefix_and_comm(found)
        tid, context = int(found["tid"]), _context(found.groupdict().get("flags"))
        name = 0 if comm in (b"<...>", b":%d" % tid) else self._survey.names[comm]
        return records.head(int(found["cpu"]), max(tid, NO_TID), name, int(found["pid"] or 0), context)

    def _read_remark(self, line: bytes) -> bool:
        if found := _ONLINE.match(line):
            self._survey.online_cpus = int(found[1])
        if found := _OVERWRITTEN.match(line):
            self._overwritten = max(0, int(found[2]) - int(found[1]))
        elif found := _HEADER.match(line):
            self._survey.header[found[1].decode()] = printable(found[2])
        elif found := _PERF_IDS.match(line):
            self._survey.opened_cpus += found[1].count(b",") + 1
        elif found := _PERF_CLOCK.match(line):
            self._survey.clock_offset = _seconds(found[1]) - _seconds(found[2])
        return bool(_HARMLESS.match(line))

    def _read_android_clock(self, parsed: Array, texts: list[bytes]) -> None:
        if self._survey.clock_offset is None and (code := self._survey.names.get(b"tracing_mark_write")):
            markers = (parsed["kind"] == records.SKIPPED) & (parsed["name"] == code)
            for row in np.flatnonzero(markers).tolist():
                if found := _ANDROID_CLOCK.search(texts[row]):
                    self._survey.clock_offset = int(found[1]) * 10**6 - int(parsed["time"][row])
                    return

    def _losses(self, parsed: Array, markers: dict[int, re.Match[bytes]]) -> dict[int, tuple[int, int]]:
        """By row, the CPU and how many of its events were lost."""
        rows = np.flatnonzero(parsed["kind"] == records.LOST).tolist()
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


def _time_of(line: re.Match[bytes]) -> int | None:
    time = _seconds(line["seconds"]) if line["seconds"] else int(line["us"]) * 1000
    return time if time < LATEST_NS else None
