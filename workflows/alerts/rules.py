"""Thresholds and silences, and which of an incident's stalls they leave to alert on."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from stallscope.analysis.incidents.result import Incident, Incidents, Spell, Victim
from stallscope.common import globs, times
from stallscope.common.errors import UsageError
from stallscope.common.options import parse_labels
from stallscope.common.text import nearest

_MATCHED = ("service", "host", "name", "relation", "id")
_OWN_KEY = {"--alert-threshold": "lost", "--silence": "until"}


@dataclass(frozen=True)
class Rule:
    """A victim must fit each of its keys, by any one of that key's values."""

    patterns: Mapping[str, re.Pattern[str]]
    labels: Mapping[str, re.Pattern[str]]
    lost_ns: int = 0
    until: int = times.LATEST

    @classmethod
    def parse(cls, flag: str, text: str, zone: tzinfo) -> Rule:
        try:
            values = _values(text, [*_MATCHED, "label", _OWN_KEY[flag], "comment"])
            patterns = {key: _pattern(values[key]) for key in _MATCHED if key in values}
            labels = {name: _pattern([value]) for name, value in parse_labels(values.get("label")).items()}
            if flag == "--alert-threshold":
                return cls(patterns, labels, lost_ns=_lost(values.get("lost", [])))
            if not (patterns or labels or "until" in values):
                raise UsageError(
                    "it would silence everything for ever", "Give it a service, a host or a label"
                )
            return cls(patterns, labels, until=_until(values.get("until", []), zone))
        except UsageError as error:
            raise UsageError(f"In {flag} {text!r}: {error.cause}", error.fix) from error

    def fits(self, row: Incident, victim: Victim, labels: Mapping[str, str]) -> bool:
        fields = {**row, "service": victim.service, "host": victim.host}
        wanted = [
            *((p, fields[key]) for key, p in self.patterns.items()),
            *((p, labels.get(n)) for n, p in self.labels.items()),
        ]
        return all(isinstance(value, str) and pattern.match(value) for pattern, value in wanted)


def _values(text: str, keys: Sequence[str]) -> dict[str, list[str]]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(str(error).lower()) from None
    values = defaultdict(list)
    for key, equals, value in (word.partition("=") for word in words):
        if not equals or not value:
            raise UsageError(f"{key!r} has no value", "Write each as in service=postgres*")
        if key not in keys:
            raise UsageError(
                f"there is no key {key!r}", nearest(key, keys) or f"Use one of: {', '.join(keys)}"
            )
        values[key].append(value)
    return dict(values)


def _pattern(values: Sequence[str]) -> re.Pattern[str]:
    return re.compile(globs.to_regex(values))


def _lost(values: Sequence[str]) -> int:
    if len(values) != 1 or not (ns := times.parse_duration(values[0])):
        raise UsageError("it needs one `lost`, over zero", "Give one such as lost=5s")
    return ns


def _until(values: Sequence[str], zone: tzinfo) -> int:
    """A time such as `2h` or `friday` would mean another at each restart."""
    if len(values) > 1 or (values and not re.match(r"[0-9]{4}-", values[0])):
        raise UsageError("`until` must be one date or time", "Give one such as until=2027-03-01T06:00")
    return times.parse_time(values[0], zone, 0) if values else times.LATEST


@dataclass(frozen=True)
class Rules:
    default_ns: int
    thresholds: Sequence[Rule] = ()
    silences: Sequence[Rule] = ()

    @classmethod
    def parse(
        cls, default_ns: int, thresholds: Sequence[str], silences: Sequence[str], zone: tzinfo
    ) -> Rules:
        return cls(
            default_ns,
            [Rule.parse("--alert-threshold", text, zone) for text in thresholds],
            [Rule.parse("--silence", text, zone) for text in silences],
        )

    @property
    def lowest_ns(self) -> int:
        return min([self.default_ns, *(rule.lost_ns for rule in self.thresholds)])

    def alerting(self, result: Incidents, row: Incident) -> list[tuple[Victim, Spell]]:
        found = []
        for victim in result.details[row["id"]].victims:
            state = result.hosts.get(victim.host)
            labels = state.labels if state else {}
            own = next((rule for rule in self.thresholds if rule.fits(row, victim, labels)), None)
            # Work that is meant to wait alerts only if a threshold names its service.
            if victim.background and not (own and "service" in own.patterns):
                continue
            muted = max((rule.until for rule in self.silences if rule.fits(row, victim, labels)), default=0)
            least = own.lost_ns if own else self.default_ns
            found += [(victim, spell) for spell in victim.spells if spell.ns >= least and spell.end > muted]
        return found
