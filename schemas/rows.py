"""Rows in memory: one numpy array per column."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stallscope.schemas.columns import Column, Table

Array = NDArray[Any]


@dataclass(frozen=True)
class Text:
    """A text column: row i holds words[codes[i]]."""

    codes: Array
    words: Sequence[str]

    @classmethod
    def of(cls, values: Iterable[str]) -> Text:
        index: dict[str, int] = {}
        codes = [index.setdefault(value, len(index)) for value in values]
        return cls(np.array(codes, np.uint32), list(index))

    @classmethod
    def joined(cls, parts: Sequence[Text]) -> Text:
        every = list(chain.from_iterable(part.words for part in parts))
        index = {word: code for code, word in enumerate(dict.fromkeys(every))}
        recoded = np.fromiter(map(index.__getitem__, every), np.uint32, len(every))
        firsts = list(accumulate((len(part.words) for part in parts[:-1]), initial=0))
        places = np.repeat(firsts, [len(part.codes) for part in parts])
        places += np.concatenate([part.codes for part in parts], dtype=np.intp, casting="unsafe")
        return cls(recoded.take(places), list(index))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> Text:
        return Text(self.codes[rows], self.words)

    def trimmed(self) -> Text:
        """The same column with only the words that it uses, detached from the original list."""
        used = np.bincount(self.codes).nonzero()[0]
        if len(used) == len(self.words):
            return Text(self.codes.astype(np.uint32), list(self.words))
        recoded = np.empty(len(self.words), np.uint32)
        recoded[used] = np.arange(len(used))
        return Text(recoded.take(self.codes), [self.words[code] for code in used.tolist()])

    def tolist(self) -> list[str]:
        return [self.words[code] for code in self.codes.tolist()]


def printable(raw: bytes) -> str:
    """A name from the kernel as text. Bytes that are not UTF-8 stay visible, as \\xNN."""
    return raw.split(b"\0", 1)[0].decode("utf-8", "backslashreplace")


def ranges(starts: Array, counts: Array) -> Array:
    """The indexes starts[i], starts[i] + 1, ... (counts[i] of them), for every i in turn."""
    ends = np.cumsum(counts, dtype=np.int64)
    total = int(ends[-1]) if len(ends) else 0
    return np.repeat(starts - (ends - counts), counts) + np.arange(total)


class Rows:
    """Rows of one table.

    `columns` has an entry for each of `table.fields`. A nested group's own entry holds each row's
    number of records; its `group.column` entries hold the records of all rows, end to end.
    Columns that are not given take their default: null, zero or empty.
    """

    def __init__(self, table: Table, columns: Mapping[str, Any]) -> None:
        if unknown := columns.keys() - table.fields.keys():
            raise ValueError(f"{table.name} has no column {min(unknown)}")
        self.table = table
        self.columns: dict[str, Any] = {}
        lengths = {"": len(columns["time"])}
        for name, column in table.fields.items():
            group = name.rpartition(".")[0]
            if group not in lengths:
                lengths[group] = int(self.columns[group].sum(dtype=np.int64))
            self.columns[name] = values = _as_column(column, columns.get(name), lengths[group])
            if len(values) != lengths[group]:
                raise ValueError(f"{table.name}.{name} has {len(values)} values, not {lengths[group]}")

    @classmethod
    def from_records(cls, table: Table, records: Sequence[Mapping[str, Any]]) -> Rows:
        """For small tables: one dict a row, a nested group as a list of dicts, None for null."""

        def values(column: Column, items: Sequence[Mapping[str, Any]]) -> list[Any]:
            default = "" if column.is_text else column.default
            return [default if item.get(column.name) is None else item[column.name] for item in items]

        columns = {c.name: values(c, records) for c in (table.fields["time"], *table.columns)}
        for group in table.nested:
            lists = [record.get(group.name, ()) for record in records]
            columns[group.name] = [len(items) for items in lists]
            flat = [item for items in lists for item in items]
            columns.update({f"{group.name}.{c.name}": values(c, flat) for c in group.columns})
        return cls(table, columns)

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        table = parts[0].table
        columns: dict[str, Any] = {}
        for name, column in table.fields.items():
            pieces = [part.columns[name] for part in parts]
            columns[name] = Text.joined(pieces) if column.is_text else np.concatenate(pieces)
        return cls(table, columns)

    def __len__(self) -> int:
        return len(self.columns["time"])

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    @property
    def nbytes(self) -> int:
        return sum((v.codes if isinstance(v, Text) else v).nbytes for v in self.columns.values())

    def take(self, rows: Array) -> Rows:
        """The rows at these indexes, each with its nested records."""
        picks = {"": rows}
        for group in self.table.nested:
            counts = self.columns[group.name].astype(np.int64)
            picks[group.name] = ranges((np.cumsum(counts) - counts)[rows], counts[rows])
        return Rows(self.table, {n: v[picks[n.rpartition(".")[0]]] for n, v in self.columns.items()})

    def records(self) -> list[dict[str, Any]]:
        """The inverse of `from_records`, with enumerations by their lower-case names."""

        def plain(prefix: str, columns: Sequence[Column]) -> list[dict[str, Any]]:
            lists = [_as_plain(column, self.columns[prefix + column.name]) for column in columns]
            names = [column.name for column in columns]
            return [dict(zip(names, row, strict=True)) for row in zip(*lists, strict=True)]

        records = plain("", (self.table.fields["time"], *self.table.columns))
        for group in self.table.nested:
            items = iter(plain(f"{group.name}.", group.columns))
            for record, count in zip(records, self.columns[group.name].tolist(), strict=True):
                record[group.name] = [next(items) for _ in range(count)]
        return records


def _as_column(column: Column, values: Any, length: int) -> Array | Text:
    if column.is_text:
        if values is None or isinstance(values, str):
            return Text(np.zeros(length, np.uint32), [values or ""])
        return values if isinstance(values, Text) else Text.of(values)
    if isinstance(values, np.ndarray):
        return np.asarray(values, column.dtype)
    if values is None or np.isscalar(values):
        return np.full(length, column.default if values is None else values, column.dtype)
    return np.array(values, column.dtype)


def _as_plain(column: Column, values: Array | Text) -> list[Any]:
    items: list[Any] = values.tolist()
    if not isinstance(column.type, str):
        return [column.type(item).name.lower() for item in items]
    if column.nullable:
        return [None if item == column.default else item for item in items]
    return items
