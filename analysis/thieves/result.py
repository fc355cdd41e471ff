"""docs/thieves.md defines every field."""

import enum
from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import Irq, RangeResult


class By(enum.StrEnum):
    THREAD = "thread"
    PROCESS = "process"
    COMM = "comm"
    CGROUP = "cgroup"
    HOST = "host"


class Victim(TypedDict):
    host: str | None
    pid: int | None
    tid: int | None
    comm: str | None
    cgroup: str | None
    unit: str | None
    hosts: int
    threads: int
    run_ns: int
    irq_ns: int | None
    wait_ns: int
    blocked_ns: int
    sleep_ns: int
    unknown_ns: int
    switches: int
    preemptions: int
    migrations: int | None
    longest_wait_ns: int
    stolen_share: float | None
    host_steal_share: float | None
    unit_name: str | None


class Thief(TypedDict):
    host: str | None
    kind: str
    relation: str
    pid: int | None
    tid: int | None
    name: str
    cgroup: str | None
    unit: str | None
    hosts: int
    stolen_ns: int
    share: float | None
    count: int
    unit_name: str | None


class Relation(TypedDict):
    relation: str
    stolen_ns: int
    share: float


class NamedBucket(TypedDict):
    name: str
    from_ns: int
    to_ns: int
    count: int


class Percentiles(TypedDict):
    name: str
    count: int
    p50_ns: int | None
    p90_ns: int | None
    p99_ns: int | None


@dataclass(frozen=True)
class Thieves(RangeResult):
    threads: list[Victim]
    thieves: list[Thief]
    relations: list[Relation]
    irqs: list[Irq] | None
    histograms: list[NamedBucket] | None
    percentiles: list[Percentiles] | None
    _: KW_ONLY
    by: By
