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
from stallscope.common import times

SERVICE = "rds"
REACH = 3 * times.HOUR  # findings need windows' rows, which are slow to read for days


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
    long = [stall for stall in stalls if stall.end - stall.start >= threshold_ns]
    return [each for stall in long for each in _victims(scope, stall, _story(stall, long))], warnings


def _story(stall: findings.Finding, others: Sequence[findings.Finding]) -> Story:
    """A broken link stalls both ways. The way that stalled first names it, so that its id stays."""
    back = [
        other
        for other in others
        if (other.hosts, other.peers) == (stall.peers, stall.hosts) != (stall.hosts, stall.peers)
        and other.start < stall.end
        and stall.start < other.end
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
        lengths = [each.end - each.start for each in own]
        goes_on = any(scope.end_for(host) - each.end < each.window_ns for each in own)
        spells = [Spell(start, end, end - start)]
        victim = Victim(
            host, SERVICE, spells, start, len(own), max(lengths), sum(lengths), end - start, goes_on, question
        )
        yield Found(Cause("rds", story.name), victim, stall.end - stall.start, story)
