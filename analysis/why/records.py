"""The stalls that collectors resolved on their hosts, and which of them decides a verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.blame import Blame, Chain, Step, thread_of
from stallscope.analysis.why.queries import SQL
from stallscope.common import times
from stallscope.schemas.tables.stalls import STALL_WINDOWS
from stallscope.schemas.user_frames import UserStack
from stallscope.schemas.waits import LONG_STALL, Doing

_MOST, _MOST_OF_EACH = 5000, 500  # and of one process and culprit
_RECURRING_FROM = 3
_STATES = {
    Doing.COMPUTING: "run",
    Doing.INTERRUPTED: "run",
    Doing.RECLAIMING: "run",
    Doing.STARVED: "wait",
    Doing.THROTTLED: "wait",
    Doing.BLOCKED: "blocked",
    Doing.UNKNOWN: "unknown",
}


@dataclass(frozen=True)
class Link:
    """A step of a record, on its host."""

    host: str
    pid: int
    tid: int
    comm: str
    cgroup: str
    doing: str
    syscall: str = ""
    resource_kind: str = ""
    resource: str = ""
    reason: str = ""
    percent: int = 0
    unread: bool = False
    workers: int = 0
    user_frames: str = ""
    user_locations: str = ""
    process: str = ""

    @property
    def stack(self) -> UserStack:
        return UserStack(self.user_frames, self.user_locations)


@dataclass(frozen=True)
class Record:
    row: Row
    links: tuple[Link, ...]
    stalled: bool
    cause: Blame
    leaving: Row  # the row of the last host that it has been followed to
    lost_ns: int  # inside the range

    @classmethod
    def of(cls, row: Row, lost_ns: int = 0) -> Record:
        names = [column.name for column in STALL_WINDOWS.nested[0].columns]
        steps = zip(*(row[f"steps.{name}"] for name in names), strict=True)
        links = tuple(Link(row["host"], **dict(zip(names, step, strict=True))) for step in steps)
        is_here = row["kind"] != "remote"
        cause = Blame(
            row["kind"],
            row["name"],
            row["culprit_cgroup"] or None,
            row["relation"] == "own",
            row["culprit_pid"] or None,
            row["culprit_tid"] or None,
            via=row["relation"],
            host=row["host"] if is_here else None,
        )
        return cls(row, links, bool(row["stalled"]), cause, row, lost_ns)

    @property
    def thread(self) -> tuple[str, int, int]:
        return thread_of(self.row)

    @property
    def ends(self) -> int:
        return int(self.row["begins"] + self.row["span_ns"])

    @property
    def waiters(self) -> tuple[Link, ...]:
        return tuple(link for link in self.links if link.doing != Doing.CAUSING)

    @property
    def culprit(self) -> Link | None:
        """The step of the thread that is blamed, if it is one. A server may be its own request's."""
        blamed = self.cause.host, self.cause.tid
        steps = [link for link in self.links if link.tid and (link.host, link.tid) == blamed]
        return next((link for link in reversed(steps) if link.user_frames), None) if self.stalled else None

    @property
    def excess_ns(self) -> int:
        """Over what its requests would usually have taken."""
        usual = self.row["usual_ns"] * self.row["waits"] * self.lost_ns // max(1, self.row["lost_ns"])
        return int(max(self.lost_ns - usual, self.lost_ns // 4))

    @property
    def is_direct(self) -> bool:
        """Whether the summaries tell of it too: the thread itself waited for a CPU, or was blocked."""
        return len(self.waiters) == 1 and self.links[0].doing in (
            Doing.STARVED,
            Doing.THROTTLED,
            Doing.BLOCKED,
        )

    @property
    def state(self) -> str:
        return _STATES.get(Doing(self.links[0].doing), "sleep")

    def chain(self) -> Chain:
        waiters = [link for link in self.waiters if link.doing not in (Doing.REMOTE, Doing.DEADLOCKED)]
        steps = (
            Step(link.tid or None, link.comm, _STATES.get(Doing(link.doing), "sleep"), link.syscall or None)
            for link in waiters
        )
        return tuple(steps) if len(waiters) > 1 else ()


@dataclass(frozen=True)
class Series:
    """The stalls that one culprit caused, the worst first."""

    records: list[Record]

    @property
    def worst(self) -> Record:
        return self.records[0]

    @property
    def lost_ns(self) -> int:
        return sum(record.lost_ns for record in self.records)

    @property
    def of_worst_thread(self) -> list[Record]:
        return [record for record in self.records if record.thread == self.worst.thread]

    @property
    def weight_ns(self) -> int:
        """What it cost the thread that it cost most: many threads that wait together wait once."""
        threads: Counter[tuple[str, int, int]] = Counter()
        for record in self.records:
            threads[record.thread] += record.excess_ns
        return max(threads.values())

    @property
    def stands_out(self) -> bool:
        """Any busy host has a short wait for a CPU now and then."""
        if self.worst.row["evidence"] or self.worst.row["lost_ns"] >= LONG_STALL:
            return True
        return len(self.of_worst_thread) >= _RECURRING_FROM


def load(scope: Scope) -> list[Record]:
    later = times.sql_time(scope.end + times.HOUR)
    rows = scope.query(SQL.records, to_time=later, each=_MOST_OF_EACH, most=_MOST)
    return _apart([Record.of(row, _lost_inside(scope, row)) for row in rows])


def _apart(records: list[Record]) -> list[Record]:
    """Requests that one thread had open together count once, by the first of them."""
    kept: defaultdict[tuple[object, ...], list[Record]] = defaultdict(list)
    for record in records:
        others = kept[record.thread, record.row["relation"] == "pool"]
        shared = (
            min(each.ends, record.ends) - max(each.row["begins"], record.row["begins"]) for each in others
        )
        if 2 * max(shared, default=0) <= record.row["span_ns"]:
            others.append(record)
    return [record for each in kept.values() for record in each]


def _lost_inside(scope: Scope, row: Row) -> int:
    since = max(scope.start, scope.own_since.get(row["host"], scope.since))
    inside = min(row["begins"] + row["span_ns"], scope.until) - max(row["begins"], since)
    return int(row["lost_ns"] * max(0, inside) // max(1, row["span_ns"]))


def _telling(record: Record) -> int:
    """Of two that are about as long, a request or a lock says more than a broken rhythm."""
    return -record.excess_ns // (2 if record.row["evidence"] == "rhythm" else 1)


def by_culprit(records: Iterable[Record]) -> list[Series]:
    """Of the stalled ones, the heaviest first."""
    groups: defaultdict[Blame, list[Record]] = defaultdict(list)
    for record in sorted(records, key=_telling):
        # The end of a stall that is mostly outside the range is not what was asked about.
        if record.stalled and record.lost_ns >= min(record.row["lost_ns"] // 2, LONG_STALL // 5):
            groups[replace(record.cause.anonymous(), host=None)].append(record)
    found = (series for series in map(Series, groups.values()) if series.stands_out)
    ranked = sorted(found, key=lambda series: -series.weight_ns)
    # A full pool passes one slow peer on to requests that never needed it, so that is the news.
    pools = [
        each
        for each in ranked
        if each.worst.cause.via == "pool" and 2 * each.weight_ns >= ranked[0].weight_ns
    ]
    if pools and ranked[0].worst.cause.via in ("peer", "own"):
        ranked.sort(key=lambda series: series is not pools[0])
    return ranked
