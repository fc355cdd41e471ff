"""Column builders that several tables share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stallscope.collector.core.events import LAYER_SHIFT, SYSCALL_NONE, SYSCALL_UNKNOWN, Layer
from stallscope.collector.core.groups import distinct, numbered
from stallscope.collector.core.slices import Columns, Slice, Window
from stallscope.collector.row_builder import Host
from stallscope.schemas.columns import NULL_U32
from stallscope.schemas.rows import Array, Text
from stallscope.schemas.syscalls import syscall_names
from stallscope.schemas.tables.sched import IrqKind


def named(keys: Array, name_of: Callable[[Any], str]) -> Text:
    used = distinct(keys)
    return Text.of(map(name_of, used.tolist()))[used.searchsorted(keys)]


def syscall_column(numbers: Array, machine: str) -> Text:
    names, special = syscall_names(machine), {SYSCALL_NONE: "", SYSCALL_UNKNOWN: "?"}
    # Shifted, so that the two special numbers are small too.
    shifted, which = numbered(numbers + np.uint16(len(special)))
    used = (shifted - len(special)).astype(np.uint16).tolist()
    return Text.of(names.get(number) or special.get(number, f"syscall_{number}") for number in used)[which]


def overlaid(text: Text, rows: Array, replacement: Text) -> Text:
    """The text with these rows replaced."""
    if not len(rows):
        return text
    both = Text.joined([text, replacement])
    both.codes[: len(text)][rows] = both.codes[len(text) :]
    return both[: len(text)]


def nested(group: str, owners: Array, records: Mapping[str, Any]) -> dict[str, Any]:
    """A nested group for the rows `owners`. Both are rising, and every record's `owner` is a row."""
    counts = records["owner"].searchsorted(owners, "right")
    counts[1:] -= counts[:-1].copy()
    return {group: counts, **{f"{group}.{name}": records[name] for name in records if name != "owner"}}


def timed(sliced: Slice, table: str) -> dict[str, Any]:
    """One of its tables, with `time` in place of `start`."""
    columns = dict(sliced.tables[table])
    return {"time": columns.pop("start") + sliced.window.clock_offset, **columns}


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


def interrupt_stats(stats: Columns, host: Host) -> dict[str, Any]:
    """The records of a window's `irqs`, for owners that are threads or CPUs."""
    columns = dict(stats)
    return {**interrupt_columns(columns.pop("source"), host.interrupt_name), **columns}
