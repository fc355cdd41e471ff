"""Holds each stay on a CPU against that CPU's next lines, and each interrupt against its exit."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import LAYER_SHIFT, Layer
from stallscope.collector.importers import marks as mark
from stallscope.collector.importers import records
from stallscope.collector.importers.completeness import Completeness
from stallscope.collector.importers.latest import Groups, Latest, LatestOnCpu
from stallscope.collector.importers.records import CPU_LIMIT, TID_LIMIT
from stallscope.collector.importers.survey import Survey
from stallscope.schemas.rows import Array

_SOURCE_BITS = LAYER_SHIFT + 2


class CpuStays:
    def __init__(self, survey: Survey, marks: Array, completeness: Completeness) -> None:
        self._survey, self._marks, self._completeness = survey, marks, completeness
        self._holders = Latest(CPU_LIMIT)  # each tid plus one
        self._times = Latest(CPU_LIMIT)
        self.began = Latest(CPU_LIMIT)  # the number of the record that began the stay

    def add(self, block: Array, kind: Array, first: int) -> Array:
        """Returns the rows that are sightings."""
        groups = Groups(np.ascontiguousarray(block["cpu"]))
        order = groups.order
        kind, current, tid, other = (
            column.take(order) for column in (kind, block["current"], block["tid"], block["other"])
        )
        switch, lost = kind == records.SWITCH, kind == records.LOST
        # An exec can change the tid before it is reported, and renames the thread in between.
        swap = (kind == records.EXEC) & (tid != other)
        says = (current >= 0) & (kind != records.RENAME) & self._survey.trusts_current
        holder = np.where(switch, other.view(np.int32), np.where(swap, tid.view(np.int32), current)) + 1
        before = self._holders.exchange_grouped(groups, holder, says | switch | swap | lost)
        sighting = says & ~switch & ~swap & (before != holder)
        begins = sighting | switch | swap | lost
        began = self.began.exchange_grouped(groups, order + first, begins)

        checked = (sighting | switch) & (before > 0)
        broken = np.flatnonzero(checked & (sighting | (before != tid + 1)))
        self._marks[first + order[sighting]] |= mark.SIGHTING
        self._marks[began[broken]] |= mark.HOLDER_UNKNOWN
        self._marks[first + order[broken]] |= mark.MISSED_SWITCH
        # A line that is there twice contradicts itself, but hides no time.
        earlier = self._times.exchange_grouped(groups, block["time"].take(order))
        broken = broken[block["time"][order[broken]] > earlier[broken]]
        found = np.where(switch[broken], tid[broken], current[broken])
        self._completeness.add_stays(
            int(np.count_nonzero(checked)), before[broken] - 1, found, first + order[broken]
        )
        self._completeness.add_switches(tid[switch], first + order[switch])
        sightings: Array = order[sighting]
        return sightings


class InterruptPairs:
    def __init__(self, survey: Survey, marks: Array) -> None:
        self._layers, self._marks = survey.layers, marks
        # By CPU and layer, and for softirqs by thread, since PREEMPT_RT can switch between those.
        self._open = Latest(TID_LIMIT + 4 * CPU_LIMIT)  # an entry's number and source
        self._softirq_cpus: dict[int, int] = {}

    def add(self, block: Array, kind: Array, first: int, gaps: LatestOnCpu) -> None:
        rows = np.flatnonzero((kind == records.IRQ_ENTER) | (kind == records.IRQ_EXIT))
        rows = rows[np.isin(block["ref"][rows] >> LAYER_SHIFT, self._layers)]
        source, cpu, current = (block[name][rows].astype(np.int64) for name in ("ref", "cpu", "current"))
        in_thread = (source >> LAYER_SHIFT == Layer.SOFTIRQ.value) & (current > 0)
        key = np.where(in_thread, current, TID_LIMIT + 4 * cpu + (source >> LAYER_SHIFT))
        enters = kind.take(rows) == records.IRQ_ENTER
        before = self._open.exchange(key, ((rows + first) << _SOURCE_BITS | source) * enters)
        unpaired = np.flatnonzero((before > 0) & (enters | (before % (1 << _SOURCE_BITS) != source)))
        entries, exposing = before[unpaired] >> _SOURCE_BITS, rows[unpaired]
        self._marks[entries] |= mark.UNPAIRED
        self._marks[first + exposing[gaps.read(exposing, cpu[unpaired]) <= entries]] |= mark.MISSED_EXIT
        left_open = in_thread & enters & (self._open.values[key] >> _SOURCE_BITS == first + rows)
        self._softirq_cpus.update(zip(key[left_open].tolist(), cpu[left_open].tolist(), strict=True))

    def finish(self, stays: CpuStays) -> None:
        """A softirq that has a switch after it, and never an exit, can't be taken to go on."""
        for tid, cpu in self._softirq_cpus.items():
            entry = int(self._open.values[tid])
            if entry and entry >> _SOURCE_BITS < stays.began.values[cpu]:
                self._marks[entry >> _SOURCE_BITS] |= mark.UNPAIRED
