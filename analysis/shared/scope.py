"""A selection resolved against a store: its range, the runs in it, and SQL conditions for its rows."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from stallscope.analysis.shared.clocks import Clock, clocks_of_wrong_hosts, on_wrong_hosts, skew_warnings
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.selection import Selection
from stallscope.common import globs, times
from stallscope.common.errors import StallscopeError
from stallscope.common.text import listed, nearest
from stallscope.schemas.ddl import moment as moment

if TYPE_CHECKING:
    from stallscope.store import Store

DEFAULT_RANGE = times.HOUR
# How far before the range a window that reaches into it can start.
LONGEST_WINDOW = times.HOUR

START_NS = "toUnixTimestamp64Nano(time)"
END_NS = f"({START_NS} + toInt64(window_ns))"


@dataclass(frozen=True)
class Scope:
    """What `resolve` returns. Its conditions hold parameters, so run them with `query`."""

    store: Store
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

    def query(self, sql: str, **parameters: Any) -> list[Row]:
        selection = self.selection
        known = {
            "since": self.since,
            "until": self.until,
            "start": self.start,
            "end": self.end,
            "hosts": list(selection.hosts),
            "host_pattern": globs.to_regex(selection.hosts),
            "comm_pattern": globs.to_regex(selection.comms),
            "cgroup_pattern": globs.to_regex(_cgroup_globs(selection)),
            "pids": list(selection.pids),
            "tids": list(selection.tids),
            "label_names": list(selection.labels),
            "label_patterns": [globs.to_regex([value]) for value in selection.labels.values()],
            "shifted_hosts": list(self.own_since),
            "shifted_since": list(self.own_since.values()),
            "true_since": self.true_since,
            "true_from": max(0, self.true_since - LONGEST_WINDOW),
            "wrong_clocks": [f"{clock.run} {clock.offset}" for clock in self.clocks if clock.skew],
            "skews": [clock.skew for clock in self.clocks if clock.skew],
            **self.bound,
            **parameters,
        }
        return self.store.query(sql, known)

    @property
    def hosts(self) -> str:
        """The condition for rows of the selected hosts and labels, at any time."""
        if not self.selection.labels:
            return self.named_hosts
        runs = f"SELECT host, run FROM health WHERE {self.collectors} AND {self.overlaps()}"
        return f"{self.named_hosts} AND (host, run) GLOBAL IN ({runs})"

    @property
    def collectors(self) -> str:
        """The same for `health`, which holds the labels itself."""
        labelled = [
            f"arrayExists((n, v) -> n = {{label_names:Array(String)}}[{index}]"
            f" AND match(v, {{label_patterns:Array(String)}}[{index}]), `labels.name`, `labels.value`)"
            for index in range(1, len(self.selection.labels) + 1)
        ]
        return " AND ".join([self.named_hosts, *labelled])

    @property
    def named_hosts(self) -> str:
        """The same, whatever their labels."""
        if any(map(globs.is_glob, self.selection.hosts)):
            return "match(host, {host_pattern:String})"
        return "host IN {hosts:Array(String)}" if self.selection.hosts else "1"

    def overlaps(self, length: str = "window_ns") -> str:
        """The condition for rows that reach into the range; `length` is their length's column."""
        end = f"{START_NS} + toInt64({length})"
        reaches = f"time >= {moment('start')} AND time < {moment('until')} AND {end} > {{since:Int64}}"
        if not self.own_since:
            return reaches
        return f"""{reaches} AND (host IN {{shifted_hosts:Array(String)}} OR time >= {moment("true_from")})
            AND {end} > transform(toString(host), {{shifted_hosts:Array(String)}},
                                  {{shifted_since:Array(Int64)}}, {{true_since:Int64}})"""

    @property
    def true_start(self) -> str:
        """A row's start in nanoseconds, less the skew of a clock that is known to be wrong."""
        if not self.clocks:
            return START_NS
        return f"""({START_NS} - transform(concat(toString(run), ' ', toString(clock_offset_ns)),
            {{wrong_clocks:Array(String)}}, {{skews:Array(Int64)}}, toInt64(0)))"""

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

    @property
    def windows(self) -> str:
        """The condition for the selected hosts' summary rows in the range."""
        return f"{self.hosts} AND {self.overlaps()}"

    @property
    def threads(self) -> str:
        """The condition for rows whose pid, tid, comm and cgroup columns pass the thread filters."""
        selection = self.selection
        conditions = {
            "pid IN {pids:Array(UInt32)}": selection.pids,
            "tid IN {tids:Array(UInt32)}": selection.tids,
            "match(comm, {comm_pattern:String})": selection.comms,
            "match(cgroup, {cgroup_pattern:String})": selection.cgroups,
        }
        return " AND ".join(sql for sql, given in conditions.items() if given) or "1"

    @property
    def limit(self) -> str:
        return f"LIMIT {self.selection.top:d}" if self.selection.top else ""

    def iso(self, ns: int) -> str:
        return times.iso_time(ns, self.selection.zone)

    def clock(self, ns: int) -> str:
        return times.format_time(ns, self.selection.zone)

    def range(self) -> Row:
        """The `range` of a report."""
        return {
            "since": self.iso(self.start),
            "until": self.iso(self.end),
            "duration_ns": self.end - self.start,
            "tz": str(self.selection.zone),
            "hosts": len(self.host_names),
            "host": self.host_names[0] if len(self.host_names) == 1 else None,
        }


def _cgroup_globs(selection: Selection) -> list[str]:
    """A cgroup stands for those below it too, and one with no leading slash may be at any depth."""
    anchored = [glob if glob.startswith(("/", "*")) else f"*/{glob}" for glob in selection.cgroups]
    return [form for glob in anchored for form in (glob.rstrip("/") or "/", f"{glob.rstrip('/')}/*")]


def resolve(store: Store, selection: Selection) -> Scope:
    """Finds the range. Raises, with the cause and the fix, if the selected hosts have no data in it."""
    scope = Scope(store, selection, until=times.LATEST if selection.until is None else selection.until)
    scope = replace(scope, clocks=_selected_clocks(scope))
    if selection.since is not None:
        scope = replace(scope, true_since=selection.since)
    elif selection.until is not None:
        scope = replace(scope, true_since=min(_last_data(scope), scope.until) - DEFAULT_RANGE)
    else:
        scope = _last_hour(scope)
    since = min([scope.true_since, *scope.own_since.values()])
    scope = replace(scope, since=since, start=max(0, since - LONGEST_WINDOW))
    hosts = scope.query(
        f"""SELECT host, min({START_NS}) AS first, max({END_NS}) AS last FROM health
            WHERE {scope.collectors} AND {scope.overlaps()} GROUP BY host ORDER BY host"""
    )
    if not hosts:
        raise _no_data(scope)
    end = max(row["last"] for row in hosts)
    return replace(
        scope,
        until=min(scope.until, end),  # or later windows would join in while the report is made
        start=min(row["first"] for row in hosts),
        end=end,
        host_names=tuple(row["host"] for row in hosts),
        host_ends={row["host"]: row["last"] for row in hosts},
    )


def _selected_clocks(scope: Scope) -> list[Clock]:
    clocks = clocks_of_wrong_hosts(scope.query, scope.named_hosts)
    if not clocks or not scope.selection.labels:
        return clocks
    labelled = scope.query(
        f"SELECT DISTINCT host, run FROM health WHERE {scope.collectors} AND host IN {{wrong:Array(String)}}",
        wrong={clock.host for clock in clocks},
    )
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
        (found,) = scope.query(
            f"""SELECT max({END_NS}) AS last FROM health
                WHERE {scope.collectors} AND time >= {moment("start")} AND time < {moment("until")}
                    AND host NOT IN {{without:Array(String)}}""",
            start=earliest,
            without=without,
        )
        if found["last"]:
            return int(found["last"])
    if without:
        return 0
    raise _no_data(scope)


def _no_data(scope: Scope) -> StallscopeError:
    selection = scope.selection
    (found,) = scope.query(
        f"SELECT min({START_NS}) AS first, max({END_NS}) AS last FROM health WHERE {scope.collectors}"
    )
    if found["last"]:
        bounds = (("since", selection.since), ("until", selection.until))
        asked = " ".join(f"{word} {scope.clock(ns)}" for word, ns in bounds if ns is not None)
        fix = (
            f"Change --since or --until: the first data is from {scope.clock(found['first'])} "
            f"and the last from {scope.clock(found['last'])}"
        )
        causes = [*selection.warnings, *skew_warnings(scope.wrong_clocks, {})]
        return StallscopeError(f"There is no data {asked} ({selection.zone})", ". ".join([*causes, fix]))
    hosts = [row["host"] for row in scope.query("SELECT DISTINCT host FROM health ORDER BY host")]
    if not hosts:
        return StallscopeError(
            "The store has no data",
            "Trace this host with `sudo stallscope record --duration 10s`, or check --store",
        )
    pairs = scope.query(
        f"""SELECT DISTINCT arrayJoin(arrayMap((n, v) -> concat(n, '=', v), `labels.name`, `labels.value`))
            AS label FROM health WHERE {scope.named_hosts} ORDER BY label"""
    )
    if not selection.labels or not scope.query(f"SELECT 1 FROM health WHERE {scope.named_hosts} LIMIT 1"):
        fix = nearest(selection.hosts[0], hosts) or f"The store has {listed(hosts, 5)}"
        return StallscopeError(f"No host matches {listed(map(repr, selection.hosts))}", fix)
    labels = [row["label"] for row in pairs]
    wanted = [f"{name}={value}" for name, value in selection.labels.items()]
    fix = f"The labels in use are {listed(labels, 10)}" if labels else "Set labels with `collect --label`"
    return StallscopeError(f"No selected host is labelled {' and '.join(wanted)}", fix)
