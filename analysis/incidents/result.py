"""docs/incidents.md defines every field."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypedDict

from stallscope.analysis.shared.result import Question, RangeResult
from stallscope.analysis.why.result import Node


class Incident(TypedDict):
    id: str
    text: str
    since: str
    until: str
    ongoing: bool
    new: bool
    hosts: list[str]
    service: str | None
    name: str
    relation: str
    stalls: int
    worst_ns: int
    lost_ns: int
    services: list[str]
    background: bool
    earlier_hours: int
    command: str


class VictimRow(TypedDict):
    id: str
    host: str
    service: str | None
    since: str
    until: str
    stalls: int
    worst_ns: int
    lost_ns: int
    background: bool


@dataclass(frozen=True)
class Spell:
    """A span in which a victim was stalled for `ns` in all. Of stall records, it is one minute's."""

    start: int
    end: int
    ns: int


@dataclass(frozen=True)
class Victim:
    """One service on one host. Times are UTC nanoseconds."""

    host: str
    service: str | None
    spells: Sequence[Spell]  # its latest, in order
    since: int
    stalls: int
    worst_ns: int
    lost_ns: int
    stalled_ns: int  # in which at least one of its threads was stalled
    goes_on: bool  # a stall was still under way when it was last seen
    question: Question  # explains its worst stall
    filters: Mapping[str, str] = field(default_factory=dict)  # select the service
    background: bool = False

    @property
    def until(self) -> int:
        return max(spell.end for spell in self.spells)


@dataclass(frozen=True)
class Details:
    question: Question
    victims: Sequence[Victim]
    chain: Sequence[Node] = ()
    is_settled: bool = True  # false if later data may yet name its culprit


@dataclass(frozen=True)
class HostState:
    status: str  # as in `hosts`
    seen: int  # the end of its data
    labels: Mapping[str, str]


@dataclass(frozen=True)
class Incidents(RangeResult):
    incidents: list[Incident]
    victims: list[VictimRow] | None
    _: KW_ONLY
    details: Mapping[str, Details]  # by id
    hosts: Mapping[str, HostState]
