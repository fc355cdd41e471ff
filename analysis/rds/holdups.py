"""Which of `why`'s explanations a finding's symptoms call for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from stallscope.analysis.rds.rules import Connection, Kind, Symptom
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import rds_causes
from stallscope.analysis.why.rds_causes import HeldLanes, Holdup
from stallscope.schemas.tables.rds import LONG_WAIT_NS

_FIELDS = ("held_up", "name", "relation", "culprit_host", "culprit_pid", "culprit_tid", "cpu")


def of_senders(
    scope: Scope, symptoms: Sequence[Symptom], peer_hosts: Mapping[Connection, str | None]
) -> Holdup | None:
    """For the pair of hosts that lost the most."""
    pairs: defaultdict[tuple[str, str | None], list[Symptom]] = defaultdict(list)
    for each in symptoms:
        pairs[each.connection.host, peer_hosts[each.connection]].append(each)
    (host, peer_host), its = max(pairs.items(), key=lambda pair: max(each.lost_ns for each in pair[1]))

    def held(chosen: Sequence[Symptom]) -> HeldLanes:
        worst = max(chosen, key=lambda each: each.lost_ns)
        lanes = sorted(
            {(each.connection.local, each.connection.peer, each.connection.tos) for each in chosen}
        )
        long_wait_ns = worst.shortest_gap_ns // 2 or LONG_WAIT_NS
        return HeldLanes(host, peer_host, lanes, worst.start, worst.end, worst.lost_ns, long_wait_ns)

    # A sender that may not block is refused instead, and one that blocks for moments is slow.
    full = [each for each in its if each.kind in (Kind.CONGESTED, Kind.ERRORS, Kind.SLOW)]
    if full and (holdup := rds_causes.of_congestion(scope, held(full))):
        return holdup
    late = [each for each in its if each.kind not in (Kind.CONGESTED, Kind.ERRORS, Kind.RECONNECTS)]
    return rds_causes.of_completions(scope, held(late)) if late else None


def of_unread(scope: Scope, symptoms: Sequence[Symptom]) -> Holdup | None:
    worst = max(symptoms, key=lambda each: each.lost_ns)
    there = rds_causes.on_host(scope, worst.connection.host, worst.start, worst.end)
    return rds_causes.of_reader(there, {worst.connection.local}, worst.ports)


def fields(holdup: Holdup | None) -> Row:
    if not holdup:
        return dict.fromkeys(_FIELDS)
    cause = holdup.cause
    values = holdup.role, cause.name, cause.relation, cause.host, cause.pid, cause.tid, holdup.cpu
    return dict(zip(_FIELDS, values, strict=True))
