"""docs/incidents.md has the rules."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import sleep
from typing import Annotated

from stallscope.analysis.incidents import rds, silence, stalls
from stallscope.analysis.incidents.causes import Cause, Found, Story
from stallscope.analysis.incidents.past import Past
from stallscope.analysis.incidents.result import Details, HostState, Incident, Incidents, Victim, VictimRow
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import Result, Top, shaped
from stallscope.analysis.shared.scope import NoData, Queryable, Scope, resolve
from stallscope.analysis.shared.sources import ANY_GRAIN
from stallscope.analysis.why import pictures
from stallscope.analysis.why.records import Record
from stallscope.common import globs, times
from stallscope.common.background import alongside
from stallscope.common.errors import StallscopeError
from stallscope.common.options import Option, duration, duration_option

QUIET_NS = times.MINUTE  # after its last stall, until an incident has ended
REFRESH_S = 5
_UNSETTLED = ("remote", "unknown")
_THRESHOLD = duration_option("What one cause must cost a service on a host within a minute.")


@dataclass(frozen=True)
class IncidentsRequest(Request):
    id: Annotated[str | None, Option("Only this incident, with its victims and its chain.", "ID")] = None
    service: Annotated[Sequence[str], Option("Only victims of this service.", "GLOB")] = ()
    threshold: Annotated[int, _THRESHOLD] = duration("1s")
    past: Past | None = field(default=None, compare=False)
    spells: int = 1  # how many of each victim's to read
    warns: bool = True


@dataclass(frozen=True)
class _Group:
    """The victims of one cause, the one that tells its story first."""

    cause: Cause
    found: list[Found]
    ongoing: bool
    earlier_hours: int = 0

    @property
    def victims(self) -> list[Victim]:
        return [each.victim for each in self.found]

    @property
    def of_service(self) -> list[Found]:
        return [each for each in self.found if each.victim.service == self.found[0].victim.service]

    @property
    def background(self) -> bool:
        return self.found[0].victim.background

    def rank(self) -> tuple[object, ...]:
        stalled_ns = sum(victim.stalled_ns for victim in self.victims if victim.background == self.background)
        return self.background, not self.ongoing, bool(self.earlier_hours), -stalled_ns, self.cause.id


def incidents(store: Queryable, request: IncidentsRequest) -> Incidents:
    scope, has_data = scope_of(store, request)
    return incidents_in(scope, request, has_data)


def incidents_in(scope: Scope, request: IncidentsRequest, has_data: bool) -> Incidents:
    warned = alongside(lambda: loss_warnings(scope, ("waits",)) if request.warns else [])
    found, hosts, warnings = _find(scope, request, has_data)
    week = (request.past or Past()).week(scope, request.threshold, found)
    groups = [
        replace(group, earlier_hours=week.earlier_hours(group.of_service)) for group in _groups(found, hosts)
    ]
    if request.id and not groups:
        raise StallscopeError(
            f"There is no incident {request.id!r} in this range",
            "Give an earlier --since, or the same --threshold",
        )
    top = Top(scope.selection.top)
    shown = top.of("incidents", sorted(groups, key=_Group.rank))
    rows, details = [], {}
    for group, record in zip(shown, stalls.worst_records(scope, [g.found[0] for g in shown]), strict=True):
        if story := stalls.story_of(record) if record else group.found[0].story:
            rows.append(_row(scope, group, story))
            details[group.cause.id] = _details(group, record)
    wants_victims = request.id or request.table == "victims"
    return Incidents(
        rows,
        [_victim_row(scope, id, victim) for id, each in details.items() for victim in each.victims]
        if wants_victims
        else None,
        range=scope.range(),
        omitted=top.omitted,
        warnings=warnings + warned.result(),
        details=details,
        hosts=hosts,
    )


def scope_of(store: Queryable, request: IncidentsRequest) -> tuple[Scope, bool]:
    """That no host has reported in the range may be the incident."""
    try:
        return resolve(store, request.selection, ANY_GRAIN), True
    except NoData:
        scope = resolve(store, replace(request.selection, since=None), ANY_GRAIN)
        if request.selection.filters_threads or not silence.find(scope)[0]:
            raise
        return scope, False


def _find(
    scope: Scope, request: IncidentsRequest, has_data: bool
) -> tuple[list[Found], dict[str, HostState], list[str]]:
    of_hosts = not scope.selection.filters_threads
    states = alongside(partial(silence.find, scope))
    sends = alongside(lambda: rds.find(scope, request.threshold) if of_hosts and has_data else ([], []))
    found, warnings = stalls.find(scope, request.threshold, request.spells) if has_data else ([], [])
    (silent, hosts), (of_rds, rds_warnings) = states.result(), sends.result()
    services = re.compile(globs.to_regex(request.service or ["*"]))
    found = [
        each
        for each in (*found, *of_rds, *(silent if of_hosts else ()))
        if services.match(each.victim.service or "") and request.id in (None, each.cause.id)
    ]
    return found, hosts, warnings + rds_warnings


def _groups(found: list[Found], hosts: Mapping[str, HostState]) -> Iterator[_Group]:
    by_cause: defaultdict[Cause, list[Found]] = defaultdict(list)
    for each in sorted(found, key=lambda each: (each.victim.background, -each.rank_ns, each.victim.host)):
        by_cause[each.cause].append(each)
    for cause, group in by_cause.items():
        leading = (each.victim for each in group if each.victim.background == group[0].victim.background)
        yield _Group(cause, group, any(_is_ongoing(victim, hosts.get(victim.host)) for victim in leading))


def _is_ongoing(victim: Victim, host: HostState | None) -> bool:
    """By the host's data and not by the clock, or a delay in delivery would end it."""
    if not host:
        return False
    quiet_ns = host.seen - victim.until
    return (victim.goes_on and quiet_ns < times.SECOND) or (host.status == "live" and quiet_ns < QUIET_NS)


def _row(scope: Scope, group: _Group, story: Story) -> Incident:
    victims = group.victims
    hosts = list(dict.fromkeys(victim.host for victim in victims))
    services = list(dict.fromkeys(victim.service for victim in victims if victim.service))
    count = sum(victim.stalls for victim in victims)
    spread = [
        *([f" in {len(services):,} services"] if len(services) > 1 else []),
        *([f" on {len(hosts):,} hosts"] if len(hosts) > 1 else []),
    ]
    is_one = count <= 1 or group.found[0].story
    rest = "" if is_one else f" (the worst of {count:,} stalls{''.join(spread)})"
    return {
        "id": group.cause.id,
        "text": f"{story.text}{rest}.",
        "since": scope.iso(min(victim.since for victim in victims)),
        "until": scope.iso(max(victim.until for victim in victims)),
        "ongoing": group.ongoing,
        "new": not group.earlier_hours,
        "hosts": hosts,
        "service": victims[0].service,
        "name": story.name,
        "relation": story.relation,
        "stalls": count,
        "worst_ns": max(victim.worst_ns for victim in victims),
        "lost_ns": sum(victim.lost_ns for victim in victims),
        "services": services,
        "background": group.background,
        "earlier_hours": group.earlier_hours,
        "command": victims[0].question.command(),
    }


def _details(group: _Group, record: Record | None) -> Details:
    chain = pictures.of_record(record) if record else []
    return Details(group.victims[0].question, group.victims, chain, group.cause.sort not in _UNSETTLED)


def _victim_row(scope: Scope, id: str, victim: Victim) -> VictimRow:
    return shaped(
        VictimRow, vars(victim), id=id, since=scope.iso(victim.since), until=scope.iso(victim.until)
    )


def watch(request: IncidentsRequest, answer: Callable[[IncidentsRequest], Result | None]) -> Iterator[Result]:
    request = replace(request, past=Past())
    while True:
        if result := answer(request):
            yield result
        sleep(REFRESH_S)


REPORT = Report(
    IncidentsRequest, incidents, Incidents.table_names(), without=("source",), top=20, watch=watch
)
