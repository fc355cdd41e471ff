"""What makes stalls one incident, and what each source of incidents hands over."""

import hashlib
import json
from dataclasses import dataclass

from stallscope.analysis.compare.folding import folder
from stallscope.analysis.incidents.result import Victim
from stallscope.analysis.shared.queries import Queries, parts_of
from stallscope.analysis.shared.result import Row
from stallscope.analysis.why.records import Record
from stallscope.schemas.services import unit_of

SQL, PARTS = Queries(__package__), parts_of(__package__)
OF_PROGRAMS = ("busy", "holding", "stopped", "deadlock", "unknown")
_fold = folder()


@dataclass(frozen=True)
class Cause:
    """It holds nothing of a time, a host's name or a process's id, so any range gives the same one."""

    sort: str
    name: str
    unit: str = ""

    @classmethod
    def of(cls, sort: str, name: str, cgroup: str) -> "Cause":
        """From the part `cause` of sql/parts.sql."""
        unit = unit_of(cgroup) if cgroup else ""
        if sort not in OF_PROGRAMS:
            return cls(sort, name, unit)
        # A container, a pod or a login has another name each time that it starts.
        is_lasting = unit.endswith(".service") and not unit.startswith("run-")
        return cls(sort, _fold(name), _fold(unit) if is_lasting else "")

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps([self.sort, self.name, self.unit]).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Story:
    text: str
    name: str
    relation: str


@dataclass(frozen=True)
class Found:
    """One victim of one cause. It has its story, or else the key of the stall record that tells it."""

    cause: Cause
    victim: Victim
    rank_ns: int  # the highest tells the incident's story
    story: Story | None = None
    row: Row | None = None  # of sql/victims.sql
    record: Record | None = None  # if it has been read
