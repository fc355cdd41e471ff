"""The text of Linux's tracepoints, as the kernel, trace-cmd (plain and raw) and perf print it."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

from stallscope.collector.core.events import LAYER_SHIFT, NO_CPU, Layer
from stallscope.collector.importers import records
from stallscope.collector.importers.lines import MOST_MEMOIZED, Memo
from stallscope.collector.importers.records import NO_BODY, Names, body
from stallscope.collector.importers.task_states import state_code
from stallscope.collector.row_builder import SOFTIRQS, VECTORS

_LONGEST_CACHED = 511
_FIELDS = {
    b"<id>": rb"(\d{1,7})",
    b"<prio>": rb"(-?\d{1,3})",
    b"<cpu>": rb"(\d{1,4})",
    b"<end>": rb"(?:\s|$)",
    b"<state>": rb"([\w|+]{1,20})",
    # What perf was told about the event, as in sched:sched_switch/call-graph=no/ and sched:sched_switch:k.
    b"<terms>": rb"(?:/[^/]{0,200}/[a-zA-Z]{0,16}|:[ukhpbeGHPSDIWRX]{1,16})?",
}


def _pattern(text: bytes) -> Callable[[bytes], re.Match[bytes] | None]:
    for field, expression in _FIELDS.items():
        text = text.replace(field, expression)
    return re.compile(rb"\s*" + text).match


_EVENT = _pattern(rb"(?:\d+ +)?(?:\w+:)?([\w-]{1,80})<terms>:(?: +|$)")
_LEAVING = _pattern(
    rb"(?:\d+ +)?(?:sched:)?sched_switch<terms>: +prev_comm=(.{0,16}) prev_pid=<id> prev_prio=<prio> "
    rb"prev_state=<state>(?: ==>)?$"
)
_NEXT = b" next_comm="
_ARRIVING = _pattern(rb"^(.{0,16}) next_pid=<id> next_prio=<prio><end>")
_PLUGIN_SWITCH = _pattern(rb"(.{0,16}):<id> \[<prio>\] <state> ==> (.{0,16}):<id> \[<prio>\]")
_WAKEUP = _pattern(rb"comm=(.{0,16}) pid=<id> prio=<prio>(?: success=(\d))? target_cpu=<cpu><end>")
_PLUGIN_WAKEUP = _pattern(
    rb"(.{0,16}):<id> \[<prio>\](?: success=(\d)|<CANT FIND FIELD success>)? CPU:<cpu><end>"
)
_MIGRATE = _pattern(rb"comm=(.{0,16}) pid=<id> prio=<prio>(?: load=\d+)? orig_cpu=<cpu> dest_cpu=<cpu><end>")
_NEW_TASK = _pattern(rb"pid=<id> comm=(.{0,16}) clone_flags=")
_FORK = _pattern(rb"(?:parent_)?comm=.{0,16} (?:parent_)?pid=\d+ child_comm=(.{0,16}) child_pid=<id><end>")
_RENAME = _pattern(rb"(?:pid=<id> )?oldcomm=.{0,16} newcomm=(.{0,16}) oom_score_adj=")
_EXEC = _pattern(rb"filename=.* pid=<id> old_pid=<id><end>")
_SET_PRIO = _pattern(rb"comm=(.{0,16}) pid=<id> oldprio=<prio> newprio=<prio><end>")
_IRQ_ENTRY = _pattern(rb"irq=<id> (?:name|handler)=(.*)")
_IRQ_EXIT = _pattern(rb"irq=<id> ret(?:urn)?=(handled|unhandled|\d)")
_SOFTIRQ = _pattern(rb"vec=(\d{1,2})<end>")
_NAMED_SOFTIRQ = _pattern(rb"(?:softirq|vec)=(\d{1,2}) \[?action=(\w+)")
_WORK = _pattern(
    rb"work(?: struct)?[ =] *(?:(?:0x)?([0-9a-f]{1,16})\b|\((?:_*ptrval_*|null|nil)\))"
    rb":?(?: function[ =](\S+))?"
)
_WORK_QUEUED = _pattern(rb".* workqueue=(.*) req_cpu=-?\d+ cpu=(-?\d{1,10})<end>")
_PERF_LOST = _pattern(rb"PERF_RECORD_LOST lost:? (\d{1,15})")
# As Linux 2.6.31 and 2.6.32 spell them.
_OLD_SWITCH = _pattern(rb"task (.{0,16}):<id> \[<prio>\] \(<state>\) ==> (.{0,16}):<id> \[<prio>\]")
_OLD_WAKEUP = _pattern(rb"task (.{0,16}):<id> \[<prio>\] success=(\d)(?: \[<cpu>\])?\s*$")
_OLD_MIGRATE = _pattern(rb"task (.{0,16}):<id> \[<prio>\] from: <cpu> +to: <cpu><end>")
_OLD_FORK = _pattern(rb"parent .{0,16}:\d+ +child (.{0,16}):<id>\s*$")

_SOFTIRQ_NUMBERS = {name.encode(): number for number, name in enumerate(SOFTIRQS)}
_BODY_BYTES = len(NO_BODY)
_state_code = lru_cache(256)(state_code)


def _half(found: bytes) -> int:
    """Half a switch's body as an integer, so that `|` joins it to the other half. 0 if unreadable."""
    return 0 if found is NO_BODY else int.from_bytes(found)


class Bodies(dict[bytes, bytes]):
    """From the text after a line's time to its record's body. Most texts recur, so they are kept."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._leaving = Memo(self._read_leaving, _LONGEST_CACHED, 0)
        self._arriving = Memo(self._read_arriving, _LONGEST_CACHED, 0)
        self._readers: dict[bytes, Callable[[bytes], bytes | None]] = {
            b"sched_switch": self._switch,
            b"sched_waking": partial(self._wakeup, records.WAKING),
            b"sched_wakeup": partial(self._wakeup, records.WAKEUP),
            b"sched_wakeup_new": partial(self._wakeup, records.WAKEUP_NEW),
            b"sched_migrate_task": self._migrate,
            b"task_newtask": self._new_task,
            b"sched_process_fork": self._fork,
            b"task_rename": self._rename,
            b"sched_process_exec": self._exec,
            b"sched_pi_setprio": self._set_prio,
            b"irq_handler_entry": self._irq_entry,
            b"irq_handler_exit": self._irq_exit,
            b"softirq_entry": partial(self._softirq, records.IRQ_ENTER),
            b"softirq_exit": partial(self._softirq, records.IRQ_EXIT),
            b"workqueue_queue_work": partial(self._work, records.WORK_QUEUE),
            b"workqueue_activate_work": partial(self._work, records.WORK_ACTIVATE),
            b"workqueue_execute_start": partial(self._work, records.WORK_START),
            b"workqueue_execute_end": partial(self._work, records.WORK_END),
        }
        self._skipped = cache(lambda event: body(records.SKIPPED, name=names[event]))
        self._vectors = {
            f"{vector}_{edge}".encode(): body(kind, flags=1, ref=Layer.VECTOR << LAYER_SHIFT | number)
            for number, vector in enumerate(VECTORS)
            for edge, kind in (("entry", records.IRQ_ENTER), ("exit", records.IRQ_EXIT))
        }

    def __missing__(self, text: bytes) -> bytes:
        # Pairs of threads are too many to keep, but each half of a switch recurs: 1 us a line in place of 5.
        first, is_switch, second = text.partition(_NEXT)
        if is_switch and (leaving := self._leaving[first]) and (arriving := self._arriving[second]):
            return (leaving | arriving).to_bytes(_BODY_BYTES)
        if not (event := _EVENT(text)):
            lost = _PERF_LOST(text)
            return body(records.LOST, ref=int(lost[1])) if lost else self._skipped(b"other")
        if reader := self._readers.get(event[1]):
            found = reader(text[event.end() :]) or NO_BODY
        elif not (found := self._vectors.get(event[1], b"")):
            return self._skipped(event[1])  # their texts seldom recur
        if len(self) >= MOST_MEMOIZED:
            self.clear()
        if len(text) <= _LONGEST_CACHED:
            self[text] = found
        return found

    def _read_leaving(self, text: bytes) -> int:
        if not (found := _LEAVING(text)) or (state := state_code(found[4])) is None:
            return 0
        name, tid, prio = self._names[found[1]], int(found[2]), int(found[3])
        return _half(body(records.SWITCH, tid, name, prio, state, other_prio=0))

    def _read_arriving(self, text: bytes) -> int:
        if not (found := _ARRIVING(text)):
            return 0
        name, tid, prio = self._names[found[1]], int(found[2]), int(found[3])
        return _half(body(records.SWITCH, prio=0, other=tid, other_name=name, other_prio=prio))

    def _switch(self, text: bytes) -> bytes | None:
        """As trace-cmd's plugin or Linux 2.6 prints it, or with a first name that holds ` next_comm=`."""
        if found := (plugin := _PLUGIN_SWITCH(text)) or _OLD_SWITCH(text):
            name, tid, prio, letters, next_name, next_tid, next_prio = found.groups()
            if (state := _state_code(letters, bool(plugin))) is None:
                return None
            leaving = (int(tid), self._names[name], int(prio), state)
            return body(records.SWITCH, *leaving, int(next_tid), self._names[next_name], int(next_prio))
        first, arrow, second = text.rpartition(b" ==>" + _NEXT)
        halves = self._leaving[b"sched_switch: " + first], self._arriving[second]
        return (halves[0] | halves[1]).to_bytes(_BODY_BYTES) if arrow and all(halves) else None

    def _wakeup(self, kind: int, text: bytes) -> bytes | None:
        if not (found := _WAKEUP(text) or _PLUGIN_WAKEUP(text) or _OLD_WAKEUP(text)):
            return None
        name, tid, prio, success, cpu = found.groups()
        if success == b"0":
            return self._skipped(b"failed sched_wakeup")
        return body(kind, int(tid), self._names[name], int(prio), arg=int(cpu) if cpu else NO_CPU)

    def _migrate(self, text: bytes) -> bytes | None:
        if not (found := _MIGRATE(text) or _OLD_MIGRATE(text)):
            return None
        name, tid, prio, origin, destination = found.groups()
        if origin == destination:  # the kernel does not count these
            return self._skipped(b"sched_migrate_task to the same CPU")
        return body(
            records.MIGRATE, int(tid), self._names[name], int(prio), arg=int(destination), ref=int(origin)
        )

    def _new_task(self, text: bytes) -> bytes | None:
        return body(records.NEW_TASK, int(m[1]), self._names[m[2]]) if (m := _NEW_TASK(text)) else None

    def _fork(self, text: bytes) -> bytes | None:
        found = _FORK(text) or _OLD_FORK(text)
        return body(records.FORK, int(found[2]), self._names[found[1]]) if found else None

    def _rename(self, text: bytes) -> bytes | None:
        # Some kernels leave out the pid. The thread's next event then brings its new name.
        return body(records.RENAME, int(m[1] or 0), self._names[m[2]]) if (m := _RENAME(text)) else None

    def _exec(self, text: bytes) -> bytes | None:
        return body(records.EXEC, int(m[1]), other=int(m[2])) if (m := _EXEC(text)) else None

    def _set_prio(self, text: bytes) -> bytes | None:
        if not (found := _SET_PRIO(text)):
            return None
        name, tid, old, new = found.groups()
        lent = int(new) < int(old)
        return body(records.SET_PRIO, int(tid), self._names[name], int(new), lent, other_prio=int(old))

    def _irq_entry(self, text: bytes) -> bytes | None:
        if not (found := _IRQ_ENTRY(text)):
            return None
        source = Layer.DEVICE << LAYER_SHIFT | int(found[1])
        return body(records.IRQ_ENTER, other_name=self._names[found[2].strip()], ref=source)

    def _irq_exit(self, text: bytes) -> bytes | None:
        if not (found := _IRQ_EXIT(text)):
            return None
        source = Layer.DEVICE << LAYER_SHIFT | int(found[1])
        return body(records.IRQ_EXIT, flags=found[2] not in (b"unhandled", b"0"), ref=source)

    def _softirq(self, kind: int, text: bytes) -> bytes | None:
        if found := _NAMED_SOFTIRQ(text):  # the name counts, since 2.6.32 renumbered them
            number = _SOFTIRQ_NUMBERS.get(found[2], int(found[1]))
        elif found := _SOFTIRQ(text):
            number = int(found[1])
        else:
            return None
        return body(kind, flags=1, ref=Layer.SOFTIRQ << LAYER_SHIFT | number)

    def _work(self, kind: int, text: bytes) -> bytes | None:
        if not (found := _WORK(text)):
            return None
        function = self._names[found[2].partition(b"+0x")[0]] if found[2] else 0
        queue, cpu = 0, NO_CPU
        if kind == records.WORK_QUEUE:
            if not (queued := _WORK_QUEUED(text)):
                return None
            # Older kernels print the workqueue's address, which says nothing to a reader.
            queue = 0 if re.fullmatch(rb"(?:0x)?[0-9a-f]{8,16}", queued[1]) else self._names[queued[1]]
            cpu = int(queued[2]) if 0 <= int(queued[2]) < records.CPU_LIMIT else NO_CPU
        return body(kind, other_name=function, arg=cpu, ref=queue, wide=int(found[1] or b"0", 16))
