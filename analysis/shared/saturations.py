"""The spans in which an application's thread pool had no free worker, and what its workers were doing."""

from typing import Any, NamedTuple

from stallscope.analysis.shared.result import left_out
from stallscope.analysis.shared.scope import SQL, Scope
from stallscope.common.text import counted
from stallscope.schemas.user_frames import UserStack
from stallscope.schemas.waits import Doing

_DOING = {
    Doing.COMPUTING: "computing",
    Doing.NAPPING: "sleeping on a timer",
    Doing.PARENTING: "waiting for a child",
    Doing.LOCKING: "waiting for a lock",
    Doing.WAITING: "waiting to be woken",
    Doing.REQUESTING: "waiting for an answer",
    Doing.WRITING: "waiting to write",
    Doing.READING: "waiting to read",
    Doing.CONNECTING: "waiting to connect",
    Doing.STARVED: "waiting for a CPU",
    Doing.THROTTLED: "throttled by their CPU quota",
    Doing.INTERRUPTED: "held up by interrupts",
    Doing.RECLAIMING: "reclaiming memory",
    Doing.BLOCKED: "blocked",
    Doing.STOPPED: "stopped",
}
_UNKNOWN = ("", Doing.UNKNOWN)


class Saturation(NamedTuple):
    host: str
    run: int
    pool_id: int
    pid: int
    comm: str
    pool: str
    threads: int
    begins: int
    ns: int
    ongoing: bool
    percent: int
    doing: str
    syscall: str
    resource: str
    holder: str
    holder_pid: int
    user_frames: str
    user_locations: str

    @property
    def stack(self) -> UserStack:
        return UserStack(self.user_frames, self.user_locations)

    def meanwhile(self) -> str:
        if self.doing in _UNKNOWN:
            return "what its workers did is not known"
        share = "its" if self.percent == 100 else "most of its" if self.percent > 50 else "some of its"
        who = f"{share} {counted(self.threads, 'worker')} {'was' if self.threads == 1 else 'were'}"
        asleep = f"asleep in {self.syscall}" if self.syscall else "in many short sleeps"
        inside = f" in `{function}`" if (function := self.stack.function()) else ""
        on = f" ({self.resource})" * bool(self.resource and self.resource != self.syscall)
        behind = f", behind {self.holder} (pid {self.holder_pid})" * bool(self.holder)
        return f"{who} {_DOING.get(Doing(self.doing), asleep)}{on}{inside}{behind}"


def saturations(scope: Scope, **given: Any) -> tuple[list[Saturation], int]:
    """The longest first, and how many more there are."""
    rows = scope.query(SQL.saturations, **given)
    keys = ("host", "run", "pool_id", "of_pid", "of_comm", "of_pool", "of_threads", "begins", "whole_ns")
    found = [Saturation._make([*map(row.get, keys), bool(row["goes_on"]), *row["meanwhile"]]) for row in rows]
    return found, left_out(rows)
