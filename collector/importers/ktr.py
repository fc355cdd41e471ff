"""The lines of FreeBSD's schedgraph.d, raw or sorted by make_ktr.sh, and of `timeline --format ktr`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import numpy as np

from stallscope.collector.core.events import NO_CPU, NO_PRIO, TaskState, take
from stallscope.collector.importers import records
from stallscope.collector.importers.lines import Lines, Memo
from stallscope.collector.importers.records import NO_BODY, NO_HEAD, NO_TID, body, head
from stallscope.collector.importers.survey import Survey
from stallscope.schemas.rows import Array

LINE = re.compile(rb"\s*+(?:\d+\s+)?(\d{1,4})\s+([1-6]?\d{1,18})\s+KTRGRAPH (.*)")
# In `ref`:
NOT_SEEN_TO_BEGIN, IDLE_THREAD, WHOLE_PROCESS = 1, 2, 4

_LONGEST_TEXT = 1024
_THREAD = re.compile(rb'group:"thread", id:"(.*?) tid (\d{1,7})", (state|point):"([^"]*)", attributes: ?(.+)')
_OTHER_GROUP = re.compile(rb'group:"([^"]{1,80})", id:"(?:CPU (\d{1,4}) load|.*)", \w+:.*attributes:')
_NUMBER = re.compile(rb'(?:^|, )"?(prio|new prio|pid)"?:(-?\d{1,7})')
_LINK = re.compile(rb'linkedto:"(.*) tid (\d{1,7})"')
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
_IDLE = re.compile(rb"(?:idle/)?idle: cpu\d+")
_OFF_CPU = {
    b"yielding": TaskState.R,
    b"idle": TaskState.R,
    b"sleep": TaskState.S,
    b"blocked": TaskState.D,
    b"swapped": TaskState.D,
    b"iwait": TaskState.I,
    b"suspended": TaskState.T,
    b"exit": TaskState.X,
    b"proc exit": TaskState.X,
}
_SUSPENDED = {b'task_state:"t"': TaskState.TRACED, b'task_state:"P"': TaskState.P}
# Sorting loses the order of lines with one time, so they are put in the order in which a kernel acts.
_ORDER = np.full(256, 5, np.int64)
_ORDER[[records.WAKEUP, records.WAKEUP_NEW]] = 1
_ORDER[[records.OFF_CPU, records.FORGET]], _ORDER[records.ON_CPU] = 2, 3


class KtrParser:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._names = survey, survey.names
        self._known = Memo(self._read, _LONGEST_TEXT, (NO_HEAD, NO_BODY))

    def parse(self, chunks: Iterable[Lines]) -> Iterator[Array]:
        return map(self._parse, chunks)

    def _parse(self, chunk: Lines) -> Array:
        cpus, times, heads, bodies = [], [], [], []
        for line in map(LINE.match, chunk.lines):
            cpu, time, text = line.groups() if line else (b"65535", b"0", b"")
            who, what = self._known[text]
            cpus.append(int(cpu))
            times.append(int(time))
            heads.append(who)
            bodies.append(what)
        parsed = records.assemble(np.array(times, np.int64), heads, bodies)
        is_data = np.array(cpus) != NO_CPU
        sound = (parsed["kind"] != records.UNREADABLE) & (parsed["cpu"] != NO_CPU)
        parsed["cpu"] = cpus
        sound &= parsed["cpu"] < records.CPU_LIMIT
        unreadable = ~sound
        unreadable[~sound] = [
            chunk.lines[row].strip()[:1] not in b"#" for row in np.flatnonzero(~sound).tolist()
        ]
        self._survey.damage.add(chunk, is_data, unreadable)
        parsed = take(parsed, np.flatnonzero(sound))
        rank = _ORDER.take(parsed["kind"]) * (parsed["ref"] & NOT_SEEN_TO_BEGIN == 0)
        parsed["order"] = rank << 48 | parsed["cpu"].astype(np.int64) << 32 | parsed["tid"]
        return parsed

    def _read(self, text: bytes) -> tuple[bytes, bytes]:
        text = text.rstrip()
        if found := _THREAD.match(text):
            identifier, tid, sort, value, attributes = found.groups()
            numbers = {name: int(number) for name, number in _NUMBER.findall(attributes)}
            pid = max(0, numbers.pop(b"pid", 0))
            if any(abs(number) >= NO_PRIO for number in numbers.values()):
                return NO_HEAD, NO_BODY
            read = self._state if sort == b"state" else self._point
            return head(0, int(tid), pid=pid), read(identifier, int(tid), value, attributes, numbers)
        if (found := _OTHER_GROUP.match(text)) and found[1] != b"thread":
            what = body(records.LOAD, arg=int(found[2])) if found[2] else self._skipped(found[1])
            return head(0, NO_TID), what
        return NO_HEAD, NO_BODY

    def _state(
        self, identifier: bytes, tid: int, state: bytes, attributes: bytes, numbers: dict[bytes, int]
    ) -> bytes:
        marks = NOT_SEEN_TO_BEGIN * (b'began:"none"' in attributes) | WHOLE_PROCESS * (state == b"proc exit")
        if state == b"idle" or _IDLE.fullmatch(identifier):
            marks |= IDLE_THREAD
        name, prio = self._name(identifier), numbers.get(b"prio", NO_PRIO)
        if state in _OFF_CPU:
            flags = next((exact for text, exact in _SUSPENDED.items() if text in attributes), _OFF_CPU[state])
            return body(records.OFF_CPU, tid, name, prio, flags, ref=marks)
        if state == b"runq add":
            kind = records.WAKEUP_NEW if b'began:"fork"' in attributes else records.WAKEUP
            link = _LINK.search(attributes)
            waker = int(link[2]) if link and not _IDLE.fullmatch(link[1]) else 0
            cpu = NO_CPU if b'cpu:"unknown"' in attributes else 0
            return body(kind, tid, name, prio, other=waker, arg=cpu, ref=marks)
        if state in (b"running", b"unknown"):
            return body(records.ON_CPU if state == b"running" else records.FORGET, tid, name, prio, ref=marks)
        return self._skipped(state)

    def _point(
        self, identifier: bytes, tid: int, point: bytes, attributes: bytes, numbers: dict[bytes, int]
    ) -> bytes:
        if b"new prio" not in numbers:
            return self._skipped(point)
        old, new = numbers.get(b"prio", NO_PRIO), numbers[b"new prio"]
        if point == b"lend prio" and (link := _LINK.search(attributes)):
            return body(
                records.SET_PRIO, int(link[2]), self._name(link[1]), new, 1, other=tid, other_prio=old
            )
        return body(records.SET_PRIO, tid, self._name(identifier), new, other_prio=old)

    def _name(self, identifier: bytes) -> int:
        """The thread's own name, from PROCESS/THREAD."""
        process, slash, thread = identifier.partition(b"/")
        return self._names[
            _ESCAPE.sub(lambda found: bytes.fromhex(found[1].decode()), thread if slash else process)
        ]

    def _skipped(self, what: bytes) -> bytes:
        return body(records.SKIPPED, name=self._names[what[:80]])
