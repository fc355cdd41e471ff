"""Query results as columns, for results too long to hold as a dict a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stallscope.analysis.shared.scope import Scope
from stallscope.schemas.rows import Array, Text

_ROWS_AT_ONCE = 1 << 16


class Frame:
    """Named columns of one length: integer arrays and `Text`."""

    def __init__(self, **columns: Any) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def __setitem__(self, name: str, values: Array | Text) -> None:
        self.columns[name] = values

    def take(self, rows: Array | slice) -> Frame:
        """The rows at these indexes, or where this mask holds."""
        return Frame(**{name: values[rows] for name, values in self.columns.items()})

    def only(self, *names: str) -> Frame:
        return Frame(**{name: self[name] for name in names})

    def sorted_by(self, *names: str) -> Frame:
        return self.take(np.lexsort([self[name] for name in reversed(names)]))

    def equals(self, name: str, word: str) -> Array:
        """Where the text column holds this word."""
        text: Text = self[name]
        found: Array = np.array([known == word for known in text.words], bool)[text.codes]
        return found

    def rows(self, *names: str) -> Iterator[tuple[Any, ...]]:
        for first in range(0, len(self), _ROWS_AT_ONCE):
            yield from zip(*(self[n][first : first + _ROWS_AT_ONCE].tolist() for n in names), strict=True)


def fetch(
    scope: Scope, source: str, numbers: Sequence[str], shared: Sequence[str] = (), texts: Sequence[str] = ()
) -> Frame:
    """The columns `host`, `run` and these from `source`, a FROM clause. Each is `NAME` or `SQL AS NAME`.

    The store answers in JSON, so rows that agree in `texts` and in the integers `shared` come as one row,
    with all their `numbers` in one string that numpy reads at once. No value may be null.
    """
    per_row, per_group, words = _named(numbers), _named(["run", *shared]), _named(["host", *texts])
    keys = [f"toInt64({sql}) AS key_{name}" for name, sql in per_group.items()]
    keys += [f"toString({sql}) AS key_{name}" for name, sql in words.items()]
    line = ", ' ', ".join(f"toString(toInt64({sql}))" for sql in per_row.values())
    groups = scope.query(
        f"""SELECT {", ".join(keys)}, count() AS row_count,
                arrayStringConcat(groupArray(concat({line}, ' '))) AS packed
            FROM {source} GROUP BY {", ".join(f"key_{name}" for name in (*per_group, *words))}"""
    )
    counts = np.array([group["row_count"] for group in groups], np.int64)
    packed = np.fromstring("".join(group.pop("packed") for group in groups), np.int64, sep=" ")
    frame = Frame(**dict(zip(per_row, packed.reshape(-1, len(per_row)).T, strict=True)))
    for name in per_group:
        frame[name] = np.array([group[f"key_{name}"] for group in groups], np.int64).repeat(counts)
    for name in words:
        text = Text.of(group[f"key_{name}"] for group in groups)
        frame[name] = Text(text.codes.repeat(counts), text.words)
    return frame


def _named(columns: Sequence[str]) -> Mapping[str, str]:
    return {name: sql or name for sql, _, name in (column.rpartition(" AS ") for column in columns)}


def before(values: Array, first: int) -> Array:
    """Each row's predecessor's value."""
    return np.concatenate([np.array([first], values.dtype), values])[:-1]


def after(values: Array, last: int) -> Array:
    return np.concatenate([values, np.array([last], values.dtype)])[1:]


def at(values: Array, rows: Array, missing: int) -> Array:
    """values[rows], where a row of -1 gives `missing`."""
    found: Array = np.append(values, missing)[rows]
    return found
