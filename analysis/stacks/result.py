"""docs/stacks.md defines every field."""

from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import RangeResult


class Stack(TypedDict):
    stack: str | None
    state: str
    syscall: str
    reason: str
    count: int
    off_cpu_ns: int
    wait_ns: int
    longest_ns: int
    threads: int
    comms: list[str]
    hosts: list[str]
    frames: list[str]
    user_frames: list[str] | None


class Reason(TypedDict):
    state: str
    reason: str
    count: int
    off_cpu_ns: int
    wait_ns: int
    longest_ns: int


@dataclass(frozen=True)
class Stacks(RangeResult):
    stacks: list[Stack]
    reasons: list[Reason]
    _: KW_ONLY
    order: str  # count or time
    filters: list[str]
    owners: list[tuple[str, ...]]  # for a flame graph: each stack's process, and its thread if that differs


class Event(TypedDict):
    time: str
    host: str
    pid: int | None
    tid: int
    comm: str
    state: str
    syscall: str
    reason: str
    off_cpu_ns: int
    ended: bool
    stack: str | None
    frames: list[str]
    user_frames: list[str] | None


@dataclass(frozen=True)
class Events(RangeResult):
    events: list[Event]
