from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import Result, Row


@dataclass(frozen=True)
class Rows(Result):
    rows: list[Row]
    totals: list[Row] | None  # the row that WITH TOTALS adds
    _: KW_ONLY
    columns: list[str]

    def column_names(self) -> list[str]:
        return self.columns


class View(TypedDict):
    view: str
    meaning: str


class Field(TypedDict):
    view: str
    name: str
    type: str
    meaning: str


@dataclass(frozen=True)
class Schema(Result):
    views: list[View]
    fields: list[Field]
