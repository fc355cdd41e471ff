"""What every report's result is made of.

Durations are integer nanoseconds, times are ISO 8601 text, and what was not measured is None.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NotRequired, TypedDict, TypeVar, cast

from stallscope.common.text import shell_word

Row = dict[str, Any]  # of a query
Shape = TypeVar("Shape")
# The options of a question that choose threads.
NAME_FILTERS = ("comm", "cgroup", "namespace", "pod", "container")
THREAD_FILTERS = (*NAME_FILTERS, "pid", "tid")


class Range(TypedDict):
    since: str
    until: str
    duration_ns: int
    tz: str
    hosts: int
    host: str | None  # if there is only one
    source: str  # the coarsest that was read


class Bucket(TypedDict):
    from_ns: int
    to_ns: int
    count: int


class Irq(TypedDict):
    host: str
    cpu: NotRequired[int]
    kind: str
    irq: int | None
    name: str
    count: int  # this and all after `total_ns` are of the handled interrupts that ended in the range
    total_ns: int
    min_ns: int | None
    avg_ns: int | None
    max_ns: int | None
    variance: float | None


@dataclass(frozen=True)
class Question:
    """A report with its options as they are typed: a command to run, or a page to go to."""

    report: str
    options: tuple[tuple[str, str], ...] = ()  # a flag that takes no value has empty text

    @classmethod
    def of(cls, report: str, **options: object) -> "Question":
        return cls(report).but(**options)

    def but(self, report: str = "", /, **options: object) -> "Question":
        """An option that is None is dropped, and a list is repeated."""
        kept = [(name, value) for name, value in self.options if name not in options]
        for name, given in options.items():
            values = given if isinstance(given, list | tuple) else [] if given is None else [given]
            kept += [(name, "" if value is True else str(value)) for value in values if value != ""]
        return Question(report or self.report, tuple(kept))

    def values(self, name: str) -> list[str]:
        return [value for each, value in self.options if each == name]

    def thread_names(self) -> list[str]:
        """What its filters by name were given, for a heading."""
        return [value for name in NAME_FILTERS for value in self.values(name)]

    def value(self, name: str) -> str | None:
        return next(iter(self.values(name)), None)

    def command(self, store: str | None = None) -> str:
        words, positional = ["stallscope", self.report], [*self.values("query"), *self.values("ids")]
        for name, value in self.but(query=None, ids=None, store=store).options:
            flag = "--" + name.replace("_", "-")
            words += [flag] if not value else [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        words += ["--"] * "".join(positional).startswith("-")
        return " ".join(map(shell_word, [*words, *positional]))


@dataclass(frozen=True, kw_only=True)
class Result:
    """A subclass's fields are its tables, None where one was not asked for.

    Those after KW_ONLY are only for renderers, and are no part of the data.
    """

    range: Range | None = None
    omitted: dict[str, int] | None = None  # how many rows `top` left out of each table
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def table_names(cls) -> list[str]:
        return [each.name for each in fields(cls) if not each.kw_only]

    def tables(self) -> dict[str, Sequence[Mapping[str, Any]]]:
        return {name: rows for name in self.table_names() if (rows := getattr(self, name)) is not None}

    def left_out_of(self, table: str) -> int:
        return (self.omitted or {}).get(table, 0)

    def column_names(self) -> list[str] | None:
        """Of a result whose columns are not known in advance."""
        return None

    def data(self, only: str | None = None) -> dict[str, Any]:
        """What JSON holds. With `only`, of the tables just that one."""
        tables = {name: rows for name, rows in self.tables().items() if only in (None, name)}
        before = {"range": self.range, "columns": self.column_names()}
        parts = {**before, **tables, "omitted": self.omitted, "warnings": self.warnings}
        return {name: part for name, part in parts.items() if part is not None}


@dataclass(frozen=True, kw_only=True)
class RangeResult(Result):
    range: Range = field()


def shaped(shape: type[Shape], row: Mapping[str, Any], /, **more: Any) -> Shape:
    """The fields of this TypedDict, in its order: from `more`, or else from the row."""
    values, optional = {**row, **more}, getattr(shape, "__optional_keys__", ())
    names = (name for name in shape.__annotations__ if name in values or name not in optional)
    return cast(Shape, {name: values[name] for name in names})


class Top:
    """Cuts tables to so many rows, unless that is 0, and counts what it left out of each."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.omitted: dict[str, int] = {}

    def of(self, table: str, rows: Sequence[Shape]) -> list[Shape]:
        kept = list(rows[: self._count or None])
        self.omitted[table] = len(rows) - len(kept)
        return kept


def left_out(rows: Sequence[Row]) -> int:
    """Of a query that selects `count() OVER () AS found`, how many rows its LIMIT cut."""
    return rows[0]["found"] - len(rows) if rows else 0


def share(part: int | None, whole: int | None) -> float | None:
    return part / whole if part is not None and whole else None
