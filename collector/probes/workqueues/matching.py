"""Joins a merged slice's events into items.

An address is no identity: items free themselves, queue themselves, and are cancelled in silence. So a start
belongs only to the latest queueing of its address, and only if that was for the same function and no other
start has claimed it. An end belongs only to its own worker's latest start.
"""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import join
from stallscope.collector.core.threads import ThreadTable
from stallscope.collector.probes.workqueues import items as item
from stallscope.collector.probes.workqueues.events import HIDDEN, WORK, WorkFlag, WorkKind
from stallscope.collector.probes.workqueues.items import CANCELLED, FINISHED, LOST, NEVER, PENDING, RUNNING
from stallscope.collector.probes.workqueues.merging import MergedSlice
from stallscope.schemas.rows import Array

QUEUE, ACTIVATE, START, END = (kind.value for kind in WorkKind)


class WorkEvents:
    """The workqueue events of one merged slice, as columns."""

    def __init__(self, merged: MergedSlice, labels: item.Labels) -> None:
        events = merged.events
        self.time, self.cpu, self.kind = events["time"], events["cpu"], events["kind"]
        self.flags, self.tid = events["flags"], events["tid"]
        self.payload = events.view(WORK)
        self.work = self.payload["work"]
        self.slot = merged.subject
        self.label = labels.of(self.payload["site"])
        self.queues, self.activations, self.starts, self.ends = (
            np.flatnonzero(self.kind == kind) for kind in (QUEUE, ACTIVATE, START, END)
        )

    def previous_on_cpu(self) -> Array:
        """For each event, the one before it on its CPU, or -1."""
        order = np.argsort(self.cpu, kind="stable")
        previous = np.full(len(order), -1)
        previous[order[1:]] = np.where(self.cpu[order[1:]] == self.cpu[order[:-1]], order[:-1], -1)
        return previous


class Matcher:
    def __init__(self, threads: ThreadTable, labels: item.Labels) -> None:
        self._threads, self._labels = threads, labels
        self._last_id = 0

    def match(self, carried: Array, events: WorkEvents, has_gap: bool) -> Array:
        """The carried items and the merged slice's new ones, each as it stands after these events."""
        items = join([carried, self._queued(events)])
        if has_gap:
            # Between any two events, another CPU may have run the item and queued it again.
            items["outcome"] = LOST
            owner = np.full(len(events.starts), -1)
        else:
            owner = self._claim(items, len(carried), events)
        if len(unmatched := np.flatnonzero(owner < 0)):
            owner[unmatched] = len(items) + np.arange(len(unmatched))
            items = join([items, self._new_items(events, events.starts[unmatched])])
        self._start(items, owner, events)
        if has_gap:
            items["outcome"] = LOST
        else:
            self._end(items, np.flatnonzero(carried["outcome"] == RUNNING), owner, events)
        return items

    def _new_items(self, events: WorkEvents, rows: Array) -> Array:
        items = item.blank(len(rows))
        items["item"] = self._last_id + 1 + np.arange(len(rows))
        self._last_id += len(rows)
        items["label"], items["until"] = events.label[rows], events.time[rows]
        for field in ("work", "site", "pool"):
            items[field] = events.payload[field][rows]
        return items

    def _queued(self, events: WorkEvents) -> Array:
        rows = events.queues
        items = self._new_items(events, rows)
        items["queued"], items["flags"] = events.time[rows], events.flags[rows]
        items["queuer_tid"], items["queuer_cpu"] = events.tid[rows], events.cpu[rows]
        items["queuer_comm"] = self._comms(events.slot[rows])
        _note_counts(items, slice(None), "queued", events, rows)
        return items

    def _comms(self, slots: Array) -> Array:
        used, inverse = np.unique(self._threads.name[slots], return_inverse=True)
        names = [self._threads.names[index][0].encode() for index in used.tolist()]
        comms: Array = np.array(names, item.ITEM["comm"])[inverse]
        return comms

    def _claim(self, items: Array, carried: int, events: WorkEvents) -> Array:
        """Applies the activations and cancellations. Returns the item that each start belongs to, or -1."""
        pending = np.flatnonzero(items["outcome"][:carried] == PENDING)
        rows = np.flatnonzero((events.kind != END) & (events.work != HIDDEN))
        number = np.zeros(len(events.kind), np.int64)  # a queueing's item, or an event's place in its kind
        number[events.queues] = carried + np.arange(len(events.queues))
        number[events.starts] = np.arange(len(events.starts))
        number[events.activations] = events.activations
        work = np.concatenate([items["work"][pending], events.work[rows]])
        order = np.argsort(work, kind="stable")
        work = work[order]
        kind = np.concatenate([np.full(len(pending), QUEUE, np.uint8), events.kind[rows]])[order]
        number = np.concatenate([pending, number[rows]])[order]

        latest_queue = np.maximum.accumulate(np.where(kind == QUEUE, np.arange(len(kind)), -1))
        found = np.flatnonzero((kind == ACTIVATE) & (latest_queue >= 0) & (work[latest_queue] == work))
        self._activate(items, carried, number[latest_queue[found]], number[found], events)

        steps = np.flatnonzero(kind != ACTIVATE)
        work, queues, number = work[steps], kind[steps] == QUEUE, number[steps]
        after_queue = np.flatnonzero(queues[:-1] & (work[:-1] == work[1:])) + 1
        if (requeued := events.flags[events.starts] & WorkFlag.REQUEUED.value).any():
            # The kernel lets an item be queued again just before it reports the start. Put them in order.
            late = after_queue[~queues[after_queue]]
            late = late[requeued[number[late]] > 0]
            for column in (queues, number):
                column[late - 1], column[late] = column[late], column[late - 1]
            after_queue = np.flatnonzero(queues[:-1] & (work[:-1] == work[1:])) + 1
        items["outcome"][number[after_queue - 1]] = CANCELLED  # unless a start claims it
        claims = after_queue[~queues[after_queue]]
        claimed, start = number[claims - 1], number[claims]
        function = self._labels.function
        same = function[items["label"][claimed]] == function[events.label[events.starts[start]]]
        owner = np.full(len(events.starts), -1)
        owner[start[same]] = claimed[same]
        return owner

    @staticmethod
    def _activate(items: Array, carried: int, owner: Array, rows: Array, events: WorkEvents) -> None:
        first = items["activated"][owner] == NEVER
        owner, rows = owner[first], rows[first]
        items["activated"][owner] = events.time[rows]
        # Unless it is held back, the kernel activates an item as it queues it, with interrupts off.
        queueing = np.concatenate([np.full(carried, -1), events.queues])[owner]
        items["held"][owner] |= (
            (events.previous_on_cpu()[rows] != queueing)
            | (items["queuer_cpu"][owner] != events.cpu[rows])
            | (items["queuer_tid"][owner] != events.tid[rows])
        )
        items["until"][owner] = np.maximum(items["until"][owner], events.time[rows])

    def _start(self, items: Array, owner: Array, events: WorkEvents) -> None:
        rows = events.starts
        slots = events.slot[rows]
        items["outcome"][owner] = RUNNING
        items["started"][owner] = items["until"][owner] = events.time[rows]
        items["flags"][owner] |= events.flags[rows]
        items["cpu"][owner], items["tid"][owner] = events.cpu[rows], events.tid[rows]
        items["slot"][owner], items["thread"][owner] = slots, self._threads.id[slots]
        items["comm"][owner] = self._comms(slots)
        _note_counts(items, owner, "started", events, rows)

    @staticmethod
    def _end(items: Array, running: Array, started: Array, events: WorkEvents) -> None:
        rows = np.flatnonzero(events.kind >= START)
        number = -1 - np.arange(len(events.kind))  # a start's item; for an end, negative
        number[events.starts] = started
        worker = np.concatenate([items["slot"][running], events.slot[rows]])
        cpu = np.concatenate([items["cpu"][running], events.cpu[rows]]).astype(np.int32)
        worker = np.where(worker > 0, worker, -1 - cpu)  # a CPU runs one BH item at a time
        order = np.argsort(worker, kind="stable")
        worker, number = worker[order], np.concatenate([running, number[rows]])[order]
        followed = np.flatnonzero((number[:-1] >= 0) & (worker[:-1] == worker[1:]))
        items["outcome"][number[followed]] = LOST  # unless what follows is its own end
        followed = followed[number[followed + 1] < 0]
        owner, ends = number[followed], -1 - number[followed + 1]
        same = (items["work"][owner] == events.work[ends]) | (events.work[ends] == HIDDEN)
        owner, ends = owner[same], ends[same]
        items["outcome"][owner], items["until"][owner] = FINISHED, events.time[ends]
        _note_counts(items, owner, "finished", events, ends)


def _note_counts(items: Array, which: Array | slice, moment: str, events: WorkEvents, rows: Array) -> None:
    for count in ("workers", "idle"):
        items[f"{moment}_{count}"][which] = events.payload[count][rows]
