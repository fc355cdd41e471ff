"""What the store knows about how well each selected host was observed in the range."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC

from stallscope.analysis.shared.clocks import NOTABLE_SKEW
from stallscope.analysis.shared.queries import FALSE, TRUE
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import LONGEST_WINDOW, SQL, Scope
from stallscope.common import times
from stallscope.common.background import alongside
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.health import ProbeStatus

SPOOL_LOSSES = {"spool_summary": Tier.SUMMARY, "spool_detail": Tier.DETAIL}


@dataclass
class Coverage:
    first: int  # UTC nanoseconds
    last: int
    window_ns: int = 0  # the longest
    observed_ns: int = 0
    gaps: list[tuple[int, int]] = field(default_factory=list)  # between `first` and `last`
    losses: Counter[tuple[str, str]] = field(default_factory=Counter)  # by probe and name
    probe_sets: list[dict[str, ProbeStatus]] = field(default_factory=list)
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
    from_time = times.sql_time(scope.start - LONGEST_WINDOW)
    missing = alongside(lambda: scope.query(SQL.missing_batches, notable=NOTABLE_SKEW, from_time=from_time))
    hosts: dict[str, Coverage] = {}
    for run in scope.query(SQL.run_coverage):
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
            host.probe_sets.append(dict(zip(names, map(ProbeStatus, states, reasons), strict=True)))
    for row in missing.result():
        if found := hosts.get(row["host"]):
            found.sequence_gaps[Tier(row["tier"])] += max(0, row["missing"])
            found.skew_ns = max(found.skew_ns, row["skew"], key=abs)
    return hosts


def overlapping_hosts(scope: Scope) -> tuple[list[str], list[str]]:
    """Hosts under whose name some times of the range were recorded twice.

    First those where two runs were live at once, so that the store shows only the earlier; then the others.
    """
    rows = scope.query(SQL.overlapping_runs, present=scope.host_names)
    return [row["host"] for row in rows if row["hidden"]], [row["host"] for row in rows if row["shown"]]


_LATEST = ("kernel", "machine", "cpus", "version", "source", "detail", "last", "window_ns")
_LATEST_LISTS = ("probes.name", "probes.state", "probes.reason", "labels.name", "labels.value")


def latest_health(scope: Scope, days: Sequence[tuple[str, str]] = ()) -> dict[str, Row]:
    """Each selected host's last health row in the range or on its given days, with its end as `seen`."""
    columns, before = (*_LATEST, *_LATEST_LISTS), {"any_day": FALSE, "in_range": TRUE}
    rows = scope.of_rows().query(SQL.latest_health, days=days, **(before if days else {"any_day": TRUE}))
    return {row["host"]: dict(zip(columns, row["latest"], strict=True), seen=row["seen"]) for row in rows}


def absent_hosts(scope: Scope, seen_since: int = 0) -> dict[str, Row]:
    """The last health row of each selected host that reported before the range but not in it."""
    absent = scope.query(SQL.absent_hosts, present=scope.host_names, seen_since=seen_since)
    if not absent:
        return {}
    # Only the day or two in which each fell silent are read.
    days = {(row["host"], max(0, row["seen"] // times.DAY - back)) for row in absent for back in (0, 1)}
    return latest_health(scope, [(host, times.iso_time(day * times.DAY, UTC)[:10]) for host, day in days])
