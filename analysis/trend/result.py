"""docs/trend.md defines every field."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import tzinfo
from typing import TypedDict

from stallscope.analysis.shared.result import RangeResult


class By(enum.StrEnum):
    HOST = "host"
    SERVICE = "service"


class _Figures(TypedDict):
    stolen_share: float | None
    runnable_ns: int
    blocked_ns: int
    worst_stall_ns: int | None
    workload: str | None


class _Named(TypedDict):
    name: str


class Total(_Named, _Figures):
    pass


class _Timed(_Named):
    time: str
    duration_ns: int


class Step(_Timed, _Figures):
    pass


@dataclass(frozen=True)
class Trend(RangeResult):
    totals: list[Total]
    steps: list[Step]
    _: KW_ONLY
    by: By
    zone: tzinfo
    filters: Mapping[str, Mapping[str, Sequence[str]]]  # by name, the options that select it
