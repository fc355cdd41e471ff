"""docs/capture.md defines every field."""

from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import Result


class Capture(TypedDict):
    id: str
    host: str
    since: str
    until: str
    duration_ns: int
    missing_ns: int
    cause: str
    name: str | None
    tid: int | None
    stall_time: str | None
    stall_ns: int | None
    suppressed: int
    pinned: bool


@dataclass(frozen=True)
class Captures(Result):
    captures: list[Capture]
    _: KW_ONLY
    zone: str


class HostAnswer(TypedDict):
    host: str
    id: str
    state: str
    since: str | None
    until: str | None
    duration_ns: int | None
    missing_ns: int | None
    reason: str | None


@dataclass(frozen=True)
class Answers(Result):
    """Of the hosts, to a request for a capture."""

    hosts: list[HostAnswer]
    _: KW_ONLY
    zone: str
