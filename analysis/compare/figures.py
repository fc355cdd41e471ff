"""Each host's totals over a range, and whether they can be trusted."""

import enum
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import median_low

from stallscope.analysis.compare.folding import Fold
from stallscope.analysis.compare.rule import BLOCKED, STEAL, STOLEN, Key, Measure, Ratio, rule_of
from stallscope.analysis.shared.coverage import SPOOL_LOSSES, Coverage, coverage
from stallscope.analysis.shared.queries import Queries
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.common.background import alongside, in_pairs
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.health import ProbeStatus
from stallscope.schemas.tables.stacks import NoStack

SQL = Queries(__package__)
PLATFORM = ("kernel", "cpus", "machine")

_UNEXPLAINED = frozenset(NoStack)
_MOST_LOST = 0.1
_LEAST_OBSERVED = 0.1  # of the median host's time


class Status(enum.StrEnum):
    OK = "ok"
    NO_THREADS = "no threads"
    LITTLE_DATA = "little data"
    LOSSY = "lossy"


@dataclass(eq=False)
class Figures:
    host: str
    scope: Scope
    covered: Coverage
    health: Row
    totals: Row = field(default_factory=dict)  # of the workload; empty if none of it was awake
    ratios: dict[Key, Ratio] = field(default_factory=dict)
    names: dict[Key, set[str]] = field(default_factory=lambda: defaultdict(set))  # before folding
    has_reasons: bool = False
    status: Status = Status.OK

    @property
    def group(self) -> str | None:
        return str(self.health["label"]) or None

    def value(self, key: Key) -> float | None:
        """None if it was not measured here, or over too little time to compare."""
        ratio = self.ratios.get(key)
        if ratio is None and key.measure is Measure.BLOCKED and self.has_reasons:
            ratio = Ratio(0, self.ratios[BLOCKED].whole)
        return ratio.value if ratio and ratio.whole >= rule_of(key).least.whole else None

    def share(self, key: Key) -> float | None:
        ratio = self.ratios.get(key)
        return ratio.value if ratio and ratio.whole else None

    def always_had(self, probe: str) -> bool:
        return all(states.get(probe, ProbeStatus()).active for states in self.covered.probe_sets)


def gather(scope: Scope, fold: Fold, label: str | None) -> dict[str, Figures]:
    small_tables = alongside(lambda: (coverage(scope), scope.query(SQL.platforms, group_by=label or "")))
    totals = in_pairs(scope.query, (SQL.workload, SQL.reasons, SQL.steal, SQL.workqueues))
    covered, health = small_tables.result()
    hosts = {
        row["host"]: Figures(row["host"], scope, covered[row["host"]], row)
        for row in health
        if row["host"] in covered  # a host's first batch can arrive between two queries
    }
    adders: list[Callable[[Figures, Row], None]] = [_add_workload, _add_reason, _add_steal]
    adders.append(partial(_add_workqueue, fold=fold))
    for add, rows in zip(adders, totals, strict=True):
        for row in rows:
            if row["host"] in hosts:
                add(hosts[row["host"]], row)
    usual_ns = median_low(host.covered.observed_ns for host in hosts.values())
    for host in hosts.values():
        host.status = _status(host, usual_ns)
    return hosts


def _add_workload(host: Figures, row: Row) -> None:
    stolen = row["waited"] + (row["interrupted"] or 0)
    host.totals = row
    host.ratios[STOLEN] = Ratio(stolen, stolen + row["ran"])
    host.ratios[BLOCKED] = Ratio(row["blocked"], row["blocked"] + stolen + row["ran"])
    host.has_reasons = host.always_had("stacks")


def _add_reason(host: Figures, row: Row) -> None:
    if host.has_reasons and row["reason"] not in _UNEXPLAINED:
        whole = host.ratios[BLOCKED].whole
        host.ratios[Key(Measure.BLOCKED, row["reason"])] = Ratio(min(row["ns"], whole), whole)


def _add_steal(host: Figures, row: Row) -> None:
    host.ratios[STEAL] = Ratio(min(row["stolen"], row["measured"]), row["measured"])


def _add_workqueue(host: Figures, row: Row, fold: Fold) -> None:
    key = Key(Measure.WORKQUEUE, fold(row["workqueue"]))
    ns, items = host.ratios.get(key, (0, 0))
    host.ratios[key] = Ratio(ns + row["ns"], items + row["items"])
    host.names[key].add(row["workqueue"])


def _status(host: Figures, usual_ns: int) -> Status:
    covered = host.covered
    lost_events = sum(
        count
        for (probe, how), count in covered.losses.items()
        if probe in ("sched", "collector") and how not in SPOOL_LOSSES
    )
    losses = [
        (lost_events, host.health["accounted"]),
        (covered.lost_batches(Tier.SUMMARY), host.health["windows"]),
    ]
    if host.totals:  # against sleep too, since that is what most of a quiet thread's unknown time was
        losses.append((host.totals["unknown"], host.ratios[BLOCKED].whole + host.totals["slept"]))
    if any(lost > _MOST_LOST * (lost + kept) for lost, kept in losses):
        return Status.LOSSY
    if not host.totals:
        return Status.NO_THREADS
    if host.value(BLOCKED) is None or covered.observed_ns < _LEAST_OBSERVED * usual_ns:
        return Status.LITTLE_DATA
    return Status.OK
