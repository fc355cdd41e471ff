"""Pairs interrupts' entries with their exits, and gives nested time to the innermost."""

from __future__ import annotations

import numpy as np

from stallscope.collector.core.events import EVENT, LAYER_SHIFT, Kind, Layer, join, take
from stallscope.collector.core.slices import Axis, Pieces, Segments, Spans
from stallscope.collector.core.softirqs import SuspendedSoftirqs
from stallscope.schemas.rows import Array


class Interrupts:
    def __init__(self) -> None:
        self._open = np.zeros(0, EVENT)
        self._open_ns = np.zeros(0, np.int64)
        self._softirqs = SuspendedSoftirqs()
        self.unreported = 0

    def forget(self, cpu: int) -> None:
        keep = np.flatnonzero(self._open["cpu"] != cpu)
        self._open, self._open_ns = take(self._open, keep), self._open_ns[keep]
        self._softirqs.forget(cpu)

    def spans(
        self, axis: Axis, events: Array, kind: Array, segments: Segments, ksoftirqd: Array
    ) -> tuple[Spans, Pieces]:
        chosen = np.flatnonzero((kind == Kind.IRQ_ENTER.value) | (kind == Kind.IRQ_EXIT.value))
        marks = join([self._open, take(events, chosen)])
        pairs = _Pairs(axis, marks, segments)
        if pairs.softirq_switched_out or self._softirqs.may_resume(segments):
            pairs = _Pairs(axis, self._softirqs.split(self._open, events, chosen, segments), segments)
        entry, start, end, segment = pairs.entry, pairs.start, pairs.end, pairs.segment
        handled, ended = pairs.handled, pairs.ended
        earlier_ns = np.append(self._open_ns, 0).take(pairs.row, mode="clip")
        if not (sound := ended | pairs.is_last).all():
            self.unreported += int(np.count_nonzero(~sound))
            entry = take(entry, np.flatnonzero(sound))
            start, end, segment, handled, ended, earlier_ns = (
                column[sound] for column in (start, end, segment, handled, ended, earlier_ns)
            )

        source = entry["ref"].astype(np.int64)
        piece_start, piece_end, owner = _innermost(start, end, source >> LAYER_SHIFT)
        own_ns = np.bincount(owner, piece_end - piece_start, len(start)).astype(np.int64)
        holder = np.maximum(segments.holder.take(segment), 0)
        steals = (source >> LAYER_SHIFT != Layer.SOFTIRQ.value) | ~ksoftirqd.take(holder)
        self._open, self._open_ns = take(entry, np.flatnonzero(~ended)), (earlier_ns + own_ns)[~ended]
        parts_ns = self._softirqs.earlier_parts_ns(entry["other"], earlier_ns + own_ns, ended)
        earlier_ns = earlier_ns + parts_ns

        earliest = np.full(len(start), len(owner))
        np.minimum.at(earliest, owner, np.arange(len(owner)))
        first = (earliest.take(owner) == np.arange(len(owner))) & (earlier_ns.take(owner) == 0)
        taking = steals.take(owner)
        left = np.maximum(entry["time"], axis.start) + (end - start)
        times = own_ns, earlier_ns, parts_ns
        return (
            Spans(entry["cpu"], source, entry["time"], left, ended, handled, *times, segment, steals),
            Pieces(piece_start[taking], piece_end[taking], source.take(owner[taking]), first[taking]),
        )


class _Pairs:
    """Each entry among the marks, with what follows it. They come by CPU, layer and time."""

    def __init__(self, axis: Axis, marks: Array, segments: Segments) -> None:
        # Within one layer of one CPU, interrupts do not nest.
        cpu_layer = (marks["cpu"] << 2) | (marks["ref"] >> LAYER_SHIFT).astype(np.uint16)
        order = np.argsort(cpu_layer, kind="stable")
        entries = np.flatnonzero(marks["kind"].take(order) == Kind.IRQ_ENTER.value)
        self.row = order.take(entries)
        self.is_last = is_last = np.append(cpu_layer.take(order), 0xFFFF).take(entries + 1) != cpu_layer.take(
            self.row
        )
        self.entry = entry = take(marks, self.row)
        following = take(marks, order.take(entries + 1, mode="clip"))

        self.start = axis.place(entry["cpu"], np.maximum(entry["time"], axis.start))
        end = axis.place(entry["cpu"], np.where(is_last, axis.end, following["time"]))
        self.segment = np.searchsorted(segments.edges, self.start, "right") - 1
        # No span outlasts the stay on the CPU in which it began.
        cut = segments.edges.take(self.segment + 1) < end
        self.end = np.minimum(end, segments.edges.take(self.segment + 1))
        exited = ~is_last & (following["kind"] == Kind.IRQ_EXIT.value) & (following["ref"] == entry["ref"])
        self.handled, self.ended = cut | (following["flags"] != 0), exited | cut
        # A switch at the very time of an entry, or of the slice's start, cuts nothing.
        cut |= (segments.edges.take(self.segment) == self.start) & (segments.event.take(self.segment) >= 0)
        self.softirq_switched_out = bool((entry["ref"][cut] >> LAYER_SHIFT == Layer.SOFTIRQ.value).any())


def _innermost(start: Array, end: Array, layer: Array) -> tuple[Array, Array, Array]:
    """Disjoint pieces in order, each with the index of the span that owns it."""
    order = np.argsort(start, kind="stable")
    order = order[(end > start).take(order)]
    starts, ends = start.take(order), end.take(order)
    if (starts[1:] >= ends[:-1]).all():
        return starts, ends, order
    edges = np.sort(np.concatenate([starts, ends]), kind="stable")
    owner = np.full(len(edges) - 1, -1)
    for level in Layer:
        spans = order[layer.take(order) == level.value]
        if len(spans):
            latest = np.searchsorted(start.take(spans), edges[:-1], "right") - 1
            inside = (latest >= 0) & (end.take(spans.take(latest)) > edges[:-1])
            owner[inside] = spans.take(latest[inside])
    owned = np.flatnonzero((owner >= 0) & (edges[1:] > edges[:-1]))
    return edges.take(owned), edges.take(owned + 1), owner.take(owned)
