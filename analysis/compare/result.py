"""docs/compare.md defines every field."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import tzinfo
from typing import Any, TypedDict

from stallscope.analysis.shared.result import Range, Result

_THIEVES = {
    "neighbour": "{name}",
    "own": "its own threads ({name})",
    "quota": "the CPU quota of {name}",
    "interrupt": "{kind} {name}",
    "wakeup": "waking idle CPUs",
    "other": "many small thieves",
    "unknown": "something whose events were lost",
}


class ComparedRange(Range):
    baseline: Range | None


class Host(TypedDict):
    host: str
    group: str | None
    status: str
    outlier: bool | None
    flags: list[str]
    stolen_share: float | None
    usual_share: float | None
    top_thief: str | None
    top_thief_relation: str | None
    neighbour_share: float | None
    own_share: float | None
    quota_share: float | None
    irq_share: float | None
    steal_share: float | None
    blocked_share: float | None
    migrations: int | None
    runnable_ns: int | None
    observed_ns: int
    kernel: str | None
    cpus: int | None
    machine: str | None
    wait_p50_ns: int | None
    wait_p90_ns: int | None
    wait_p99_ns: int | None


class FindingRow(TypedDict):
    host: str
    measure: str
    name: str | None
    against: str
    value: float
    usual: float
    limit: float
    began: str | None
    ended: str | None
    value_then: float | None
    summary: str


class Difference(TypedDict):
    host: str
    kind: str
    relation: str
    name: str
    unit: str | None
    share: float
    usual_share: float
    highest_share: float
    peers: int
    unit_name: str | None


def thief_phrase(difference: Mapping[str, Any]) -> str:
    return _THIEVES[difference["relation"]].format_map(difference)


class Program(TypedDict):
    host: str
    time: str
    name: str
    pid: int | None
    unit: str | None
    cpus: float
    earlier_cpus: float
    unit_name: str | None


class Platform(TypedDict):
    host: str
    property: str
    value: str
    usual: str


class Group(TypedDict):
    group: str | None
    hosts: int
    outliers: int
    stolen_share: float | None
    outlier: bool | None


class Part(TypedDict):
    part: str
    share: float
    baseline_share: float
    threads: float
    baseline_threads: float


class Change(TypedDict):
    part: str
    kind: str
    relation: str
    name: str | None
    share: float
    baseline_share: float
    after: str | None
    by: str | None
    summary: str


class Step(TypedDict):
    host: str
    time: str
    duration_ns: int
    stolen_share: float
    runnable_ns: int
    workload: str | None


@dataclass(frozen=True)
class Comparison(Result):
    hosts: list[Host]
    findings: list[FindingRow]
    differences: list[Difference]
    appeared: list[Program]
    platforms: list[Platform]
    groups: list[Group]
    series: list[Step] | None
    parts: list[Part] | None
    changes: list[Change] | None
    _: KW_ONLY
    range: ComparedRange = field()
    zone: tzinfo
