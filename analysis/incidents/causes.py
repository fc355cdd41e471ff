"""What makes stalls one incident, and what each source of incidents hands over."""

import hashlib
import json
from dataclasses import dataclass

from stallscope.analysis.compare.folding import folder
from stallscope.analysis.incidents.result import Victim
from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.queries import Queries, parts_of
from stallscope.analysis.shared.result import Row
from stallscope.analysis.why.records import Record
from stallscope.schemas.services import unit_of

SQL, PARTS = Queries(__package__), parts_of(__package__)
OF_PROGRAMS = ("busy", "holding", "stopped", "deadlock", "unknown")
_fold = folder()


def program_of(name: str, cgroup: str) -> tuple[str, str]:
    """What stays the same from host to host, and over a restart. A container's or a login's name does not."""
    unit = unit_of(cgroup)
    return _fold(name), _fold(unit) if unit.endswith(".service") and not unit.startswith("run-") else ""


@dataclass(frozen=True)
class Cause:
    """It holds nothing of a time, a host's name or a process's id, so any range gives the same one."""

    sort: str
    name: str
    unit: str = ""

    @classmethod
    def of(cls, sort: str, name: str, cgroup: str) -> "Cause":
        """From the part `cause` of sql/parts.sql."""
        if sort in OF_PROGRAMS:
            return cls(sort, *program_of(name, cgroup))
        return cls(sort, name, unit_name(cgroup))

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
