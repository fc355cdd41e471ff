"""The incidents that RDS findings show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stallscope.analysis.incidents.causes import Cause, Found, Story
from stallscope.analysis.incidents.result import Spell, Victim
from stallscope.analysis.rds import findings
from stallscope.analysis.rds.lanes import SQL, Lanes
from stallscope.analysis.rds.rules import DEFAULT_SLOWER_THAN
from stallscope.analysis.shared.result import Question
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.analysis.why.rds_causes import Holdup
from stallscope.analysis.why.rds_sends import REACH
from stallscope.common import times
from stallscope.schemas.waits import Doing

SERVICE = "rds"


def find(scope: Scope, threshold_ns: int) -> tuple[list[Found], list[str]]:
    since = max(scope.since, scope.end - REACH)
    recent = scope.of_rows()
    if since > scope.since:
        recent = replace(recent, since=since, true_since=since, start=since - LONGEST_WINDOW)
    recent = Lanes().bind(recent)
    stalls, warnings = findings.find(recent, times.parse_duration(DEFAULT_SLOWER_THAN))
    if since > scope.start and recent.query(SQL.counting_hosts):
        warnings.append(
            f"RDS findings were looked for only since {scope.clock(since)}. "
            "`stallscope rds --stalls` looks in the whole range"
        )
    long = [stall for stall in stalls if stall.lost_ns >= threshold_ns]
    return [each for stall in long for each in _victims(scope, stall, _story(stall, long))], warnings


def _story(stall: findings.Finding, others: Sequence[findings.Finding]) -> Story:
    """A broken link stalls both ways. The way that stalled first names it, so that its id stays."""
    if stall.holdup:
        return Story(stall.summary, stall.holdup.cause.name, stall.holdup.cause.relation)
    back = [
        other
        for other in others
        if (other.hosts, other.peers) == (stall.peers, stall.hosts) != (stall.hosts, stall.peers)
        and findings.overlap(stall, other)
    ]
    first = min([stall, *back], key=lambda each: (each.start, each.hosts))
    # One that stalls toward several peers is itself what they have in common.
    name = first.hosts[0] if len(first.peers) > 1 else first.peers[0]
    return Story(first.summary + " The way back stalled too." * bool(back), name, "rds")


def _victims(scope: Scope, stall: findings.Finding, story: Story) -> Iterator[Found]:
    question = Question.of("rds", stalls=True, since=scope.span(stall.start, stall.end))
    for host in stall.hosts:
        own = [symptom for symptom in stall.symptoms if symptom.connection.host == host]
        start, end = min(each.start for each in own), max(each.end for each in own)
        lengths = [each.lost_ns for each in own]
        lost_ns = min(end - start, sum(lengths))
        goes_on = any(scope.end_for(host) - each.end < each.window_ns for each in own)
        spells = [Spell(start, end, lost_ns)]
        victim = Victim(
            host, SERVICE, spells, start, len(own), max(lengths), sum(lengths), lost_ns, goes_on, question
        )
        cause = _cause(stall.holdup) if stall.holdup else Cause("rds", story.name)
        # Its story has both hosts, so it comes before the reader's own, which may be a little longer.
        yield Found(cause, victim, stall.lost_ns * (2 if stall.holdup else 1), story)


def _cause(holdup: Holdup) -> Cause:
    """As sql/parts.sql has it for a stall record, so that the culprit's other victims join these."""
    record, cause = holdup.record, holdup.cause
    last, waiter = record.links[-1], record.waiters[-1]
    if waiter.doing == Doing.STOPPED:
        return Cause.of("stopped", waiter.process or waiter.comm, waiter.cgroup)
    if waiter.doing == Doing.THROTTLED:
        return Cause.of("throttled", "", waiter.cgroup)
    if last.doing in (Doing.CAUSING, Doing.COMPUTING):
        return Cause.of("busy", last.process or last.comm, last.cgroup)
    return Cause.of("holding" if cause.kind == "task" else cause.kind, cause.name, cause.cgroup or "")
