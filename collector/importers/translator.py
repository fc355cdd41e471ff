"""Records in time order, as the events that the live probes would have sent."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import (
    LAYER_SHIFT,
    NO_CPU,
    NO_PRIO,
    SYSCALL_UNKNOWN,
    UNKNOWN_TID,
    Flag,
    Kind,
    Layer,
    TaskState,
    take,
)
from stallscope.collector.importers import marks as mark
from stallscope.collector.importers import records
from stallscope.collector.importers.identities import Identities
from stallscope.collector.importers.impostors import Impostors
from stallscope.collector.importers.placed import Place, PlacedEvents
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.wakers import Wakers
from stallscope.collector.probes.priorities import probe as priorities
from stallscope.collector.probes.workqueues.events import WORK, TraceSource, WorkKind, payload
from stallscope.schemas.rows import Array, printable
from stallscope.schemas.tables.workqueues import Origin

_WORK_KINDS = {
    records.WORK_QUEUE: WorkKind.QUEUE,
    records.WORK_ACTIVATE: WorkKind.ACTIVATE,
    records.WORK_START: WorkKind.START,
    records.WORK_END: WorkKind.END,
}
_FAKE_ADDRESS = np.uint64(1 << 40)  # neither a kernel's address nor its 32-bit hash


class Translator:
    def __init__(self, survey: Survey, impostors: Impostors, work_names: TraceSource) -> None:
        self._survey, self._work_names = survey, work_names
        self._identities, self._wakers = Identities(survey, impostors), Wakers(survey)

    def events(self, block: Array, marks: Array) -> Array:
        survey, kind, placed = self._survey, np.ascontiguousarray(block["kind"]), PlacedEvents(block)
        task, interrupt = self._wakers.of(block, kind, mark.has(marks, mark.RACED))
        acting = (kind >= records.WORK_QUEUE) & (kind <= records.WORK_END) & survey.trusts_current
        self._add_interrupts(block, kind, marks, placed)
        self._add_work(block, kind, marks, task, interrupt, placed)
        if survey.switches:
            self._add_switches(block, np.flatnonzero(kind == records.SWITCH), placed)
            self._add_wakeups(block, kind, marks, task, interrupt, placed)
            self._add_thread_changes(block, kind, task, placed)
            acting |= mark.has(marks, mark.SIGHTING)
            _add_corrections(block, marks, placed)
        self._identities.add(block, kind, np.flatnonzero(acting), placed)
        return placed.in_order()

    def _add_switches(self, block: Array, rows: Array, placed: PlacedEvents) -> None:
        switches = take(block, rows)
        fields = {name: switches[name] for name in ("tid", "other", "flags", "prio", "other_prio")}
        placed.add(rows, Kind.SWITCH, Place.AT, arg=SYSCALL_UNKNOWN, **fields)
        if not self._survey.has(records.WAKING, records.WAKEUP):
            # Nothing says where such a sleep ends and the wait begins.
            state = switches["flags"]
            asleep = (switches["tid"] > 0) & (state != TaskState.R.value) & (state != TaskState.X.value)
            placed.add(rows[asleep], Kind.FORGET, Place.AFTER, tid=switches["tid"][asleep])

    def _add_wakeups(
        self, block: Array, kind: Array, marks: Array, task: Array, interrupt: Array, placed: PlacedEvents
    ) -> None:
        usual = records.WAKEUP if self._survey.has(records.WAKEUP) else records.WAKING
        queues = (kind == usual) | (kind == records.WAKEUP_NEW)
        queues &= ~(mark.has(marks, mark.REDUNDANT) & mark.has(marks, mark.UNKNOWN))
        for chosen, place, cpu in (
            (queues, Place.AT, "arg"),
            (mark.has(marks, mark.RACED), Place.AFTER, "cpu"),
        ):
            rows = np.flatnonzero(chosen)
            fields = {"tid": block["tid"][rows], "prio": block["prio"][rows], "ref": interrupt[rows]}
            fields["arg"] = np.where(mark.has(marks[rows], mark.CPU_UNKNOWN), NO_CPU, block[cpu][rows])
            new = (kind[rows] == records.WAKEUP_NEW) * Flag.NEW
            placed.add(rows, Kind.WAKEUP, place, other=task[rows], flags=new, **fields)

    def _add_thread_changes(self, block: Array, kind: Array, task: Array, placed: PlacedEvents) -> None:
        def copy(mask: Array, event_kind: int, *names: str, **fields: int) -> Array:
            rows = np.flatnonzero(mask)
            return placed.add(
                rows, event_kind, Place.AT, **{name: block[name][rows] for name in names}, **fields
            )

        copy(kind == records.MIGRATE, Kind.MIGRATE, "tid", "arg")
        copy((kind == records.EXEC) & (block["tid"] != block["other"]), Kind.SWAP_TIDS, "tid", "other")
        copy(kind == records.FOUND, Kind.FOUND, "tid", "flags", "prio", arg=SYSCALL_UNKNOWN)
        copy(kind == records.SEEN, Kind.RUNNING, "other", "other_prio")
        copy(kind == records.FORGET, Kind.FORGET, "tid")
        mask = kind == records.SET_PRIO
        changes = copy(mask, priorities.PRIORITY, "tid")
        lent = block["flags"][mask] > 0
        changes["prio"], changes["other_prio"] = block["other_prio"][mask], block["prio"][mask]
        changes["flags"] = lent * priorities.LENT
        changes["other"] = task[mask] * (lent & (task[mask] != changes["tid"]))

    def _add_interrupts(self, block: Array, kind: Array, marks: Array, placed: PlacedEvents) -> None:
        for edge, event_kind in ((records.IRQ_ENTER, Kind.IRQ_ENTER), (records.IRQ_EXIT, Kind.IRQ_EXIT)):
            rows = np.flatnonzero((kind == edge) & ~mark.has(marks, mark.UNPAIRED))
            rows = rows[np.isin(block["ref"][rows] >> LAYER_SHIFT, self._survey.layers)]
            placed.add(rows, event_kind, ref=block["ref"][rows], flags=block["flags"][rows])

    def _add_work(
        self, block: Array, kind: Array, marks: Array, task: Array, interrupt: Array, placed: PlacedEvents
    ) -> None:
        for record_kind, event_kind in _WORK_KINDS.items():
            if not len(rows := np.flatnonzero(kind == record_kind)):
                continue
            items, tid, origin = take(block, rows), task[rows], np.zeros(len(rows), np.uint8)
            if record_kind >= records.WORK_START:
                tid = np.maximum(items["current"], 0) * ((interrupt[rows] == 0) & self._survey.trusts_current)
            elif record_kind == records.WORK_QUEUE:
                layer = interrupt[rows] >> LAYER_SHIFT
                origin[tid > 0], origin[layer > 0] = Origin.TASK, Origin.IRQ
                origin[layer == Layer.SOFTIRQ] = Origin.SOFTIRQ
            work = placed.add(rows, event_kind, tid=tid, flags=origin)
            work.view(np.uint8).reshape(len(rows), -1)[:, 16:] = np.frombuffer(payload(0), np.uint8)
            paired = mark.has(marks[rows], mark.PAIRED)  # one of each function at a time
            work.view(WORK)["work"] = np.where(paired, items["other_name"] + _FAKE_ADDRESS, items["wide"])
            if record_kind in (records.WORK_QUEUE, records.WORK_START):
                pairs, inverse = np.unique(items["ref"] << 32 | items["other_name"], return_inverse=True)
                work.view(WORK)["site"] = np.array([self._site(pair) for pair in pairs.tolist()])[inverse]

    def _site(self, pair: int) -> int:
        queue, function = (printable(self._survey.names.text[code]) for code in divmod(pair, 1 << 32))
        return self._work_names.site(function, queue)


def _add_corrections(block: Array, marks: Array, placed: PlacedEvents) -> None:
    """What the look-ahead found, as events around the records' own."""
    marked = np.flatnonzero(marks)
    block, marks = take(block, marked), marks.take(marked)
    kind, tid = block["kind"], block["tid"]

    def add(mask: Array, event_kind: int, place: Place, **fields: Array | int) -> None:
        chosen = {name: value if isinstance(value, int) else value[mask] for name, value in fields.items()}
        placed.add(marked[mask], event_kind, place, **chosen)

    sighted = mark.has(marks, mark.SIGHTING)
    holder = np.where(sighted, block["current"], np.where(kind == records.SWITCH, block["other"], tid))
    add(sighted, Kind.RUNNING, Place.BEFORE, other=holder, other_prio=NO_PRIO)
    for where, place in ((sighted, Place.BEFORE), (~sighted, Place.AFTER)):
        unknown = where & mark.has(marks, mark.HOLDER_UNKNOWN)
        add(unknown, Kind.RUNNING, place, other=UNKNOWN_TID, other_prio=NO_PRIO)
        add(unknown & (holder > 0), Kind.FORGET, place, tid=holder)

    unknown = mark.has(marks, mark.UNKNOWN)
    thread = {"tid": tid, "prio": block["prio"], "cpu": block["arg"]}
    resumes = mark.has(marks, mark.RESUMES)
    add(resumes, Kind.FOUND, Place.AFTER, flags=TaskState.R, arg=SYSCALL_UNKNOWN, **thread)
    # A wake-up names no CPU by itself. Any other wait that ends elsewhere had a migration that was not seen.
    strayed = mark.has(marks, mark.CPU_UNKNOWN) & ~mark.has(marks, mark.RACED) & ~unknown
    strayed &= (kind == records.SWITCH) | (kind == records.MIGRATE)
    add(strayed, Kind.MIGRATE, Place.AFTER, tid=tid, arg=NO_CPU)
    add(unknown & ~mark.has(marks, mark.REDUNDANT) & (tid > 0), Kind.FORGET, Place.AFTER, tid=tid)
