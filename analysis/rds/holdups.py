"""Which of `why`'s explanations a finding's symptoms call for."""

from collections.abc import Mapping, Sequence

from stallscope.analysis.rds.rules import Connection, Kind, Symptom
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import rds_causes
from stallscope.analysis.why.rds_causes import HeldLanes, Holdup
from stallscope.schemas.tables.rds import LONG_WAIT_NS

_FIELDS = ("held_up", "name", "relation", "culprit_host", "culprit_pid", "culprit_tid", "cpu")


def of_senders(
    scope: Scope, kind: Kind, symptoms: Sequence[Symptom], peer_hosts: Mapping[Connection, str | None]
) -> Holdup | None:
    """For the finding's kind, and the pair of hosts that lost the most to it."""
    gravest = [each for each in symptoms if each.kind is kind]
    worst = max(gravest, key=lambda each: each.lost_ns)
    host, peer_host = worst.connection.host, peer_hosts[worst.connection]
    between = (each.connection for each in gravest if peer_hosts[each.connection] == peer_host)
    lanes = sorted({(each.local, each.peer, each.tos) for each in between if each.host == host})
    long_wait_ns = worst.shortest_gap_ns // 2 or LONG_WAIT_NS
    held = HeldLanes(host, peer_host, lanes, worst.start, worst.end, worst.lost_ns, long_wait_ns)
    if worst.is_of_congestion:
        return rds_causes.of_congestion(scope, held)
    return None if kind in (Kind.ERRORS, Kind.RECONNECTS) else rds_causes.of_completions(scope, held)


def of_unread(scope: Scope, symptoms: Sequence[Symptom]) -> Holdup | None:
    worst = max(symptoms, key=lambda each: each.lost_ns)
    there = rds_causes.on_host(scope, worst.connection.host, worst.start, worst.end)
    return rds_causes.of_reader(there, {worst.connection.local}, worst.ports, worst.lost_ns)


def fields(holdup: Holdup | None) -> Row:
    if not holdup:
        return dict.fromkeys(_FIELDS)
    cause = holdup.cause
    values = holdup.role, cause.name, cause.relation, cause.host, cause.pid, cause.tid, holdup.cpu
    return dict(zip(_FIELDS, values, strict=True))
