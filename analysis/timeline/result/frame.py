"""Query results as columns, for results too long to hold as a dict a row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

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


def before(values: Array, first: int) -> Array:
    """Each row's predecessor's value."""
    return np.concatenate([np.array([first], values.dtype), values])[:-1]


def after(values: Array, last: int) -> Array:
    return np.concatenate([values, np.array([last], values.dtype)])[1:]


def at(values: Array, rows: Array, missing: int) -> Array:
    """values[rows], where a row of -1 gives `missing`."""
    found: Array = np.append(values, missing)[rows]
    return found
