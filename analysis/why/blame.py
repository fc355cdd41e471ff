"""What a piece of a thread's time is put down to, and which of those count as lost."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.relations import RELATION_OF, relation
from stallscope.analysis.shared.result import Row
from stallscope.schemas.services import unit_of

# Lost time that names something to act on. A task's relation is `neighbour` or `own`.
ACCUSABLE = ("task", "irq", "softirq", "throttled", "other", "blocked", "work", "rds", "steal", "memory")
# Time that may have been lost, but is nobody's doing as far as the trace shows.
UNEXPLAINED = ("wakeup", "unknown")


@dataclass(frozen=True)
class Blame:
    kind: str
    name: str
    cgroup: str | None = None
    own: bool = False
    pid: int | None = None
    tid: int | None = None
    kernel_of: str | None = None  # a ksoftirqd's or kworker's host: on each it works for something else
    real_time: bool = False
    via: str = ""  # its relation, if it held the thread up through a resource
    resource_kind: str = ""
    resource: str = ""
    because: str = ""  # in words, if it held up the RDS connection that is the resource
    percent: int = field(default=0, compare=False)  # of a disk, that it took
    host: str | None = field(default=None, compare=False)
    largest: tuple[int, int] = field(default=(0, 0), compare=False)  # of several tasks: its pid and tid

    @property
    def accusable(self) -> bool:
        return self.kind in ACCUSABLE

    @property
    def is_of_rds(self) -> bool:
        return self.kind == "rds" or bool(self.because)

    @property
    def relation(self) -> str:
        """The small thieves count as tasks here, so that they add to their relation."""
        if self.via:
            return self.via
        if self.kind in ("task", "other"):
            return relation("task", self.own)
        return RELATION_OF.get(self.kind, self.kind)

    def anonymous(self) -> Blame:
        return replace(self, pid=None, tid=None, kernel_of=None)

    def fields(self) -> Row:
        return {
            "kind": self.kind,
            "name": self.name,
            "relation": self.relation,
            "pid": self.pid,
            "tid": self.tid,
            "cgroup": self.cgroup,
            "unit": unit_of(self.cgroup) if self.cgroup else None,
            "unit_name": unit_name(self.cgroup) if self.cgroup else None,
        }


RUNNING = Blame("run", "running")
WAKEUP = Blame("wakeup", "waking an idle CPU")
UNKNOWN = Blame("unknown", "events lost")
STEAL = Blame("steal", "hypervisor")
IDLE_THREADS = Blame("sleep", "idle threads")
SMALL_THIEVES = "small thieves"


def quota(cgroup: str) -> Blame:
    return Blame("throttled", cgroup, cgroup)


def call_name(syscall: str) -> str:
    return {"": "no system call", "?": "an unrecorded call"}.get(syscall, syscall)


def asleep(syscall: str) -> Blame:
    return Blame("sleep", call_name(syscall))


def blocked(reason: str, syscall: str) -> Blame:
    """Without a stack there is no reason, and the system call is the best name."""
    return Blame("blocked", reason or call_name(syscall))


def item_name(item: Row) -> str:
    function = item["function"] or "an unnamed item"
    return f"{function} on {item['workqueue']}" if item["workqueue"] else str(function)


@dataclass(frozen=True)
class Step:
    """One thread of a wake-up chain. Each was woken by the next."""

    tid: int | None
    comm: str
    state: str  # run, wait, blocked, sleep or unknown; for the waker that ends a chain, irq or softirq
    syscall: str | None = None
    work: str | None = None  # the work item that the previous thread was waiting for


Chain = tuple[Step, ...]


def thread_of(row: Row) -> tuple[str, int, int]:
    """What tells a row's thread from every other in the store."""
    return row["host"], row["run"], row["thread"]
