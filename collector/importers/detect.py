"""Tells a trace's format from its lines, and reads it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import tzinfo
from itertools import chain
from typing import IO

from stallscope.collector.importers import funccount, ktr
from stallscope.collector.importers.lines import Lines
from stallscope.collector.importers.linux_text import DIALECTS, LinuxParser
from stallscope.collector.importers.replay import SchedulerTrace
from stallscope.collector.importers.source import Readable, read_lines
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.trace import Trace
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import printable

LONGEST_PREAMBLE_BYTES = 4 << 20

_KTRDUMP = re.compile(rb"\s*index\s+cpu\s+timestamp\s")
# Linux 2.6.30's tracepoint, and the `sched_switch` tracer of 2.6.
_STATELESS_SWITCH = re.compile(rb"sched_switch: task .*:\d+ \[\d+\] ==> ")
_TRACER_SWITCH = re.compile(rb"\d: +\d+: *\d+:[A-Za-z?] ==> \[\d+\] +\d+: *\d+:[A-Za-z?]")
_JSON_KEY = re.compile(rb'\s*(?:\{\s*)?"(?:systemT|t)raceEvents"\s*:')
_FORMATS = (
    "stallscope reads ftrace text (tracefs, `trace-cmd report`, systrace, Chrome's JSON), `perf script` of a "
    "`perf sched record`, schedgraph.d and KTR, and rds_tx_funccount printouts"
)


def read_trace(file: Readable, name: str, zone: tzinfo, scratch: IO[bytes]) -> Trace:
    """Reads `file` to its end. `scratch` is an empty temporary file, which must outlive the trace."""
    chunks, seen, size = read_lines(file, name), [], 0
    for chunk in chunks:
        seen.append(chunk)
        for line in chunk.lines:
            if trace := _read_if_known(line, chain(seen, chunks), name, zone, scratch):
                if trace.is_empty:
                    raise _nothing_to_account(trace, name, chunk)
                return trace
            size += len(line) + 1
        if size > LONGEST_PREAMBLE_BYTES:
            break
    first = next(
        (line.strip() for chunk in seen for line in chunk.lines if line.strip()[:1] not in b"#"), None
    )
    if first is None:
        raise StallscopeError(f"{name} holds no events", _FORMATS)
    raise StallscopeError(f"{name} is in no known format; it begins {printable(first[:80])!r}", _FORMATS)


def _read_if_known(
    line: bytes, chunks: Iterator[Lines], name: str, zone: tzinfo, scratch: IO[bytes]
) -> SchedulerTrace | funccount.FunccountTrace | None:
    if line.startswith(b"#") or len(line) < 20:
        return None
    if _JSON_KEY.match(line):
        raise StallscopeError(f"{name} has other text above its JSON", "Keep only the JSON, from { to }")
    if funccount.HEADING.match(line):
        return funccount.FunccountTrace(chunks, zone, scratch)
    if ktr.LINE.match(line):
        survey = Survey("ktr")
        return SchedulerTrace(chunks, ktr.KtrParser(survey), survey, scratch)
    if _KTRDUMP.match(line):
        raise StallscopeError(
            f"{name} comes from ktrdump, whose times count CPU cycles",
            "Record with schedgraph.d, which counts ns",
        )
    for dialect in DIALECTS:
        if dialect.reads(line):
            survey = Survey(dialect.name)
            return SchedulerTrace(chunks, LinuxParser(dialect, survey), survey, scratch)
        if dialect.reads(line, ticking=True):
            raise StallscopeError(
                f"The clock of {name} counts ticks (as x86-tsc, counter and uptime do), not seconds",
                "Record again after `echo mono > trace_clock` or with `trace-cmd record -C mono`, "
                "or convert with `trace-cmd report --ts2secs HZ`",
            )
    return None


def _nothing_to_account(trace: Trace, name: str, opening: Lines) -> StallscopeError:
    if _STATELESS_SWITCH.search(opening.text):
        return StallscopeError(
            f"The switches in {name} do not say whether a thread slept or was preempted",
            "Record on Linux 2.6.31 or later",
        )
    if _TRACER_SWITCH.search(opening.text):
        return StallscopeError(
            f"{name} comes from the sched_switch tracer of Linux 2.6, whose lines are not read",
            "Record the events instead: echo nop > current_tracer; echo 'sched:*' > set_event",
        )
    fix = "Record with sched_switch and sched_wakeup, as `perf sched record` does"
    cause = f"{name} has no switches, whole interrupts or whole work items"
    if trace.skipped:
        cause += f"; its commonest event is {next(iter(trace.skipped))}"
    for unreadable in (trace.damage.inside, trace.damage.below):
        if unreadable.count:
            cause += f"; line {unreadable.number:,} could not be read: {unreadable.text!r}"
            if "sched_switch" in unreadable.text:
                fix = "Its sched_switch lines are cut short or spelled in an unknown way. Print them raw, "
                fix += "as `trace-cmd report -R` does"
            break
    return StallscopeError(cause, fix)
