"""docs/hosts.md defines every field."""

from dataclasses import dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import RangeResult


class Probe(TypedDict):
    state: str
    reason: str


class Host(TypedDict):
    host: str
    status: str
    last_seen: str
    kernel: str
    machine: str
    cpus: int
    version: str
    source: str
    detail: str
    labels: dict[str, str]
    probes: dict[str, Probe]
    observed_ns: int
    lost_events: int | None
    lost_batches: int | None
    lag_ns: int | None
    skew_ns: int | None


class Loss(TypedDict):
    host: str
    probe: str
    name: str
    count: int
    meaning: str


class Gap(TypedDict):
    host: str
    since: str
    until: str
    duration_ns: int


@dataclass(frozen=True)
class Hosts(RangeResult):
    hosts: list[Host]
    losses: list[Loss]
    gaps: list[Gap]
