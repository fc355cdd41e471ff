"""Column builders that several tables share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stallscope.collector.core.events import LAYER_SHIFT, SYSCALL_NONE, SYSCALL_UNKNOWN, Layer
from stallscope.collector.core.slices import Spans, Window
from stallscope.collector.core.tally import Tally
from stallscope.collector.row_builder import Host
from stallscope.schemas.columns import NULL_U32
from stallscope.schemas.histogram import BUCKETS
from stallscope.schemas.rows import Array, Text
from stallscope.schemas.syscalls import syscall_names
from stallscope.schemas.tables.sched import IrqKind

_NO_MINIMUM = np.iinfo(np.int64).max


def named(keys: Array, name_of: Callable[[Any], str]) -> Text:
    distinct, inverse = np.unique(keys, return_inverse=True)
    return Text.of(map(name_of, distinct.tolist()))[inverse]


def syscall_column(numbers: Array, machine: str) -> Text:
    names, special = syscall_names(machine), {SYSCALL_NONE: "", SYSCALL_UNKNOWN: "?"}
    return named(numbers, lambda number: names.get(number) or special.get(number, f"syscall_{number}"))


def overlaid(text: Text, rows: Array, replacement: Text) -> Text:
    """The text with these rows replaced."""
    both = Text.joined([text, replacement])
    both.codes[: len(text)][rows] = both.codes[len(text) :]
    return both[: len(text)]


def nested(group: str, owners: Array, owner: Array, columns: Mapping[str, Any]) -> dict[str, Any]:
    """A nested group for the rows `owners`. Both are rising, and every record's `owner` is a row."""
    counts = np.bincount(np.searchsorted(owners, owner), minlength=len(owners))
    return {group: counts, **{f"{group}.{name}": values for name, values in columns.items()}}


def histogram(group: str, owners: Array, tally: Tally) -> dict[str, Any]:
    """Empties a tally whose keys are `owner * BUCKETS + bucket`."""
    keys, count = tally.take()
    return nested(group, owners, keys // BUCKETS, {"bucket": keys % BUCKETS, "count": count})


def window_columns(window: Window, rows: int) -> dict[str, Any]:
    return {"time": np.full(rows, window.time), "window_ns": window.length}


def is_softirq(source: Array) -> Array:
    soft: Array = source >> LAYER_SHIFT == Layer.SOFTIRQ.value
    return soft


def interrupt_columns(source: Array, name_of: Callable[[int], str]) -> dict[str, Any]:
    is_vector = source >> LAYER_SHIFT == Layer.VECTOR.value
    return {
        "kind": np.where(is_softirq(source), IrqKind.SOFTIRQ, IrqKind.IRQ),
        "irq": np.where(is_vector, NULL_U32, source & ((1 << LAYER_SHIFT) - 1)),
        "name": named(source, name_of),
    }


class InterruptStats:
    """The nested `irqs` of a window, for owners that are threads or CPUs."""

    def __init__(self) -> None:
        self._tally = Tally(np.add, np.add, np.add, np.minimum, np.maximum, np.add)

    def add(self, spans: Spans, chosen: Array | slice, owner: Array) -> None:
        counted = (spans.ended & spans.handled)[chosen]
        whole = (spans.own_ns + spans.earlier_ns)[chosen] * counted
        self._tally.add(
            owner.astype(np.int64) << 32 | spans.source[chosen],
            *(counted.astype(np.int64), spans.own_ns[chosen], whole),
            *(np.where(counted, whole, _NO_MINIMUM), whole, np.square(whole, dtype=np.float64)),
        )

    def take(self, owners: Array, host: Host) -> dict[str, Any]:
        keys, count, total, whole, least, most, squares = self._tally.take()
        stats = {"count": count, "total_ns": total, "sum_ns": whole, "max_ns": most, "sum_squares": squares}
        stats["min_ns"] = least * (count > 0)
        return nested(
            "irqs", owners, keys >> 32, {**interrupt_columns(keys & 0xFFFFFFFF, host.interrupt_name), **stats}
        )
