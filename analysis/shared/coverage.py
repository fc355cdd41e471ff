"""What the store knows about how well each selected host was observed in the range."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC

from stallscope.analysis.shared.clocks import NOTABLE_SKEW
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import END_NS, LONGEST_WINDOW, START_NS, Scope, moment
from stallscope.common import times
from stallscope.schemas.columns import Tier

SPOOL_LOSSES = {"spool_summary": Tier.SUMMARY, "spool_detail": Tier.DETAIL}


@dataclass
class Coverage:
    first: int  # UTC nanoseconds
    last: int
    window_ns: int = 0  # the longest
    observed_ns: int = 0
    gaps: list[tuple[int, int]] = field(default_factory=list)  # between `first` and `last`
    losses: Counter[tuple[str, str]] = field(default_factory=Counter)  # by probe and name
    probe_sets: list[dict[str, tuple[str, str]]] = field(default_factory=list)  # name to state and reason
    sequence_gaps: Counter[Tier] = field(default_factory=Counter)
    skew_ns: int = 0  # of its clock, by its batches in the range

    @property
    def lost_events(self) -> int:
        return sum(count for (_, name), count in self.losses.items() if name not in SPOOL_LOSSES)

    def lost_batches(self, tier: Tier) -> int:
        # A batch that a full spool dropped also leaves a gap in the sequence.
        dropped = sum(count for (_, name), count in self.losses.items() if SPOOL_LOSSES.get(name) is tier)
        return max(dropped, self.sequence_gaps[tier])


def coverage(scope: Scope) -> dict[str, Coverage]:
    hosts: dict[str, Coverage] = {}
    for run in _runs(scope):
        host = hosts.setdefault(run["host"], Coverage(run["first"], run["first"]))
        if run["first"] > host.last:
            host.gaps.append((host.last, run["first"]))
        host.gaps += [(ended, ended + length) for ended, length in run["gaps"]]
        host.last = max(host.last, run["last"])
        host.window_ns = max(host.window_ns, run["longest"])
        host.observed_ns += run["observed"]
        for key, count in zip(*run["lost"], strict=True):
            probe, _, name = key.partition(" ")
            host.losses[probe, name] += count
        for names, states, reasons in run["probe_sets"]:
            host.probe_sets.append(dict(zip(names, zip(states, reasons, strict=True), strict=True)))
    for row in _deliveries(scope):
        if found := hosts.get(row["host"]):
            found.sequence_gaps[Tier(row["tier"])] += max(0, row["missing"])
            found.skew_ns = max(found.skew_ns, row["skew"], key=abs)
    return hosts


def _runs(scope: Scope) -> list[Row]:
    # Gaps are measured on the monotonic clock, so a step of the wall clock is none.
    return scope.query(
        f"""WITH arraySort(groupArray(({START_NS} - clock_offset_ns, toInt64(window_ns), {END_NS}))) AS w
            SELECT host, min({START_NS}) AS first, max({END_NS}) AS last,
                max(window_ns) AS longest, sum(window_ns) AS observed,
                arrayFilter(gap -> gap.2 > 0,
                    arrayMap((a, b) -> (a.3, b.1 - a.1 - a.2), arrayPopBack(w), arrayPopFront(w))) AS gaps,
                sumMap(arrayMap((p, n) -> concat(p, ' ', n), `losses.probe`, `losses.name`), `losses.count`)
                    AS lost,
                groupUniqArray((`probes.name`, `probes.state`, `probes.reason`)) AS probe_sets
            FROM health WHERE {scope.collectors} AND {scope.overlaps()}
            GROUP BY host, run ORDER BY host, first"""
    )


def _deliveries(scope: Scope) -> list[Row]:
    """Batches missing between those in the range or just before the first of them, and notable skews."""
    return scope.query(
        f"""WITH b.end > {moment("since")} AS inside,
                -- Earlier batches may have expired, unless the run's first is among those read here.
                if(tier = 'summary' AND min(time) <= any(r.first), -1, min(sequence) - 1) AS origin,
                greatest(origin, maxIf(sequence + 1, NOT inside) - 1) AS before
            SELECT host, tier, toInt64(maxIf(sequence, inside)) - before - countIf(inside) AS missing,
                -- Time in transit only ever lowers it.
                ifNull(maxIf(toUnixTimestamp64Nano(sent) - toUnixTimestamp64Nano(received),
                             inside AND tier = 'summary'), 0) AS skew
            FROM (SELECT host, run, tier, toInt64(sequence) AS sequence, time, `end`, sent, received
                  FROM batches WHERE {scope.hosts} AND time >= {moment("earliest")}
                      AND time < {moment("end")}) AS b
            INNER JOIN runs AS r USING (host, run)
            GROUP BY host, run, tier
            HAVING countIf(inside) > 0 AND (missing > 0 OR abs(skew) > {{notable:Int64}})""",
        notable=NOTABLE_SKEW,
        earliest=max(0, scope.start - LONGEST_WINDOW),
    )


def overlapping_hosts(scope: Scope) -> tuple[list[str], list[str]]:
    """Hosts under whose name some times of the range were recorded twice.

    First those where two runs were live at once, so that the store shows only the earlier; then the others.
    """
    rows = scope.query(
        f"""SELECT host,
                max(hidden_until > first AND least(last, hidden_until) > {moment("start")}) AS hidden,
                max(least(last, covered) > addSeconds(hidden_until, 1)
                    AND least(last, covered) > {moment("start")}) AS shown
            FROM (SELECT host, first, last, hidden_until, max(last) OVER (PARTITION BY host
                      ORDER BY first, run ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered
                  FROM clocks WHERE host IN {{present:Array(String)}})
            WHERE first < {moment("end")} GROUP BY host HAVING hidden OR shown ORDER BY host""",
        present=scope.host_names,
    )
    return [row["host"] for row in rows if row["hidden"]], [row["host"] for row in rows if row["shown"]]


_LATEST = ("kernel", "machine", "cpus", "version", "source", "detail", "last", "window_ns")
_LATEST_LISTS = ("probes.name", "probes.state", "probes.reason", "labels.name", "labels.value")


def latest_health(scope: Scope, condition: str, **parameters: object) -> dict[str, Row]:
    """Each selected host's last health row among those that meet the condition, with its end as `seen`."""
    columns = (*_LATEST, *_LATEST_LISTS)
    quoted = ", ".join(f"`{column}`" for column in columns)
    rows = scope.query(
        f"""SELECT host, argMax({END_NS}, {scope.true_start}) AS seen,
                argMax(({quoted}), {scope.true_start}) AS latest
            FROM health WHERE {scope.collectors} AND {condition} GROUP BY host ORDER BY host""",
        **parameters,
    )
    return {row["host"]: dict(zip(columns, row["latest"], strict=True), seen=row["seen"]) for row in rows}


def absent_hosts(scope: Scope, seen_since: int = 0) -> dict[str, Row]:
    """The last health row of each selected host that reported before the range but not in it."""
    absent = scope.query(
        f"""SELECT host, least(toUnixTimestamp64Nano(max(last)), {{start:Int64}}) AS seen FROM runs
            WHERE {scope.named_hosts} AND host NOT IN {{present:Array(String)}} AND first < {moment("start")}
            GROUP BY host HAVING seen >= {{seen_since:Int64}}""",
        present=scope.host_names,
        seen_since=seen_since,
    )
    if not absent:
        return {}
    # Only the day or two in which each fell silent are read.
    days = {(row["host"], max(0, row["seen"] // times.DAY - back)) for row in absent for back in (0, 1)}
    condition = f"(host, toDate(time)) IN {{days:Array(Tuple(String, Date))}} AND time < {moment('start')}"
    dates = [(host, times.iso_time(day * times.DAY, UTC)[:10]) for host, day in days]
    return latest_health(scope, condition, days=dates)
