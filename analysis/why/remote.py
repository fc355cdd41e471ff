"""Goes on from a socket's other end to the host that it is on, if that has a collector."""

from dataclasses import replace

from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.records import Link, Record
from stallscope.common import times
from stallscope.common.times import sql_time
from stallscope.schemas.waits import Doing

MOST_FOLLOWED, MOST_HOSTS = 30, 4  # records in a report, and hosts after the first in one chain
_NEAR, _FAR = 10 * times.MINUTE, times.DAY  # how wrong a clock that is not known to be may be
_SKEW_ERROR = times.SECOND // 2


def followed(scope: Scope, records: list[Record]) -> list[Record]:
    """The longest that lead to each address go first, and the shorter ones follow while there is room."""
    leaving = [record for record in records if record.links[-1].doing == Doing.REMOTE]
    places: dict[tuple[str, str], list[Record]] = {}
    for record in sorted(leaving, key=lambda record: -record.lost_ns):
        places.setdefault((record.row["host"], record.links[-1].resource), []).append(record)
    ranked = sorted(
        ((rank, record) for group in places.values() for rank, record in enumerate(group)),
        key=lambda pair: pair[0],
    )
    found = {id(record): to_the_end(scope, record) for _, record in ranked[:MOST_FOLLOWED]}
    # Beside those that were followed, the rest would only blame the address.
    dropped = {id(record) for rank, record in ranked[MOST_FOLLOWED:] if rank}
    return [found.get(id(record), record) for record in records if id(record) not in dropped]


def to_the_end(scope: Scope, record: Record) -> Record:
    for _ in range(MOST_HOSTS):
        if record.links[-1].doing != Doing.REMOTE or (further := _one_host_on(scope, record)) is record:
            break
        record = further
    return record


def _one_host_on(scope: Scope, record: Record) -> Record:
    here, endpoint = record.leaving, record.links[-1].resource
    if served := _other_end(scope, here):
        return _joined(record, Record.of(served))
    around = {
        "from_time": sql_time(here["begins"] - times.HOUR),
        "to_time": sql_time(here["begins"] + times.HOUR),
    }
    servers = scope.query(SQL.servers_at, endpoint=endpoint, client=here["host"], **around)
    if len(servers) != 1:  # several networks may use one address
        return record
    host, (pid, comm, cgroup) = servers[0]["host"], servers[0]["server"]
    opens = here["begins"] + ahead_ns(scope, host, here["host"], here["begins"])
    closes = opens + here["span_ns"]
    span = {"server": host, "from_time": sql_time(opens - _NEAR), "to_time": sql_time(closes + _SKEW_ERROR)}
    named = {"server_pid": pid, "server_comm": comm, "server_cgroup": cgroup}
    own = scope.query(
        SQL.stalls_of_server, opens=opens - _SKEW_ERROR, closes=closes + _SKEW_ERROR, **span, **named
    )
    if own and 2 * own[0]["shared"] >= here["lost_ns"]:
        return _joined(record, as_holder(Record.of(own[0])))
    (answers,) = scope.query(SQL.answers_at, endpoint=endpoint, begins=opens - _SKEW_ERROR, **span)
    server = Link(host, pid, 0, comm, cgroup, Doing.UNKNOWN)
    # While it goes on, the server may yet answer it late.
    was_prompt = (
        not here["ongoing"]
        and answers["answers"]
        and (2 * answers["longest"] * here["waits"] < here["lost_ns"] or 2 * answers["ns"] < here["lost_ns"])
    )
    if was_prompt or record.links[-1].reason:
        cause = Blame("network", f"{here['host']} to {host}", via="peer")
        return replace(record, links=(*record.links[:-1], replace(server, doing=Doing.PROMPT)), cause=cause)
    cause = Blame("task", comm, cgroup or None, pid=pid, via="peer", host=host)
    return replace(record, links=(*record.links[:-1], server), cause=cause)


def _other_end(scope: Scope, here: Row) -> Row | None:
    if not here["connection"]:
        return None
    for reach in (_NEAR, _FAR):
        found = scope.query(
            SQL.other_end,
            connection=here["connection"],
            sequence=here["sequence"],
            client=here["host"],
            near=here["begins"],
            from_time=sql_time(max(0, here["begins"] - reach)),
            to_time=sql_time(here["begins"] + here["span_ns"] + reach),
        )
        if found and found[0]["served_sequence"] == here["sequence"]:
            return found[0]
        if found:
            opens = here["begins"] + ahead_ns(scope, found[0]["host"], here["host"], here["begins"])

            def shared(row: Row, opens: int = opens) -> int:
                closes = opens + here["span_ns"] + _SKEW_ERROR
                return int(
                    min(row["begins"] + row["span_ns"], closes) - max(row["begins"], opens - _SKEW_ERROR)
                )

            best = max(found, key=shared)
            return best if 2 * min(shared(best), best["lost_ns"]) >= here["lost_ns"] else None
    return None


def ahead_ns(scope: Scope, host: str, here: str, near: int) -> int:
    """That host's clock, of this one's."""
    rows = scope.query(SQL.skews, among=[here, host], near=near)
    ahead = {row["host"]: row["ahead_ns"] for row in rows}
    return int(ahead.get(host, 0) - ahead.get(here, 0))


def as_holder(record: Record) -> Record:
    """To its client, a stopped server is the culprit, and not who stopped it."""
    if record.links[0].doing != Doing.STOPPED or len(record.waiters) > 1:
        return record
    return replace(record, stalled=True, cause=task(record.links[0], "stopped"))


def seen_from_afar(record: Record) -> Blame:
    """Its cause, to a victim on another host: what a process does to itself is that peer's doing."""
    end = record.waiters[-1]
    return task(end, "peer") if record.cause.own and end.doing != Doing.STARVED else record.cause


def _joined(record: Record, there: Record) -> Record:
    there, end = as_holder(there), there.waiters[-1]
    cause, stalled = seen_from_afar(there), there.stalled
    if not stalled:  # it knew of no usual there, but here the request was far longer than that
        stalled = record.stalled and end.doing in (Doing.COMPUTING, Doing.NAPPING)
        cause = task(end, "peer") if stalled else record.cause
    return replace(
        record, links=(*record.links[:-1], *there.links), stalled=stalled, cause=cause, leaving=there.row
    )


def task(link: Link, relation: str) -> Blame:
    return Blame(
        "task", link.comm, link.cgroup or None, False, link.pid, link.tid, via=relation, host=link.host
    )
