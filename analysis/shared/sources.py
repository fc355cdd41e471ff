"""Which times of a range are read from rows, and which from rollups. docs/history.md has the rules."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from stallscope.analysis.shared.queries import FALSE, TRUE, Queries, Sql, parts_of
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.selection import Source
from stallscope.common import times
from stallscope.common.times import sql_time
from stallscope.schemas.rollups import FINE, HOURLY, MANY_ROWS, ROLLUPS, name_id

SQL, PARTS = Queries(__package__), parts_of(__package__)

FINE_NS, HOURLY_NS = FINE * times.MINUTE, HOURLY * times.MINUTE
_HOURLY_FROM_NS = 8 * times.HOUR  # a shorter range would have too few steps to say when something began
_MOST_SPANS = 300  # each lengthens every query
_ROLLED_TABLE = re.compile(rf"\bFROM ({'|'.join(ROLLUPS)})\b(.*?\bWHERE )", re.DOTALL)

# What takes the place of these parts of a query, where threads go by name.
_BY_NAME = {
    "by_name": TRUE,
    "identity": Sql(name_id("comm", "cgroup")),
    "thief_identity": Sql(name_id("thief_name", "thief_cgroup")),
    "lives": FALSE,
    **{
        name: PARTS[f"{name}_in_rollups"]
        for name in ("same_program", "thread_count", "window_count", "longest_window", "period_start")
    },
}

Query = Callable[..., list[Row]]


@dataclass(frozen=True)
class Needs:
    """What a report can make do with."""

    coarsest_ns: int = 0  # 0 if only windows' rows will do
    threads: bool = True  # whether it reads the rows that expire first

    @classmethod
    def for_steps(cls, step_ns: int) -> Needs:
        return cls(
            max(grain for grain in (0, FINE_NS, HOURLY_NS) if not grain or step_ns % grain == 0), False
        )


ANY_GRAIN, ROWS_ONLY = Needs(HOURLY_NS), Needs()


@dataclass(frozen=True)
class Sources:
    grain_ns: int = 0  # of the coarsest rollups that are read; 0 if none are
    expired_until: int = 0  # rows of the range from before this may be gone
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return {0: "rows", FINE_NS: f"{FINE}-minute rollups", HOURLY_NS: "hourly rollups"}[self.grain_ns]

    def applied(self, sql: str) -> str:
        """Each table that has rollups becomes its history, of which every time is read at one grain."""
        if not self.grain_ns:
            return sql
        chosen = PARTS["one_grain"].expanded({**PARTS, **self.parameters})
        return _ROLLED_TABLE.sub(
            lambda found: f"FROM {ROLLUPS[found[1]].history}{found[2]}({chosen}) AND ", sql
        )

    def has_rows_from(self, ns: int) -> bool:
        return ns >= self.expired_until


def floor_to(ns: int, grain_ns: int) -> int:
    return ns // grain_ns * grain_ns


def ceil_to(ns: int, grain_ns: int) -> int:
    return -floor_to(-ns, grain_ns)


def choose(query: Query, wanted: Source, needs: Needs, since: int, until: int) -> Sources:
    """Rollups lose threads' ids, so rows are read while they are few and whole. `query` knows the hosts."""
    span = {"from_time": sql_time(floor_to(since, HOURLY_NS)), "to_time": sql_time(until)}
    horizon = "thread" if needs.threads else "summary"
    (found,) = query(SQL.stored_hours, **span, horizon=horizon, asked_since=since, asked_until=until)
    expired_until = found["expired_until"]
    if expired_until and needs.threads and _is_pinned(query, since, min(until, expired_until)):
        expired_until = 0
    is_worth = wanted is Source.ROLLUPS or expired_until or found["size"] >= MANY_ROWS
    if not (needs.coarsest_ns and is_worth and found["last"]) or wanted is Source.ROWS:
        return Sources(expired_until=expired_until)
    is_long = min(until, found["last"]) - max(since, found["first"]) >= _HOURLY_FROM_NS
    grain_ns = min(needs.coarsest_ns, HOURLY_NS if is_long else FINE_NS)
    dirty = []
    if found["first_dirty"] is not None:
        dirty = query(
            SQL.dirty_periods, **span | {"from_time": sql_time(found["first_dirty"])}, horizon=horizon
        )
    if wanted is Source.AUTO and not found["any_rolled"] and not any(row["any_rolled"] for row in dirty):
        return Sources(expired_until=expired_until)
    return Sources(grain_ns, expired_until, _BY_NAME | _dirty_spans(dirty, expired_until))


def _is_pinned(query: Query, since: int, until: int) -> bool:
    """A capture, a pin or an import keeps the rows of its own short span."""
    if until - since > times.DAY:
        return False
    (found,) = query(SQL.windows_with_rows, from_time=sql_time(since), to_time=sql_time(until))
    return bool(0 < found["observed"] == found["with_rows"])


def _dirty_spans(rows: list[Row], expired_until: int) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    # As a rule all hosts have the same newest periods, and then no query need list them.
    is_alike = len({(row["minutes"], str(row["opens"]), str(row["closes"])) for row in rows}) <= 2
    are_many = False
    for minutes, name in ((FINE, "dirty_period"), (HOURLY, "dirty_hour")):
        spans: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
        for row in (row for row in rows if row["minutes"] == minutes):
            for span in zip(row["opens"], row["closes"], strict=True):
                spans[span].add(row["host"])
        # Hours follow their periods, or a time would be read both from its rows and from its hour.
        are_many |= len(spans) > _MOST_SPANS
        if are_many:
            first = min(opens for opens, _ in spans)
            first = max(first, expired_until) if minutes == FINE else first
            spans = defaultdict(set, {(first, times.LATEST): set().union(*spans.values())})
        terms = []
        for place, ((opens, closes), hosts) in enumerate(spans.items()):
            each = f"{name}_{place}"
            terms.append(
                f"({PARTS['dirty_time' if is_alike else 'dirty_span'].text.replace('span_', f'{each}_')})"
            )
            parameters |= {f"{each}_hosts": hosts, f"{each}_opens": sql_time(opens)}
            parameters[f"{each}_closes"] = sql_time(closes)
        parameters[name] = Sql(" OR ".join(terms)) if terms else FALSE
    parameters["dirty_row"] = Sql(re.sub(r"\bperiod\b", "row_time", parameters["dirty_period"].text))
    return parameters


def within(sources: Sources, since: int, until: int) -> Sources:
    """Only periods that lie wholly inside are read from rollups, so the edges of a range stay exact."""
    hours = (
        (ceil_to(since, HOURLY_NS), floor_to(until, HOURLY_NS)) if sources.grain_ns == HOURLY_NS else (0, 0)
    )
    edges = ceil_to(since, FINE_NS), floor_to(until, FINE_NS), *hours
    names = "periods_from", "periods_to", "hours_from", "hours_to"
    bounds = {name: sql_time(ns) for name, ns in zip(names, edges, strict=True)}
    return Sources(sources.grain_ns, sources.expired_until, {**sources.parameters, **bounds})
