"""Whether a cause has stalled a service before."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence

from stallscope.analysis.incidents.causes import OF_PROGRAMS, PARTS, SQL, Cause, Found
from stallscope.analysis.incidents.stalls import service_in
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.common import globs, times

REACH = 7 * times.DAY
CHRONIC_AFTER_HOURS = 24  # even without a break
_KEPT_S = 600

_Key = tuple[Cause, str]  # with the service


class Past:
    """A watch keeps one, so that the week is read only when a cause turns up, and now and then."""

    def __init__(self) -> None:
        self._hours: dict[_Key, set[int]] = {}
        self._read_at = 0.0

    def read(self, scope: Scope, threshold_ns: int, found: Sequence[Found]) -> None:
        rows = [each.row for each in found if each.row]
        wanted = {_key(row) for row in rows}
        if not wanted or (wanted <= self._hours.keys() and time.monotonic() < self._read_at + _KEPT_S):
            return
        names = {
            re.sub("[0-9]+", "*", name) if sort in OF_PROGRAMS else name
            for sort, name, _ in (row["its_cause"] for row in rows)
        }
        span = {"from_time": times.sql_time(scope.end - REACH), "to_time": times.sql_time(scope.end)}
        hours: defaultdict[_Key, set[int]] = defaultdict(set, {key: set() for key in wanted})
        for row in scope.query(
            SQL.past, **PARTS, **span, name_pattern=globs.to_regex(names), threshold=threshold_ns
        ):
            hours[_key(row)].update(row["hours"])
        self._hours, self._read_at = dict(hours), time.monotonic()

    def earlier_hours(self, found: Collection[Found]) -> int:
        """Of one cause and service: the hours with stalls, before the unbroken run that ends its latest."""
        hours = {hour for each in found if each.row for hour in self._hours.get(_key(each.row), ())}
        spells = [spell for each in found for spell in each.victim.spells]
        for spell in spells:
            hours.update(
                range(max(spell.start, spell.end - REACH) // times.HOUR, spell.end // times.HOUR + 1)
            )
        first = last = max(hours)
        while first - 1 in hours and last - first < CHRONIC_AFTER_HOURS:
            first -= 1
        return sum(hour < first for hour in hours)


def _key(row: Row) -> _Key:
    return Cause.of(*row["its_cause"]), service_in(row)
