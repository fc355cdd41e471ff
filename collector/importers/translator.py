"""Records in time order, as the events that the live probes would have sent."""

from __future__ import annotations

import numpy as np

from stallscope.collector.events import LAYER_SHIFT, NO_PRIO, SYSCALL_UNKNOWN, Flag, Kind, Layer, TaskState
from stallscope.collector.importers import records
from stallscope.collector.importers.identities import Identities
from stallscope.collector.importers.latest import Latest
from stallscope.collector.importers.placed import Place, PlacedEvents
from stallscope.collector.importers.survey import Survey
from stallscope.collector.importers.task_states import meanings
from stallscope.collector.importers.wakers import Causes
from stallscope.collector.probes import priorities
from stallscope.collector.workqueues.events import WORK, TraceSource, WorkKind, payload
from stallscope.schemas.rows import Array, printable
from stallscope.schemas.tables.workqueues import Origin

_WORK_KINDS = {
    records.WORK_QUEUE: WorkKind.QUEUE,
    records.WORK_ACTIVATE: WorkKind.ACTIVATE,
    records.WORK_START: WorkKind.START,
    records.WORK_END: WorkKind.END,
}
# A waker waits for its thread to leave the CPU, which takes microseconds.
_RACE_NS = 10**6


class Translator:
    def __init__(self, survey: Survey, work_names: TraceSource) -> None:
        self._survey, self._work_names = survey, work_names
        self._identities, self._causes = Identities(survey), Causes(survey)
        self._holders = Latest(records.CPU_LIMIT)  # each tid plus one
        self._states = meanings(survey.state_codes)

    def events(self, block: Array) -> Array:
        survey, kind, placed = self._survey, np.ascontiguousarray(block["kind"]), PlacedEvents(block)
        switches = np.flatnonzero(kind == records.SWITCH)
        block["flags"][switches] = self._states.take(block["flags"][switches])
        task, interrupt = self._causes.of(block, kind)
        acting = (kind >= records.WORK_QUEUE) & (kind <= records.WORK_END) & survey.trusts_heads
        self._add_interrupts(block, kind, placed)
        self._add_work(block, kind, task, interrupt, placed)
        if survey.switches:
            self._add_switches(block, switches, placed)
            self._add_wakeups(block, kind, task, interrupt, placed)
            self._add_thread_changes(block, kind, task, placed)
            if survey.trusts_heads and survey.source != "ktr":
                acting[self._add_sightings(block, kind, placed)] = True
        self._identities.add(block, kind, np.flatnonzero(acting), placed)
        return placed.in_order()

    def _add_switches(self, block: Array, rows: Array, placed: PlacedEvents) -> None:
        switches = records.take(block, rows)
        fields = {name: switches[name] for name in ("tid", "other", "flags", "prio", "other_prio")}
        placed.add(rows, Kind.SWITCH, Place.AT, arg=SYSCALL_UNKNOWN, **fields)
        if not self._survey.has(records.WAKING, records.WAKEUP):
            # Nothing says where such a sleep ends and the wait begins.
            asleep = _falls_asleep(switches)
            placed.add(rows[asleep], Kind.FORGET, Place.AFTER, tid=switches["tid"][asleep])

    def _add_wakeups(
        self, block: Array, kind: Array, task: Array, interrupt: Array, placed: PlacedEvents
    ) -> None:
        def add(at: Array, rows: Array, place: Place, cpu: Array) -> None:
            new = (kind[rows] == records.WAKEUP_NEW) * Flag.NEW
            fields = {"tid": block["tid"][rows], "prio": block["prio"][rows], "ref": interrupt[rows]}
            placed.add(at, Kind.WAKEUP, place, other=task[rows], arg=cpu, flags=new, **fields)

        usual = records.WAKEUP if self._survey.has(records.WAKEUP) else records.WAKING
        rows = np.flatnonzero((kind == usual) | (kind == records.WAKEUP_NEW))
        add(rows, rows, Place.AT, block["arg"][rows])
        if usual == records.WAKING:
            wakings, switches = _races(block, kind)
            add(switches, wakings, Place.AFTER, block["cpu"][switches])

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

    def _add_sightings(self, block: Array, kind: Array, placed: PlacedEvents) -> Array:
        """Every line says who is on its CPU: news at the start, after a gap, or if a switch is missing."""
        current, switch = np.ascontiguousarray(block["current"]), kind == records.SWITCH
        # An exec can change the tid before it is reported, and renames the thread in between.
        says = (current >= 0) & (kind != records.RENAME)
        holder = np.where(switch, block["other"], current) + 1
        before = self._holders.exchange(block["cpu"], holder, says | switch | (kind == records.LOST))
        rows = np.flatnonzero(says & ~switch & (kind != records.EXEC) & (before != holder))
        placed.add(rows, Kind.RUNNING, Place.BEFORE, other=current[rows], other_prio=NO_PRIO)
        return rows

    def _add_interrupts(self, block: Array, kind: Array, placed: PlacedEvents) -> None:
        for edge, event_kind in ((records.IRQ_ENTER, Kind.IRQ_ENTER), (records.IRQ_EXIT, Kind.IRQ_EXIT)):
            rows = np.flatnonzero(kind == edge)
            rows = rows[np.isin(block["ref"][rows] >> LAYER_SHIFT, self._survey.layers)]
            placed.add(rows, event_kind, ref=block["ref"][rows], flags=block["flags"][rows])

    def _add_work(
        self, block: Array, kind: Array, task: Array, interrupt: Array, placed: PlacedEvents
    ) -> None:
        for record_kind, event_kind in _WORK_KINDS.items():
            if not len(rows := np.flatnonzero(kind == record_kind)):
                continue
            items, tid, origin = records.take(block, rows), task[rows], np.zeros(len(rows), np.uint8)
            if record_kind >= records.WORK_START:
                tid = np.maximum(items["current"], 0) * ((interrupt[rows] == 0) & self._survey.trusts_heads)
            elif record_kind == records.WORK_QUEUE:
                layer = interrupt[rows] >> LAYER_SHIFT
                origin[tid > 0], origin[layer > 0] = Origin.TASK, Origin.IRQ
                origin[layer == Layer.SOFTIRQ] = Origin.SOFTIRQ
            work = placed.add(rows, event_kind, tid=tid, flags=origin)
            work.view(np.uint8).reshape(len(rows), -1)[:, 16:] = np.frombuffer(payload(0), np.uint8)
            work.view(WORK)["work"] = items["wide"]
            if record_kind in (records.WORK_QUEUE, records.WORK_START):
                pairs, inverse = np.unique(items["ref"] << 32 | items["other_name"], return_inverse=True)
                work.view(WORK)["site"] = np.array([self._site(pair) for pair in pairs.tolist()])[inverse]

    def _site(self, pair: int) -> int:
        queue, function = (printable(self._survey.names.text[code]) for code in divmod(pair, 1 << 32))
        return self._work_names.site(function, queue)


def _falls_asleep(block: Array) -> Array:
    state = block["flags"]
    asleep: Array = (block["tid"] > 0) & (state != TaskState.R.value) & (state != TaskState.X.value)
    return asleep


def _races(block: Array, kind: Array) -> tuple[Array, Array]:
    """The sched_waking events that came just before their thread fell asleep, and those switches.

    Such a wake-up takes effect after the switch. It is told from one that stopped the thread from
    sleeping at all by what follows: the thread moves or runs with no other wake-up.
    """
    switch = kind == records.SWITCH
    subjects = block["tid"] * (switch | (kind == records.WAKING) | (kind == records.MIGRATE))
    tids = np.stack([subjects, block["other"] * switch], 1).reshape(-1)
    steps = np.flatnonzero(tids)
    steps = steps.take(np.argsort(tids.take(steps), kind="stable"))
    tid, (rows, arrives) = tids.take(steps), np.divmod(steps, 2)
    kinds, times = kind.take(rows), block["time"][rows]
    raced = (kinds[:-2] == records.WAKING) & (tid[:-2] == tid[2:]) & (times[1:-1] - times[:-2] < _RACE_NS)
    raced &= ((switch & _falls_asleep(block)).take(rows) & (arrives == 0))[1:-1]
    raced &= ((arrives == 1) | (kinds == records.MIGRATE))[2:]
    return rows[:-2][raced], rows[1:-1][raced]
