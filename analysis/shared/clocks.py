"""Which hosts' clocks were wrong, when, and by how much."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from stallscope.analysis.shared.result import Row
from stallscope.common import times
from stallscope.common.text import listed
from stallscope.common.units import duration

# From here on a clock is wrong enough to move a host out of a range.
WRONG_BY = times.MINUTE
NOTABLE_SKEW = times.SECOND


@dataclass(frozen=True)
class Clock:
    """A run between two steps of its host's clock. Its times are by that clock."""

    host: str
    run: int
    offset: int
    first: int
    last: int
    skew: int  # how far ahead it was; 0 unless that is more than WRONG_BY

    def touches(self, since: int, until: int) -> bool:
        """By its own time or by the true one."""
        return any(self.first - shift < until and self.last - shift > since for shift in (0, self.skew))


class _Stored(NamedTuple):
    began: int  # on the monotonic clock
    offset: int
    first: int
    last: int
    least_skew: int | None
    skew: int | None


def stored_clocks(rows: Sequence[Row], now: int) -> list[Clock]:
    """From doubtful_clocks.sql: every clock, right or wrong, of each host that has had a wrong one."""
    found = [
        clock
        for row in rows
        for run, stored in row["runs"]
        for clock in _of_run(row["host"], run, [_Stored(*each) for each in stored], now)
    ]
    return on_wrong_hosts(found)


def on_wrong_hosts(clocks: Sequence[Clock]) -> list[Clock]:
    wrong = {clock.host for clock in clocks if clock.skew}
    return [clock for clock in clocks if clock.host in wrong]


def skew_warnings(wrong: Sequence[Clock], measured: Mapping[str, int]) -> list[str]:
    """`measured` is each host's skew by its batches in the range, which shows smaller ones too."""
    skews = {host: skew for host, skew in measured.items() if abs(skew) > NOTABLE_SKEW}
    skews |= {clock.host: clock.skew for clock in sorted(wrong, key=lambda clock: abs(clock.skew))}
    worst_first = sorted(skews, key=lambda host: (-abs(skews[host]), host))
    parts = [f"{host} ({_in_words(skews[host])})" for host in worst_first]
    return [f"The clock was wrong on {listed(parts)}, which shifts the times shown"] if parts else []


def _in_words(skew: int) -> str:
    # Rounded, or the time in transit would turn two hours into 120 minutes.
    size = round(abs(skew), -9 if abs(skew) > WRONG_BY else -8)
    return f"{duration(size)} {'ahead' if skew > 0 else 'behind'}"


def _of_run(host: str, run: int, steps: list[_Stored], now: int) -> Iterator[Clock]:
    steps.sort(key=lambda each: each.began)
    # A suspend also moves the offset forward, with the clock right on both sides. Only a mistake is set back.
    set_back = any(before.offset - after.offset > WRONG_BY for before, after in pairwise(steps))
    final = steps[-1]
    for each in steps:
        skew = _measured(each, now)
        if set_back and not skew:
            skew = each.offset - final.offset + _measured(final, now)
        yield Clock(host, run, each.offset, each.first, each.last, skew if abs(skew) > WRONG_BY else 0)


def _measured(stored: _Stored, now: int) -> int:
    if stored.skew is None or stored.least_skew is None:
        return stored.last - now if stored.last - now > WRONG_BY else 0
    # One that was right for a while is drifting or being slewed, and its batches in the range say more.
    return stored.skew if stored.least_skew > WRONG_BY or stored.skew < -WRONG_BY else 0
