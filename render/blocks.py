"""What a report would print on a terminal, kept as tables and paragraphs for a page."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stallscope.analysis.shared.result import Question, Result
from stallscope.render import links
from stallscope.render.document import Document
from stallscope.render.page import MISSING, Column, Page, Row

MOST_ROWS = 2000  # of one table; a browser is slow with more


@dataclass(frozen=True)
class Cell:
    text: str
    look: str = ""
    question: Question | None = None
    in_order: bool = True  # for the Tab key, which stops once at each of a row's destinations


@dataclass(frozen=True)
class Block:
    text: str = ""
    headings: Sequence[Cell] = ()
    rows: Sequence[Sequence[Cell]] = ()
    lines: Sequence[str] = ()
    is_listing: bool = False


class Blocks(Page):
    """`asked` has the filters that its links keep."""

    def __init__(self, result: Result, asked: Question, only: str | None = None) -> None:
        self._text = io.StringIO()
        super().__init__(result, self._text, only)
        self._links = links.Links(asked, result.range)
        self._blocks: list[Block] = []

    def filled(self, show: Callable[[Page, Any], None], result: Result) -> list[Block]:
        show(self, result)
        if lines := self._text.getvalue().splitlines():
            self._blocks += [Block(lines=lines[:MOST_ROWS], is_listing=True), *_rest(len(lines))]
        return self._blocks

    def header(self) -> None:
        """The template has it."""

    def verdict(self, sentence: str, lines: Sequence[str]) -> None:
        self.lines("verdict", [sentence, *map(str.strip, lines)])

    def _wrapped(self, text: str, hanging: bool = False) -> list[str]:
        return [text] * bool(text)

    def _block(self, lines: Sequence[str]) -> None:
        self._blocks.append(Block(lines=lines, is_listing=any(line.startswith(" ") for line in lines)))

    def _table(
        self, name: str, title: str, rows: Sequence[Row], columns: Sequence[Column], fit: bool
    ) -> None:
        shown = [c for c in columns if not c.hide_empty or any(c.value(row) for row in rows)]
        headings = [Cell(column.heading, "number" * bool(column.unit)) for column in shown]
        cells = [self._cells(name, row, shown) for row in rows[:MOST_ROWS]]
        self._blocks += [Block(title, headings, cells), *_rest(len(rows))]

    def _cells(self, table: str, row: Row, columns: Sequence[Column]) -> list[Cell]:
        explained, cells, met = self._links.of_row(table, row), [], set[Question | None]()
        for column in columns:
            text, is_host = column.text(row), column.heading in ("HOST", "ON")
            question = self._links.of_host(row) if is_host else explained
            question = None if text in ("", MISSING) or column.wrap else question
            look = "number" if column.unit else "prose" * column.wrap
            cells.append(Cell(text, look, question, question not in met))
            met.add(question)
        return cells


def _rest(count: int) -> list[Block]:
    text = f"These are the first {MOST_ROWS:,} of {count:,}. JSON and CSV have all."
    return [Block(lines=[text])] * (count > MOST_ROWS)


def as_tables(
    heading: str, show: Callable[[Page, Any], None], result: Result, asked: Question, only: str | None = None
) -> Document:
    blocks = Blocks(result, asked, only).filled(show, result)
    context = {"heading": heading, "range": result.range, "warnings": result.warnings, "blocks": blocks}
    return Document(heading, "html/report.html", context)
