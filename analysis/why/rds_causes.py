"""What held an RDS lane up: its reader on the other host, or whoever took the CPU of its completions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stallscope.analysis.shared.impostors import KSOFTIRQD
from stallscope.analysis.shared.queries import parts_of
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame, narration, remote
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.records import Link, Record
from stallscope.common import times
from stallscope.schemas.tables.rds import LONG_WAIT_NS
from stallscope.schemas.waits import OF_WANTED, Doing

Lane = tuple[str, str, int]  # local, peer and TOS

_LATELY = 10 * times.MINUTE  # a lane that is stalled has no completions, so earlier ones say where they go
_PARTS = {name: parts_of(__package__)[name] for name in ("during", "lately", "within_spans")}
_UNEXPLAINED = (Doing.ASLEEP, Doing.IDLE, Doing.UNKNOWN)


@dataclass(frozen=True)
class HeldLanes:
    """Some of one host's lanes to one peer, while they were held up. Times are by that host's clock."""

    host: str
    peer_host: str | None
    lanes: Sequence[Lane]
    start: int
    end: int
    lost_ns: int
    long_wait_ns: int = LONG_WAIT_NS  # one wait for a CPU that is shorter explains nothing


@dataclass(frozen=True)
class Holdup:
    role: str  # reader or completions
    record: Record
    cpu: int | None = None

    @property
    def cause(self) -> Blame:
        return self.record.cause

    @property
    def is_explained(self) -> bool:
        """A reader that only sleeps may not want its messages yet."""
        return self.record.links[0].doing not in _UNEXPLAINED

    @property
    def text(self) -> str:
        """What follows `because`."""
        first, state = self.record.links[0], narration.state(self.record)
        if self.role == "reader":
            return f"the reader {first.comm} (pid {first.pid}) on {first.host} was {state}"
        if not first.tid:
            return f"CPU {self.cpu} of {first.host}, which handles the completions, was {state}"
        return f"{first.comm}, which handles the completions on CPU {self.cpu} of {first.host}, was {state}"


def on_host(scope: Scope, host: str, start: int, end: int) -> Scope:
    """For the conditions `during` and `lately`, whether or not that host is selected."""
    span = {"earlier_time": times.sql_time(max(0, start - _LATELY)), "closes_time": times.sql_time(end)}
    return scope.of_rows().binding(
        **_PARTS, there=host, opens=start, closes=end, spans=[(start, end)], **span
    )


def _on_peer(scope: Scope, held: HeldLanes, peer_host: str) -> Scope:
    ahead = remote.ahead_ns(scope, peer_host, held.host, held.start)
    return on_host(scope, peer_host, held.start + ahead, held.end + ahead)


def of_congestion(scope: Scope, held: HeldLanes) -> Holdup | None:
    if not held.peer_host:
        return None
    here = on_host(scope, held.host, held.start, held.end)
    ports = [row["port"] for row in here.query(SQL.rds_ports, lanes=held.lanes)]
    if not ports:
        return None
    addresses = {peer for _, peer, _ in held.lanes}
    return of_reader(_on_peer(scope, held, held.peer_host), addresses, ports, held.lost_ns)


def of_reader(there: Scope, addresses: set[str], ports: Sequence[int], lost_ns: int) -> Holdup | None:
    """`there` is from `on_host`. The reader is judged only by the windows in which its messages lay."""
    for reader in there.query(SQL.rds_reader, addresses=addresses, ports=ports):
        length = min(lost_ns, sum(end - start for start, end in reader["spans"]))
        there = there.binding(spans=reader["spans"])
        return Holdup("reader", _recorded(there, reader, length) or _summed(there, reader, length))
    return None


def _recorded(there: Scope, reader: Row, length: int) -> Record | None:
    for row in there.query(SQL.rds_record, process=reader["pid"], thread=reader["tid"]):
        if 2 * row["shared"] >= length:
            record = remote.as_holder(remote.to_the_end(there, Record.of(row, row["lost_ns"])))
            links = (replace(record.links[0], comm=reader["name"]), *record.links[1:])
            return replace(record, links=links, cause=remote.seen_from_afar(record))
    return None


def _summed(there: Scope, reader: Row, length: int) -> Record:
    (spent,) = there.query(SQL.rds_thread, thread=reader["tid"])
    link = Link(there.bound["there"], reader["pid"], reader["tid"], reader["name"], spent["path"], Doing.IDLE)
    if reader["was_stopped"]:
        return _alone(replace(link, doing=Doing.STOPPED, resource="a signal or a tracer"), "stopped")
    # Its running may be from the rest of those windows.
    if spent["waited"] >= max(min(spent["ran"], length // 2), OF_WANTED * length):
        for thief in there.query(SQL.rds_thief, threads=[link.tid], daemons=[], long_wait=0):
            if thief["ns"] >= OF_WANTED * spent["waited"]:
                return _robbed(link, thief)
    if not spent["is_traced"] or spent["unknown"] >= OF_WANTED * length:
        return _alone(replace(link, doing=Doing.UNKNOWN))
    awake = {Doing.COMPUTING: spent["ran"], Doing.STARVED: spent["waited"], Doing.BLOCKED: spent["blocked"]}
    if 2 * sum(awake.values()) >= length:
        return _alone(replace(link, doing=max(awake, key=awake.__getitem__), resource="in the kernel"))
    is_known = spent["syscall"] not in ("", "?")
    return _alone(replace(link, doing=Doing.ASLEEP, syscall=spent["syscall"]) if is_known else link)


def _alone(link: Link, relation: str = "peer") -> Record:
    return Record({}, (link,), True, remote.task(link, relation), {}, 0)


def _robbed(link: Link, thief: Row) -> Record:
    kind, name, path, (pid, tid) = thief["kind"], thief["name"], thief["path"], thief["ids"]
    if kind == "task":
        links = (replace(link, doing=Doing.STARVED), Link(link.host, pid, tid, name, path, Doing.CAUSING))
        cause = Blame(kind, name, path or None, bool(thief["is_own"]), pid or None, tid or None)
        return Record({}, links, True, replace(cause, host=link.host), {}, 0)
    if kind == "throttled":
        link, cause = replace(link, doing=Doing.THROTTLED, cgroup=name), blame.quota(name)
    else:
        link, cause = replace(link, doing=Doing.INTERRUPTED, reason=f"{kind} {name}"), Blame(kind, name)
    return Record({}, (link,), True, replace(cause, host=link.host), {}, 0)


def of_completions(scope: Scope, held: HeldLanes) -> Holdup | None:
    """On either host, if one thief took at least half as long as the lanes lost."""
    found = _takers(on_host(scope, held.host, held.start, held.end), held, "send", held.lanes)
    if held.peer_host:
        back = [(peer, local, tos) for local, peer, tos in held.lanes]
        found += _takers(_on_peer(scope, held, held.peer_host), held, "receive", back)
    ns, holdup = max(found, key=lambda pair: pair[0], default=(0, None))
    return holdup if 2 * ns >= held.lost_ns else None


def _takers(there: Scope, held: HeldLanes, side: str, lanes: Sequence[Lane]) -> list[tuple[int, Holdup]]:
    handlers = there.query(SQL.rds_handlers, lanes=lanes, side=side)
    if not handlers:
        return []
    host, there = there.bound["there"], there.binding(long_wait=held.long_wait_ns)
    cpu_of_thread = {row["tid"]: row["cpu"] for row in reversed(handlers) if row["tid"]}
    # Whatever is left of a softirq's work goes to ksoftirqd, which may not have got to run at all.
    cpu_of_daemon = {f"{KSOFTIRQD}{row['cpu']}": row["cpu"] for row in handlers}
    found = []
    for thief in there.query(SQL.rds_thief, threads=list(cpu_of_thread), daemons=list(cpu_of_daemon)):
        pid, tid, comm, cgroup = thief["victim"]
        link = Link(host, pid, tid, comm, cgroup, Doing.STARVED)
        cpu = cpu_of_daemon.get(link.comm, cpu_of_thread.get(link.tid))
        found.append((thief["ns"], Holdup("completions", _robbed(link, thief), cpu)))
    for row in there.query(SQL.rds_interrupt, cpus=list(cpu_of_daemon.values())):
        thief = {"kind": row["its_kind"], "name": row["its_name"], "path": "", "ids": (0, 0)}
        record = _robbed(Link(host, 0, 0, "", "", Doing.INTERRUPTED), thief)
        found.append((row["ns"], Holdup("completions", record, row["cpu"])))
    return found
