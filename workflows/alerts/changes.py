"""When an incident opens and when it ends."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from stallscope.analysis.incidents.report import QUIET_NS
from stallscope.analysis.incidents.result import HostState, Incident, Incidents, Spell, Victim
from stallscope.common import times
from stallscope.workflows.alerts.rules import Rules
from stallscope.workflows.alerts.state import Known, State

SETTLING_NS = 12 * times.SECOND  # for a window from the culprit's host, or one that names a holder
REOPENS_WITHIN_NS = times.HOUR
MOST_DOUBLINGS = 5
_REMEMBERED_NS = 2 * times.DAY

Spells = Sequence[tuple[Victim, Spell]]


@dataclass(frozen=True)
class Change:
    id: str
    opens: bool
    since: int
    row: Incident | None  # none if it is no longer listed
    spells: Spells


class Changes:
    """`look` only reads the state, and `note` then writes it, so that no alert is lost between the two."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._unsettled: dict[str, int] = {}  # since when each has been held back
        self._spells: dict[str, Spells] = {}

    def look(self, state: State, result: Incidents, now: int) -> list[Change]:
        rows = {row["id"]: row for row in result.incidents}
        self._spells = {id: self._rules.alerting(result, row) for id, row in rows.items()}
        self._unsettled = {id: at for id, at in self._unsettled.items() if id in rows}
        return [*self._endings(state, rows, result.hosts, now), *self._openings(state, result, now)]

    def _openings(self, state: State, result: Incidents, now: int) -> Iterator[Change]:
        for row in result.incidents:
            id, known = row["id"], state.known.get(row["id"], Known())
            fresh = [(v, spell) for v, spell in self._spells[id] if spell.end > known.until.get(v.host, 0)]
            if not state.checked_at:  # what was over before the first watch is no news
                fresh = [each for each in fresh if row["ongoing"] and not _is_over(each, result.hosts)]
            if known.opening or not fresh:
                continue
            if not result.details[id].is_settled and now < self._unsettled.setdefault(id, now) + SETTLING_NS:
                self._spells[id] = [each for each in self._spells[id] if each not in fresh]
                continue
            self._unsettled.pop(id, None)
            yield Change(id, True, min(spell.start for _, spell in fresh), row, fresh)

    def _endings(
        self, state: State, rows: Mapping[str, Incident], hosts: Mapping[str, HostState], now: int
    ) -> Iterator[Change]:
        for id, known in state.known.items():
            if not known.opening:
                continue
            # One that keeps coming back stays open for longer each time, and so is told of less often.
            quiet_ns = QUIET_NS << min(known.reopened, MOST_DOUBLINGS)
            spells = [each for each in self._spells.get(id, ()) if each[1].end >= known.since]
            if spells:
                has_ended = all(_is_over(each, hosts, quiet_ns) for each in spells)
            else:
                has_ended = now - known.active_at >= quiet_ns - QUIET_NS
            if has_ended:
                yield Change(id, False, known.since, rows.get(id), spells)

    def note(self, state: State, changes: Sequence[Change], now: int) -> None:
        for id, spells in self._spells.items():
            for victim, spell in spells:
                known = state.known.setdefault(id, Known())
                if spell.end > known.until.get(victim.host, 0):
                    known.until[victim.host], known.active_at = spell.end, now
        for change in changes:
            known = state.known[change.id]
            if change.opens:
                is_back = now - known.ended_at < REOPENS_WITHIN_NS
                known.since, known.reopened = change.since, known.reopened + 1 if is_back else 0
            else:
                known.ended_at = now
        for id, known in list(state.known.items()):
            if not known.opening and now - known.active_at > _REMEMBERED_NS:
                del state.known[id]
        state.checked_at = now // times.MINUTE * times.MINUTE  # so that a quiet fleet seldom writes the file


def _is_over(of: tuple[Victim, Spell], hosts: Mapping[str, HostState], quiet_ns: int = QUIET_NS) -> bool:
    """By its host's data. A host that has gone silent may still be stalled."""
    victim, spell = of
    host = hosts.get(victim.host)
    return not host or host.status in ("stopped", "imported") or host.seen - spell.end >= quiet_ns
