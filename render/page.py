"""Results as text for a terminal. Nothing is styled, so no name can act as markup."""

from __future__ import annotations

import shlex
import shutil
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TextIO

from rich.cells import cell_len

from stallscope.analysis.shared.result import Question, Range, Result
from stallscope.common import units
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import counted, plain
from stallscope.render.document import Document
from stallscope.schemas.services import service_of

Row = Mapping[str, Any]

WIDTH = 100
MISSING = "-"
_NARROWEST_NAME = 10
_BAR = 40


@dataclass(frozen=True)
class Column:
    """With a `unit` it holds numbers, set right and never cut; without, text that is cut to fit."""

    heading: str
    field: str | Callable[[Row], Any]
    unit: Callable[[Any], str] | None = None
    hide_empty: bool = False  # left out if every row has nothing or zero in it
    wrap: bool = False  # prose, which goes on in the next line instead of being cut
    spare: bool = False  # left out, before any name is cut, if the table is too wide

    def value(self, row: Row) -> Any:
        return row[self.field] if isinstance(self.field, str) else self.field(row)

    def text(self, row: Row) -> str:
        value = self.value(row)
        return MISSING if value is None else plain((self.unit or str)(value))


@dataclass(frozen=True)
class Renderer:
    """A report's formats besides JSON and CSV. Each is a function of a page and the result."""

    formats: Mapping[str, Callable[[Page, Any], None]]
    not_for_terminals: Collection[str] = ()
    check: Callable[[str], object] = lambda format: None  # raises, before any work, if it can't be written
    summary: Callable[[Any], str] = lambda result: ""  # of what went into a file
    # Its format html, if it has that, and its page in the web interface. Without, that has its tables.
    document: Callable[[Any, Question], Document] | None = None


class Page:
    """One result on one stream. With `only`, everything but that table is left out."""

    def __init__(
        self,
        result: Result,
        stream: TextIO,
        only: str | None = None,
        store: str = DEFAULT_STORE,
        top: int = 0,
        asked: Question | None = None,
    ) -> None:
        self.asked = asked or Question("")
        self.stream, self.only, self.store, self._top = stream, only, store, top
        self.tables, self._range, self._left_out = result.tables(), result.range, result.left_out_of
        self._started = False
        self._width = max(WIDTH, shutil.get_terminal_size().columns if stream.isatty() else 0)

    def header(self) -> None:
        if covered := self._range:
            hosts = covered["host"] or counted(covered["hosts"], "host")
            self._block(self._wrapped(f"{hosts}, {span(covered)}"))

    def host_column(self) -> list[Column]:
        """A HOST column, unless the header has named the only host."""

        def host(row: Row) -> str:
            return row["host"] or counted(row["hosts"], "host")

        return [] if self._range and self._range["host"] else [Column("HOST", host)]

    def shows(self, name: str) -> bool:
        return self.only in (None, name)

    def note(self, text: str, table: str = "") -> None:
        """A paragraph; with `table`, one that stands for that table."""
        if self.shows(table):
            self._block(self._wrapped(text))

    def verdict(self, sentence: str, lines: Sequence[str]) -> None:
        if self.shows("verdict"):
            under = [piece for line in lines for piece in self._wrapped(line, hanging=True)]
            self._block([*self._wrapped(sentence), *under])

    def lines(self, name: str, lines: Sequence[str]) -> None:
        """Lines that stand for the table of this name. One that is too long goes on under itself."""
        if self.shows(name):
            self._block([piece for line in lines for piece in self._wrapped(line, hanging=True)])

    def command(self, lead: str, line: str) -> None:
        """One to copy, so never wrapped."""
        self._block([*self._wrapped(lead), f"  {plain(line)}"])

    def command_of(self, question: Question | None) -> str:
        return command_of(question, self.store)

    def line(self, text: str) -> None:
        """Never wrapped."""
        self._block([plain(text)])

    def entry(self, heading: str, text: str, question: Question) -> None:
        """One of a list, with the command that explains it."""
        self._block([plain(heading), f"  {plain(text)}", f"  {plain(self.command_of(question))}"])

    def table(
        self, name: str, title: str, columns: Sequence[Column], empty: str = "", fit: bool = True
    ) -> None:
        """The report's table of this name. Without rows it prints `empty`, or nothing."""
        rows = self.tables[name]
        if not self.shows(name) or not (rows or empty):
            return
        if not rows:
            self._block(self._wrapped(empty))
            return
        if omitted := self._left_out(name):
            title = f"{title} (top {len(rows):,} of {len(rows) + omitted:,}; --top 0 shows all)".strip()
        self._table(name, title, rows, columns, fit)

    def rows(self, name: str, title: str, rows: Sequence[Row], columns: Sequence[Column]) -> None:
        """Rows that were derived from the report's table of this name."""
        if self.shows(name) and rows:
            self._table(name, title, rows, columns, True)

    def histogram(self, name: str, title: str, rows: Sequence[Row]) -> None:
        """Rows of from_ns, to_ns and count, as bars. They are merged to fit --top, unless shown alone."""
        if self.only is None and 0 < self._top < len(rows):
            rows, title = _merged(rows, self._top), f"{title} (rows merged; --top 0 shows all)"
        most = max((row["count"] for row in rows), default=0)
        columns = [
            Column("FROM", "from_ns", units.duration),
            Column("TO", "to_ns", units.duration),
            Column("COUNT", "count", units.count),
            Column("", lambda row: "#" * -(-row["count"] * _BAR // most)),
        ]
        self.rows(name, title, rows, columns)

    def _table(
        self, name: str, title: str, rows: Sequence[Row], columns: Sequence[Column], fit: bool
    ) -> None:
        self._block([*self._wrapped(title), *_grid(rows, columns, self._width if fit else None)])

    def _wrapped(self, text: str, hanging: bool = False) -> list[str]:
        indent = " " * (len(text) - len(text.lstrip(" ")) + 3) * hanging
        return textwrap.wrap(plain(text), self._width, break_on_hyphens=False, subsequent_indent=indent)

    def _block(self, lines: Sequence[str]) -> None:
        self.stream.write("\n" * self._started)
        self.stream.writelines(f"{line}\n" for line in lines)
        self._started = True


def command_of(question: Question | None, store: str) -> str:
    """With no question, only what ends every command."""
    # A store's URL is only passed on here, and has not been checked for a password.
    ending = "" if store == DEFAULT_STORE or "@" in store else store
    return question.command(ending or None) if question else f" --store {shlex.quote(ending)}" * bool(ending)


def span(covered: Range) -> str:
    since, until = units.clock(covered["since"]), units.clock(covered["until"])
    length = units.duration(covered["duration_ns"])
    source = "" if covered["source"] == "rows" else f", from {covered['source']}"
    return f"{since} to {until.removeprefix(since[:11])} {covered['tz']} ({length}){source}"


def service_column() -> Column:
    """Of the rows that are tasks."""
    return Column(
        "CGROUP", lambda row: service_of(row["unit_name"]) * (row["kind"] == "task"), hide_empty=True
    )


def _merged(buckets: Sequence[Row], most: int) -> list[Row]:
    """Each row takes as many buckets as the next, so that their bars compare. The last may have fewer."""
    size = -(-len(buckets) // most)
    groups = (buckets[first : first + size] for first in range(0, len(buckets), size))
    return [
        {"from_ns": group[0]["from_ns"], "to_ns": group[-1]["to_ns"], "count": sum(b["count"] for b in group)}
        for group in groups
    ]


def _grid(rows: Sequence[Row], columns: Sequence[Column], limit: int | None) -> list[str]:
    shown = [c for c in columns if not c.hide_empty or any(c.value(row) for row in rows)]
    cells = [[plain(column.heading), *map(column.text, rows)] for column in shown]
    widths = [max(map(cell_len, texts)) for texts in cells]

    def excess(gap: int) -> int:
        return 0 if limit is None else sum(widths) + gap * (len(widths) - 1) - limit

    for index in reversed(range(len(shown))):
        if shown[index].spare and excess(1) > 0:
            del shown[index], cells[index], widths[index]
    gap = 2 if excess(2) <= 0 or any(column.wrap for column in shown) else 1
    names = [index for index, column in enumerate(shown) if column.unit is None]
    while names and excess(gap) > 0:
        widest = max(names, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_NAME:
            break
        widths[widest] -= 1
    lines = []
    for texts in zip(*cells, strict=True):
        pieces = [
            (textwrap.wrap(text, width) or [""]) if column.wrap else [text]
            for column, text, width in zip(shown, texts, widths, strict=True)
        ]
        for line in zip_longest(*pieces, fillvalue=""):
            fitted = (
                fitted_cell(t, w, right=bool(c.unit)) for c, t, w in zip(shown, line, widths, strict=True)
            )
            lines.append((" " * gap).join(fitted).rstrip())
    return lines


def fitted_cell(text: str, width: int, right: bool) -> str:
    if cell_len(text) > width:
        # Cut in the middle: the hosts, units and paths of one fleet differ at either end.
        head = _leading(text, width // 2)
        text = f"{head}…{_leading(text[::-1], width - 1 - cell_len(head))[::-1]}"
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def _leading(text: str, width: int) -> str:
    text = text[:width]
    while cell_len(text) > width:
        text = text[:-1]
    return text
