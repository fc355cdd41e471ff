"""A selection resolved against a store: its range, its hosts, and the parameters of its queries."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from stallscope.analysis.shared import containers
from stallscope.analysis.shared.clocks import WRONG_BY, Clock, on_wrong_hosts, skew_warnings, stored_clocks
from stallscope.analysis.shared.queries import Queries, Sql, parts_of, unless
from stallscope.analysis.shared.result import Range, Row
from stallscope.analysis.shared.selection import Selection, Source
from stallscope.analysis.shared.sources import (
    FINE_NS,
    ROWS_ONLY,
    Needs,
    Sources,
    ceil_to,
    choose,
    floor_to,
    within,
)
from stallscope.common import globs, times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed, nearest
from stallscope.common.times import sql_time

SQL, PARTS = Queries(__package__), parts_of(__package__)

DEFAULT_RANGE = times.HOUR
# How far before the range a window that reaches into it can start.
LONGEST_WINDOW = times.HOUR
# A sleeping thread's row in thread_lives is repeated at least hourly.
_LIVES_REACH = times.HOUR + LONGEST_WINDOW
_MOST_CONTAINED = 20_000
_NO_LIMIT = 2**40
_OF_NAMES = {"thread_totals": SQL.name_totals, "victim": PARTS["threads"], "candidate": PARTS["threads"]}


class NoData(StallscopeError):
    """The selected hosts have data, but none in the range."""


class Queryable(Protocol):
    """All that most reports need of a store. Importing that would slow their help."""

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[Row]: ...


@dataclass(frozen=True)
class Scope:
    """What `resolve` returns. sql/parts.sql has the conditions that it gives to every query."""

    store: Queryable
    selection: Selection
    since: int = 0  # as asked for, but `until` is never after `end`
    until: int = times.LATEST
    start: int = 0  # as covered by the windows that overlap that
    end: int = times.LATEST
    host_names: tuple[str, ...] = ()  # the selected hosts with data in the range
    bound: Mapping[str, Any] = field(default_factory=dict)  # more parameters for every query
    clocks: Sequence[Clock] = ()  # of the selected hosts that have had a wrong one
    # The default range is each host's last hour by its own clock, and `since` is then the earliest start.
    true_since: int = 0
    own_since: Mapping[str, int] = field(default_factory=dict)  # for hosts whose clock is wrong
    host_ends: Mapping[str, int] = field(default_factory=dict)
    sources: Sources = field(default_factory=Sources)
    contained: Sequence[int] = ()  # hashes of the cgroups that the filters on pods and containers select

    def query(self, sql: Sql, **given: Any) -> list[Row]:
        parameters = {**PARTS, **self._range_parameters(), **self._filter_parameters()}
        parameters |= {**self.sources.parameters, **self.bound, **given}
        return self.store.query(self.sources.applied(sql.expanded(parameters)), parameters)

    @property
    def by_name(self) -> bool:
        """Whether rollups are read, in which the threads of one name and cgroup are one."""
        return bool(self.sources.grain_ns)

    def of_rows(self) -> Scope:
        return replace(self, sources=Sources(expired_until=self.sources.expired_until))

    def of_rollups(self, since: int, until: int) -> Scope:
        """Those of another range, which is widened to whole periods."""
        since, until = floor_to(since, FINE_NS), ceil_to(until, FINE_NS)
        scope = replace(self.of_rows(), since=since, until=until, start=since, end=until, true_since=since)
        sources = choose(scope.query, Source.ROLLUPS, Needs(times.HOUR), since, until)
        return replace(scope, sources=within(sources, since, until))

    def binding(self, **parameters: Any) -> Scope:
        return replace(self, bound={**self.bound, **parameters})

    def on_hosts(self, hosts: Collection[str]) -> Scope:
        """By their exact names, in place of those that --host gave."""
        return self.binding(named_hosts=PARTS["host_listed"], host_names=hosts)

    def _range_parameters(self) -> dict[str, Any]:
        edges = {"since": self.since, "until": self.until, "start": self.start, "end": self.end}
        skewed = [clock for clock in self.clocks if clock.skew]
        return {
            **edges,
            **{f"{name}_time": sql_time(ns) for name, ns in edges.items()},
            # A rollup's time is its period's, even if the run began later.
            "reach_time": sql_time(floor_to(self.start, self.sources.grain_ns or 1)),
            "lives_time": sql_time(self.start - _LIVES_REACH),
            "shifted_hosts": list(self.own_since),
            "shifted_since": list(self.own_since.values()),
            "true_since": self.true_since,
            "true_start_time": sql_time(self.true_since - LONGEST_WINDOW),
            "wrong_clocks": [f"{clock.run} {clock.offset}" for clock in skewed],
            "skews": [clock.skew for clock in skewed],
            **({} if self.own_since else {"host_since": self.since}),
            **({} if skewed else {"skew": 0}),
            **unless(shifted_or_recent=self.own_since),
        }

    def _filter_parameters(self) -> dict[str, Any]:
        chosen = self.selection
        globbed = any(map(globs.is_glob, chosen.hosts))
        filters = {
            "pid_listed": chosen.pids,
            "tid_listed": chosen.tids,
            "comm_matches": chosen.comms,
            "cgroup_matches": chosen.cgroups or chosen.names_containers,
            "path_matches": chosen.cgroups,
            "contained": chosen.names_containers,
        }
        return {
            "host_names": chosen.hosts,
            "host_pattern": globs.to_regex(chosen.hosts),
            "label_names": list(chosen.labels),
            "label_patterns": [globs.to_regex([value]) for value in chosen.labels.values()],
            "pids": chosen.pids,
            "tids": chosen.tids,
            "comm_pattern": globs.to_regex(chosen.comms),
            "cgroup_pattern": globs.to_regex(_cgroup_globs(chosen)),
            "contained_ids": self.contained,
            "top": chosen.top or _NO_LIMIT,
            **{name: getattr(SQL, name) for name in ("matching_threads", "observed_spans", "thread_totals")},
            **unless(host_listed=chosen.hosts and not globbed, host_matches=globbed),
            **unless(labelled=chosen.labels, labelled_run=chosen.labels),
            **unless(**filters, **{f"thief_{name}": values for name, values in filters.items()}),
            **unless(victim=chosen.filters_threads, candidate=chosen.filters_threads),
            **(_OF_NAMES if self.by_name else {}),
            **({} if chosen.filters_threads else {"own": Sql("{same_program:Bool}")}),
        }

    @property
    def wrong_clocks(self) -> list[Clock]:
        """Those that touch the range."""
        until = times.LATEST if self.selection.until is None else self.selection.until
        return [clock for clock in self.clocks if clock.skew and clock.touches(self.true_since, until)]

    def end_for(self, host: str) -> int:
        """Where the range ends for this host. Another's wrong clock does not move that."""
        wrong = {clock.host for clock in self.wrong_clocks}
        if not wrong:
            return self.end
        if host in wrong:
            return self.host_ends.get(host, self.end)
        return max((end for name, end in self.host_ends.items() if name not in wrong), default=self.end)

    def expiry_warnings(self) -> list[str]:
        if self.by_name or not self.sources.expired_until:
            return []
        until = self.clock(min(self.sources.expired_until, self.until))
        return [f"Rows from before {until} have expired, and what rollups keep of that time is left out here"]

    def iso(self, ns: int) -> str:
        return times.iso_time(ns, self.selection.zone)

    def clock(self, ns: int) -> str:
        return times.format_time(ns, self.selection.zone)

    def span(self, start: int, end: int) -> str:
        """For --since, widened to whole seconds."""
        return f"{self.iso(floor_to(start, times.SECOND))}..{self.iso(ceil_to(end + 1, times.SECOND))}"

    def range(self) -> Range:
        return {
            "since": self.iso(self.start),
            "until": self.iso(self.end),
            "duration_ns": self.end - self.start,
            "tz": str(self.selection.zone),
            "hosts": len(self.host_names),
            "host": self.host_names[0] if len(self.host_names) == 1 else None,
            "source": self.sources.name,
        }


def _cgroup_globs(selection: Selection) -> list[str]:
    """A cgroup stands for those below it too, and one with no leading slash may be at any depth."""
    anchored = [glob if glob.startswith(("/", "*")) else f"*/{glob}" for glob in selection.cgroups]
    return [form for glob in anchored for form in (glob.rstrip("/") or "/", f"{glob.rstrip('/')}/*")]


def resolve(store: Queryable, selection: Selection, needs: Needs = ROWS_ONLY) -> Scope:
    """Finds the range. Raises, with the cause and the fix, if the selected hosts have no data in it."""
    scope = Scope(store, selection, until=times.LATEST if selection.until is None else selection.until)
    scope = replace(scope, clocks=_selected_clocks(scope))
    if selection.since is not None:
        scope = replace(scope, true_since=selection.since)
    elif selection.until is not None:
        scope = replace(scope, true_since=min(_last_data(scope), scope.until) - DEFAULT_RANGE)
    else:
        scope = _last_hour(scope)
    scope = _with_sources(scope, needs)
    since = min([scope.true_since, *scope.own_since.values()])
    scope = replace(scope, since=since, start=max(0, since - LONGEST_WINDOW))
    hosts = scope.query(SQL.hosts_in_range)
    if not hosts:
        raise _no_data(scope)
    end = max(row["last"] for row in hosts)
    scope = replace(
        scope,
        until=min(scope.until, end),  # or later windows would join in while the report is made
        start=min(row["first"] for row in hosts),
        end=end,
        host_names=tuple(row["host"] for row in hosts),
        host_ends={row["host"]: row["last"] for row in hosts},
    )
    containers.cover(scope.start, scope.end)
    return replace(scope, contained=_contained(scope)) if selection.names_containers else scope


def _contained(scope: Scope) -> list[int]:
    chosen = scope.selection
    filters = {"namespaces": chosen.namespaces, "pods": chosen.pods, "containers": chosen.containers}
    patterns = {name: globs.to_regex(given) if given else "" for name, given in filters.items()}
    rows = scope.query(
        SQL.contained, **patterns, **containers.reach(scope.start, scope.end), most=_MOST_CONTAINED + 1
    )
    if len(rows) > _MOST_CONTAINED:
        raise UsageError(
            f"More than {_MOST_CONTAINED:,} containers match",
            "Narrow it with --host, --pod or a shorter range",
        )
    return [row["id"] for row in rows]


def _with_sources(scope: Scope, needs: Needs) -> Scope:
    selection, since, until = scope.selection, scope.true_since, scope.until
    needs = replace(needs, coarsest_ns=0) if selection.names_ids else needs
    if selection.source is Source.ROLLUPS and not needs.coarsest_ns:
        raise UsageError(
            "Rollups can't answer this: they have no windows, and keep threads by name", "Drop --source"
        )
    sources = choose(
        scope.query, selection.source, needs, max(0, min([since, *scope.own_since.values()])), until
    )
    if not sources.grain_ns:
        return replace(scope, sources=sources)
    # A range takes in whole periods where their rows are gone, or where its start is not exact.
    if selection.since is None or selection.is_rough or not sources.has_rows_from(since):
        since = floor_to(since, FINE_NS)
    if not sources.has_rows_from(until - 1):
        until = ceil_to(until, FINE_NS)
    latest = max([since, *scope.own_since.values()])
    return replace(scope, true_since=since, until=until, sources=within(sources, latest, until))


def _selected_clocks(scope: Scope) -> list[Clock]:
    now = time.time_ns()
    clocks = stored_clocks(scope.query(SQL.doubtful_clocks, wrong=WRONG_BY, now=now), now)
    if not clocks or not scope.selection.labels:
        return clocks
    labelled = scope.query(SQL.labelled_runs, among={clock.host for clock in clocks})
    runs = {(row["host"], row["run"]) for row in labelled}
    return on_wrong_hosts([clock for clock in clocks if (clock.host, clock.run) in runs])


def _last_hour(scope: Scope) -> Scope:
    """The hour up to the last data by the true time, so that no wrong clock pushes a host out of it."""
    wrong = sorted({clock.host for clock in scope.clocks})
    ends = [clock.last - clock.skew for clock in scope.clocks]
    since = max([_last_data(scope, without=wrong), *ends]) - DEFAULT_RANGE
    own_since = {}
    for host in wrong:
        clocks = [clock for clock in scope.clocks if clock.host == host]
        inside = [clock.skew for clock in clocks if clock.last - clock.skew > since]
        if shift := min(inside, default=max(0, *(clock.skew for clock in clocks))):
            own_since[host] = since + shift
    return replace(scope, true_since=since, own_since=own_since)


def _last_data(scope: Scope, without: Sequence[str] = ()) -> int:
    # A live fleet has data in the last hours, which spares reading months of history.
    for earliest in (max(0, min(scope.until, time.time_ns()) - 2 * times.HOUR), 0):
        found = _extent(scope, earliest, scope.until, without)
        if found["last"]:
            return int(found["last"])
    if without:
        return 0
    raise _no_data(scope)


def _extent(scope: Scope, since: int, until: int, without: Sequence[str] = ()) -> Row:
    asked = {"from_time": sql_time(since), "to_time": sql_time(until), "without": without}
    return scope.of_rows().query(SQL.extent, **asked)[0]


def _no_data(scope: Scope) -> StallscopeError:
    selection, found = scope.selection, _extent(scope, 0, times.LATEST)
    if found["last"]:
        bounds = (("since", selection.since), ("until", selection.until))
        asked = " ".join(f"{word} {scope.clock(ns)}" for word, ns in bounds if ns is not None)
        fix = (
            f"Change {selection.range_flags}: the first data is from {scope.clock(found['first'])} "
            f"and the last from {scope.clock(found['last'])}"
        )
        causes = [*selection.warnings, *scope.expiry_warnings(), *skew_warnings(scope.wrong_clocks, {})]
        return NoData(f"There is no data {asked} ({selection.zone})", ". ".join([*causes, fix]))
    stored = scope.of_rows().query(SQL.all_labels)
    if not stored:
        return StallscopeError(
            "The store has no data",
            "Trace this host with `sudo stallscope record --duration 10s`, or check --store",
        )
    hosts, named = [row["host"] for row in stored], [row for row in stored if row["named"]]
    if not selection.labels or not named:
        fix = nearest(selection.hosts[0], hosts) or f"The store has {listed(hosts, 5)}"
        return StallscopeError(f"No host matches {listed(map(repr, selection.hosts))}", fix)
    labels = sorted({pair for row in named for pair in row["pairs"]})
    wanted = [f"{name}={value}" for name, value in selection.labels.items()]
    fix = f"The labels in use are {listed(labels, 10)}" if labels else "Set labels with `collect --label`"
    return StallscopeError(f"No selected host is labelled {' and '.join(wanted)}", fix)
