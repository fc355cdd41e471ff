"""Whether a cause has stalled a service before."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from stallscope.analysis.incidents.causes import OF_PROGRAMS, PARTS, SQL, Cause, Found, program_of
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.common import globs, times

REACH = 7 * times.DAY
CHRONIC_AFTER_HOURS = 24  # even without a break
_KEPT_NS = 10 * times.MINUTE

_Key = tuple[Cause, tuple[str, str]]  # with its victim's program


@dataclass(frozen=True)
class Week:
    hours: Mapping[_Key, Collection[int]]  # in which each had stalls
    asked: object = None
    end: int = 0
    read_at: int = 0

    def earlier_hours(self, found: Collection[Found]) -> int:
        """Of one cause and service: the hours with stalls, before the unbroken run that ends its latest."""
        hours = {hour for each in found if each.row for hour in self.hours.get(_key(each.row), ())}
        spells = [spell for each in found for spell in each.victim.spells]
        for spell in spells:
            hours.update(
                range(max(spell.start, spell.end - REACH) // times.HOUR, spell.end // times.HOUR + 1)
            )
        first = last = max(spell.end for spell in spells) // times.HOUR
        while first - 1 in hours and last - first < CHRONIC_AFTER_HOURS:
            first -= 1
        return sum(hour < first for hour in hours)


class Past:
    """A watch or a server keeps one, so that the week is read only for a new cause, and now and then."""

    def __init__(self) -> None:
        self._last = Week({})

    def week(self, scope: Scope, threshold_ns: int, found: Sequence[Found]) -> Week:
        rows, last, now = [each.row for each in found if each.row], self._last, time.monotonic_ns()
        wanted, asked = set(map(_key, rows)), (scope.selection.hosts, threshold_ns)
        is_current = last.asked == asked and max(now - last.read_at, abs(scope.end - last.end)) < _KEPT_NS
        if not wanted or (is_current and wanted <= last.hours.keys()):
            return last
        names = {
            re.sub("[0-9]+", "*", name) if sort in OF_PROGRAMS else name
            for sort, name, _ in (row["its_cause"] for row in rows)
        }
        span = {"from_time": times.sql_time(scope.end - REACH), "to_time": times.sql_time(scope.end)}
        hours: defaultdict[_Key, set[int]] = defaultdict(set)
        for row in scope.query(
            SQL.past, **PARTS, **span, name_pattern=globs.to_regex(names), threshold=threshold_ns
        ):
            hours[_key(row)].update(row["hours"])
        self._last = week = Week({key: hours[key] for key in wanted}, asked, scope.end, now)
        return week


def _key(row: Row) -> _Key:
    cgroup, process = row["its_service"]
    return Cause.of(*row["its_cause"]), program_of(process, cgroup)
