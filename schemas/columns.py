"""The vocabulary in which tables are declared."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

_NUMPY_TYPES = {
    "Bool": "u1",
    "UInt8": "u1",
    "UInt16": "<u2",
    "UInt32": "<u4",
    "UInt64": "<u8",
    "Int16": "<i2",
    "Int32": "<i4",
    "Int64": "<i8",
    "Float64": "<f8",
    "Time": "<i8",  # UTC nanoseconds; DateTime64(9, 'UTC') in the store
    "Text": "<u4",  # codes into a list of words; LowCardinality(String) in the store
}

# In memory and in batches, a nullable integer's null is the largest value of its type.
NULL_U16 = 2**16 - 1
NULL_U32 = 2**32 - 1
NULL_U64 = 2**64 - 1


class Tier(enum.Enum):
    SUMMARY = "summary"
    DETAIL = "detail"


class Retention(enum.IntEnum):
    """How long a row is kept. Of two copies of one row, the higher class survives."""

    DETAIL = 0
    CAPTURE = 1
    SUMMARY = 2
    KEEP = 3


class Lifetime(enum.Enum):
    """Tables whose rows of the class summary have days of their own."""

    THREAD = "thread"  # rollups take their place
    HISTORY = "history"


Days = Mapping[Retention | Lifetime, int]


@dataclass(frozen=True)
class Column:
    name: str
    type: str | type[enum.IntEnum]
    meaning: str
    nullable: bool = False
    rising: bool = False  # neighbours are close in value, so differences compress better
    since: int = 1  # the migration that added it

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        import numpy as np  # not at the top: parsing a command line needs only the names here

        return np.dtype(_NUMPY_TYPES[self.type] if isinstance(self.type, str) else "u1")

    @cached_property
    def is_text(self) -> bool:
        return self.type == "Text"

    @property
    def default(self) -> int:
        """What a batch that predates this column holds in it."""
        return (1 << 8 * self.dtype.itemsize - (self.dtype.kind == "i")) - 1 if self.nullable else 0


@dataclass(frozen=True)
class Nested:
    """A list of small records inside each row, stored as parallel arrays named `name.column`."""

    name: str
    meaning: str
    columns: tuple[Column, ...]


TIME = Column("time", "Time", "when the window or span starts", rising=True)


@dataclass(frozen=True)
class Table:
    """One kind of row. Every table starts with `time`; the store adds what the batch header holds.

    A row is identified by its host, run, time and clock offset (so by its monotonic start) and `key`.
    """

    name: str
    tier: Tier
    meaning: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]
    nested: tuple[Nested, ...] = ()
    # Key columns that rows are grouped by within a minute, ahead of `time`, so that they compress.
    grouped_by: tuple[str, ...] = ()
    since: int = 1
    lifetime: Lifetime | None = None
    fields: dict[str, Column] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        fields = {column.name: column for column in (TIME, *self.columns)}
        for group in self.nested:
            fields[group.name] = Column(group.name, "UInt32", f"how many {group.name} the row has")
            fields.update({f"{group.name}.{column.name}": column for column in group.columns})
        object.__setattr__(self, "fields", fields)
