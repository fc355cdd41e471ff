"""Stalls: symptoms that belong together, under the one peer or host that they have in common."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from stallscope.analysis.rds import gaps, holdups
from stallscope.analysis.rds.result import Evidence, FindingRow, Scheduling, Stalls
from stallscope.analysis.rds.rules import Connection, Kind, Symptom, symptoms
from stallscope.analysis.rds.scheduler import scheduler_rows
from stallscope.analysis.rds.suspects import MOST_WINDOWS, suspect_histories
from stallscope.analysis.rds.watched import rds_warnings, report_range
from stallscope.analysis.shared.addresses import Owners
from stallscope.analysis.shared.result import Row, Top, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.rds_causes import Holdup
from stallscope.common import times
from stallscope.common.text import counted, listed

_SAME_TIME_NS = 2 * times.SECOND
_WORDS = {
    Kind.NOT_TRANSMITTING: "messages were queued but nothing was transmitted",
    Kind.NO_COMPLETIONS: "transmits did not complete",
    Kind.CONGESTED: "the receiver did not keep up, so senders blocked",
    Kind.GROWING_QUEUE: "the send queue kept growing",
    Kind.BLOCKED: "senders blocked on a full send buffer",
    Kind.RECONNECTS: "an established connection broke",
    Kind.ERRORS: "sends failed",
    Kind.SLOW: "messages were far slower than usual",
    Kind.GAPS: "transmission paused again and again",
    Kind.UNREAD: "messages lay unread",
}
MOST_EXPLAINED = 20  # each takes a few queries


@dataclass(frozen=True)
class Finding:
    symptoms: tuple[Symptom, ...]
    peer_hosts: dict[Connection, str | None]  # for each of its connections
    holdup: Holdup | None = None

    @property
    def start(self) -> int:
        return min(symptom.start for symptom in self.symptoms)

    @property
    def end(self) -> int:
        return max(symptom.end for symptom in self.symptoms)

    @property
    def lost_ns(self) -> int:
        """Gaps take only a part of the time in which they recur."""
        return (
            max(each.lost_ns for each in self.symptoms) if self.kind is Kind.GAPS else self.end - self.start
        )

    @property
    def kind(self) -> Kind:
        return min((symptom.kind for symptom in self.symptoms), key=list(Kind).index)

    @property
    def connections(self) -> list[Connection]:
        return sorted(self.peer_hosts)

    @property
    def hosts(self) -> list[str]:
        return sorted({connection.host for connection in self.peer_hosts})

    @property
    def peers(self) -> list[str]:
        """Each by its host's name, or else its address."""
        return sorted({name or connection.peer for connection, name in self.peer_hosts.items()})

    @property
    def summary(self) -> str:
        hosts, peers, what = self.hosts, self.peers, _WORDS[self.kind]
        what += f", because {self.holdup.text}" if self.holdup else ""
        if self.kind is Kind.UNREAD:
            return f"{hosts[0]} fell behind in reading from {listed(peers)}: {what}"
        if len(hosts) > 1:
            return f"{len(hosts):,} hosts stalled toward {peers[0]} ({listed(hosts)}): {what}"
        if len(peers) > 1:
            return f"{hosts[0]} stalled toward {len(peers):,} peers ({listed(peers)}): {what}"
        first, *others = self.connections
        lane = f"{first.local} to {first.peer}, TOS {first.tos}"
        where = counted(len(self.connections), "connection") if others else lane
        return f"{hosts[0]} stalled toward {peers[0]} ({where}): {what}"


def find(scope: Scope, slower_than_ns: int) -> tuple[list[Finding], list[str]]:
    """The stalls on the scope's hosts in its range, earliest first, and warnings about the search."""
    histories, cut = suspect_histories(scope, slower_than_ns)
    found = [symptom for history in histories for symptom in symptoms(history, slower_than_ns)]
    warnings = [f"Only the latest {MOST_WINDOWS:,} suspect windows were examined. Narrow the range"] * cut
    recurring, cut = gaps.find(scope, slower_than_ns)
    warnings += [f"Only the {gaps.MOST_WINDOWS:,} windows with the most unusual gaps were examined"] * cut
    found += _unless_graver(recurring, found)
    if not found:
        return [], warnings
    owners = Owners(scope)
    single = [
        Finding((each,), {each.connection: owners.of(each.connection.peer, each.connection.host)})
        for each in found
    ]
    by_peer = list(
        _joined((each for each in single if each.kind is not Kind.UNREAD), lambda each: each.peers[0])
    )
    # What is left points at the sender, if it stalled toward several peers at once.
    alone = _joined((each for each in by_peer if len(each.hosts) == 1), lambda finding: finding.hosts[0])
    sending = [*(each for each in by_peer if len(each.hosts) > 1), *alone]
    unread = (each for each in single if each.kind is Kind.UNREAD)
    receiving = _joined(unread, lambda each: f"{each.hosts[0]} {min(each.symptoms[0].ports)}")
    findings = _explained(scope, sending, receiving)
    if len(sending) > MOST_EXPLAINED:
        warnings.append(f"A culprit was looked for only in the {MOST_EXPLAINED} longest findings")
    return sorted(findings, key=lambda finding: (finding.start, finding.summary)), warnings


def overlap(one: Finding | Symptom, other: Finding | Symptom) -> bool:
    return one.start < other.end and other.start < one.end


def _unless_graver(recurring: Iterable[Symptom], others: Iterable[Symptom]) -> list[Symptom]:
    """A slow or broken link has gaps too, which are no news."""
    graver: defaultdict[Connection, list[Symptom]] = defaultdict(list)
    for other in (other for other in others if other.kind is not Kind.UNREAD):
        graver[other.connection].append(other)
    return [each for each in recurring if not any(overlap(each, other) for other in graver[each.connection])]


def _explained(scope: Scope, sending: list[Finding], receiving: Iterable[Finding]) -> list[Finding]:
    """Unread messages are a finding only if their reader was held up, and no sender's finding says so."""

    def longest_first(findings: Iterable[Finding]) -> list[Finding]:
        return sorted(findings, key=lambda finding: -finding.lost_ns)

    found = [
        replace(each, holdup=holdups.of_senders(scope, each.kind, each.symptoms, each.peer_hosts))
        if place < MOST_EXPLAINED
        else each
        for place, each in enumerate(longest_first(sending))
    ]
    readers = [(each, each.holdup.record.links[0]) for each in found if each.holdup]
    for unread in longest_first(receiving)[:MOST_EXPLAINED]:
        if (holdup := holdups.of_unread(scope, unread.symptoms)) and holdup.is_explained:
            reader = holdup.record.links[0]
            if not any(
                (its.host, its.pid) == (reader.host, reader.pid) and overlap(each, unread)
                for each, its in readers
            ):
                found.append(replace(unread, holdup=holdup))
    return found


def _joined(findings: Iterable[Finding], subject: Callable[[Finding], str]) -> Iterator[Finding]:
    """Makes one of those that have the same subject and touch in time."""
    groups: defaultdict[str, list[list[Finding]]] = defaultdict(list)
    reach: dict[str, int] = {}
    for finding in sorted(findings, key=lambda finding: finding.start):
        name = subject(finding)
        if finding.start > reach.get(name, -1):
            groups[name].append([])
        groups[name][-1].append(finding)
        slack = max(_SAME_TIME_NS, finding.symptoms[0].window_ns)
        reach[name] = max(reach.get(name, 0), finding.end + slack)
    for group in (group for found in groups.values() for group in found):
        yield Finding(
            tuple(symptom for finding in group for symptom in finding.symptoms),
            {connection: name for finding in group for connection, name in finding.peer_hosts.items()},
        )


def stalls(scope: Scope, slower_than_ns: int) -> Stalls:
    (found, warnings), top = find(scope, slower_than_ns), Top(scope.selection.top)
    longest = top.of("findings", sorted(found, key=lambda finding: finding.start - finding.end))
    numbered = list(enumerate(sorted(longest, key=lambda finding: finding.start), 1))
    return Stalls(
        [shaped(FindingRow, _finding_row(scope, finding), finding=n) for n, finding in numbered],
        [
            shaped(Evidence, row, finding=n)
            for n, finding in numbered
            for row in _evidence_rows(scope, finding)
        ],
        [
            shaped(Scheduling, row, finding=n)
            for n, finding in numbered
            if finding.kind not in (Kind.GAPS, Kind.UNREAD)  # a share of their whole time says nothing
            for row in scheduler_rows(scope, finding.connections, finding.start, finding.end)
        ],
        range=report_range(scope),
        omitted=top.omitted,
        warnings=warnings + rds_warnings(scope),
    )


def _span(scope: Scope, start: int, end: int) -> Row:
    return {"start": scope.iso(start), "end": scope.iso(end), "duration_ns": end - start}


def _finding_row(scope: Scope, finding: Finding) -> Row:
    window_ns = max(symptom.window_ns for symptom in finding.symptoms)
    return {
        "kind": finding.kind.value,
        "hosts": finding.hosts,
        "peers": finding.peers,
        **_span(scope, finding.start, finding.end),
        "ongoing": any(
            scope.end_for(each.connection.host) - each.end < window_ns for each in finding.symptoms
        ),
        "summary": finding.summary,
        **holdups.fields(finding.holdup),
    }


def _evidence_rows(scope: Scope, finding: Finding) -> list[Row]:
    return [
        symptom.connection._asdict()
        | {"transport": symptom.connection.transport or None, "kind": symptom.kind.value}
        | _span(scope, symptom.start, symptom.end)
        | {"summary": symptom.evidence}
        for symptom in sorted(finding.symptoms, key=lambda symptom: (symptom.start, symptom.connection))
    ]
