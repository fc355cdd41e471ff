"""Gathers the evidence on some threads, and ranks what cost them time, directly or through a waker."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from stallscope.cli.reports.report import Row
from stallscope.cli.reports.scope import Scope
from stallscope.cli.reports.why import blame, causes, links, stays, steal
from stallscope.cli.reports.why.blame import Blame, Chain
from stallscope.cli.reports.why.chains import Stay
from stallscope.cli.reports.why.episodes import OF_WANTED, is_stall

FULL_DETAIL = 0.99
_KSOFTIRQD = re.compile(r"ksoftirqd/(\d+)")


@dataclass
class Culprit:
    cause: Blame
    ns: int = 0
    chains: Counter[Chain] = field(default_factory=Counter)  # the part that came through wakers

    @property
    def chain(self) -> Chain:
        """The way in which it did the most harm; empty if that was directly."""
        through = self.chains.total()
        return self.chains.most_common(1)[0][0] if through > self.ns - through else ()


@dataclass
class Evidence:
    scope: Scope
    split: causes.Split
    followed: stays.Followed
    detail: dict[str, float]
    steal: list[Row] | None
    steal_ns: int | None
    culprits: list[Culprit] = field(default_factory=list)

    @property
    def lost_ns(self) -> int:
        return sum(culprit.ns for culprit in self.culprits)

    @property
    def run_ns(self) -> int:
        return self.split.total("run") - (self.steal_ns or 0)

    @property
    def elapsed_ns(self) -> int:
        """Idle threads beside a stalled one must not dilute it, so this is never more than the range."""
        return min(self.split.ns.total(), self.scope.end - self.scope.start)

    @property
    def stalled(self) -> bool:
        return is_stall(self.lost_ns, self.run_ns, self.elapsed_ns)


def gather(scope: Scope) -> Evidence:
    split = causes.split(scope)
    detail = stays.detail_shares(scope)
    followed = stays.followed(scope) if any(detail.values()) else stays.Followed({})
    cpus = steal.steal_rows(scope)
    steal_ns = None if cpus is None else 0
    if cpus:
        steal_ns = min(split.total("run"), steal.steal_in_runs(scope, min(detail.values()) >= FULL_DETAIL))
    evidence = Evidence(scope, split, followed, detail, cpus, steal_ns)
    evidence.culprits = _culprits(evidence)
    return evidence


def counts_as_stall(stay: Stay) -> bool:
    """A sleep does only if its wakers lost a good part of it: all of them lose a little."""
    return stay.row["state"] != "sleep" or stay.lost_ns >= OF_WANTED * stay.ns


def ranked(culprits: list[Culprit]) -> list[Culprit]:
    """By relation first, so that thirty small neighbours come before one middling interrupt."""
    totals: Counter[str] = Counter()
    for culprit in culprits:
        totals[culprit.cause.relation] += culprit.ns
    return sorted(
        (culprit for culprit in culprits if culprit.ns > 0),
        key=lambda c: (-totals[c.cause.relation], c.cause.kind == "other", -c.ns, c.cause.name),
    )


def of_stay(stay: Stay) -> list[Culprit]:
    found: dict[Blame, Culprit] = {}
    for (chain, cause), ns in stay.went.items():
        if cause.accusable:
            culprit = found.setdefault(cause, Culprit(cause))
            culprit.ns += ns
            culprit.chains[chain] += ns
    return ranked(list(found.values()))


def _culprits(evidence: Evidence) -> list[Culprit]:
    split = evidence.split
    lost = Counter({cause: ns for cause, ns in split.ns.items() if cause.accusable})
    lost[blame.STEAL] = evidence.steal_ns or 0
    lost += links.stuck_sends(evidence.scope, split)
    _name_softirqs(evidence.scope, lost)
    found = {cause: Culprit(cause, ns) for cause, ns in lost.items()}
    # An estimate may come out above what there is to explain, and the summaries know how much that is.
    room = Counter({cause: ns for cause, ns in split.ns.items() if cause.kind in ("sleep", "blocked")})
    for direct, inherited in _inherited(evidence.followed).items():
        scale = min(1.0, room[direct] / inherited.total())
        for (chain, cause), estimate in inherited.items():
            ns = int(estimate * scale)
            if ns and direct.accusable:
                found[direct].ns -= ns
            culprit = found.setdefault(cause, Culprit(cause))
            culprit.ns += ns
            culprit.chains[chain] += ns
    return ranked(list(found.values()))


def _inherited(followed: stays.Followed) -> dict[Blame, Counter[tuple[Chain, Blame]]]:
    """For each cause of the split, the part of it that some waker lost."""
    inherited: defaultdict[Blame, Counter[tuple[Chain, Blame]]] = defaultdict(Counter)
    for stay, weight in followed.weights.items():
        if weight and stay.cause and counts_as_stall(stay):
            for (chain, cause), ns in stay.went.items():
                if cause.accusable and len(chain) > 1 and chain[1].tid is not None:
                    inherited[stay.cause][chain, cause] += int(ns * weight)
    return inherited


def _name_softirqs(scope: Scope, lost: Counter[Blame]) -> None:
    """ksoftirqd only does what a flood of softirqs left over, so its time goes to the largest of them."""
    daemons = {
        cause: int(named[1])
        for cause in lost
        if cause.kind == "task" and (named := _KSOFTIRQD.fullmatch(cause.name))
    }
    if not daemons:
        return
    rows = scope.query(
        f"""SELECT cpu, name FROM cpu_windows
            ARRAY JOIN `irqs.kind` AS kind, `irqs.name` AS name, `irqs.total_ns` AS ns
            WHERE {scope.windows} AND host IN {{victim_hosts:Array(String)}} AND kind = 'softirq'
            GROUP BY cpu, name ORDER BY sum(ns) DESC LIMIT 1 BY cpu"""
    )
    largest = {row["cpu"]: row["name"] for row in rows}
    for cause, cpu in daemons.items():
        if cpu in largest:
            lost[Blame("softirq", largest[cpu])] += lost.pop(cause)
