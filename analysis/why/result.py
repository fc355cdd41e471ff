"""docs/why.md defines every field."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import RangeResult


class Verdict(TypedDict):
    text: str
    status: str
    kind: str | None
    name: str | None
    relation: str | None
    host: str | None
    pid: int | None
    tid: int | None
    comm: str | None
    threads: int | None
    since: str
    until: str
    observed_ns: int | None
    lost_ns: int | None
    steal_ns: int | None
    resource_kind: str | None
    resource: str | None
    evidence: str | None
    culprit_host: str | None
    culprit_pid: int | None
    culprit_tid: int | None
    ongoing: bool | None
    user_frames: list[str] | None
    user_locations: list[str] | None
    culprit_frames: list[str] | None
    culprit_locations: list[str] | None
    steps: list[str]
    advice: str | None


class ChainStep(TypedDict):
    tid: int | None
    comm: str
    state: str
    syscall: str | None
    work: str | None


class _Blamed(TypedDict):
    kind: str
    name: str
    relation: str
    pid: int | None
    tid: int | None
    cgroup: str | None
    unit: str | None
    ns: int
    share: float | None


class CauseRow(_Blamed):
    syscall: str | None
    frames: list[str] | None
    unit_name: str | None


class CulpritRow(_Blamed):
    chain: list[ChainStep]
    unit_name: str | None


class Stall(TypedDict):
    host: str
    pid: int | None
    tid: int
    comm: str
    time: str
    duration_ns: int
    state: str | None
    lost_ns: int | None
    kind: str | None
    name: str | None
    relation: str | None
    chain: list[ChainStep]
    verdict: str
    resource_kind: str | None
    resource: str | None
    evidence: str | None
    culprit_host: str | None
    culprit_pid: int | None
    culprit_tid: int | None
    ongoing: bool | None
    user_frames: list[str] | None
    user_locations: list[str] | None
    culprit_frames: list[str] | None
    culprit_locations: list[str] | None


class Steal(TypedDict):
    host: str
    cpu: int
    steal_ns: int
    share: float
    worst_time: str
    worst_share: float


@dataclass(frozen=True)
class Node:
    """A step of a chain, as it is drawn."""

    name: str
    doing: str
    host: str | None = None
    pid: int | None = None
    tid: int | None = None
    frames: Sequence[tuple[str, str]] = ()  # each function and its location, innermost first
    is_culprit: bool = False


@dataclass(frozen=True)
class Lane:
    node: Node
    shares: Mapping[str, Sequence[float]]  # by state, of each column


@dataclass(frozen=True)
class Surroundings:
    since: str
    until: str
    duration_ns: int
    stall: tuple[float, float]  # where in that it began and ended, from 0 to 1
    lanes: Sequence[Lane]


@dataclass(frozen=True)
class Why(RangeResult):
    verdict: list[Verdict]  # one row
    causes: list[CauseRow]
    culprits: list[CulpritRow]
    stalls: list[Stall]
    steal: list[Steal]
    _: KW_ONLY
    targeted: bool  # false if it is about the fleet's worst stall
    chain: Sequence[Node] = ()  # these two only for a page
    surroundings: Surroundings | None = None
