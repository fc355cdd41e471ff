"""Gathers the evidence on some threads, and ranks what cost them time, directly or through a waker."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from stallscope.analysis.shared.result import Row, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame, causes, disks, sampling, steal
from stallscope.analysis.why import kernel_threads as kernel_threads
from stallscope.analysis.why import rds_sends as rds_sends
from stallscope.analysis.why.blame import Blame, Chain
from stallscope.analysis.why.chains import Interval
from stallscope.analysis.why.episodes import is_stall
from stallscope.analysis.why.result import ChainStep, Steal
from stallscope.schemas.waits import OF_WANTED

FULL_DETAIL = 0.99
STEADY_NS = 5 * 10**9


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

    def fields(self) -> Row:
        """What a verdict and a stall say of it."""
        cause = self.cause
        pid, tid = _ids(cause)
        on_waker = len(self.chain) > 1
        return {
            **{key: getattr(cause, key) for key in ("kind", "name", "relation")},
            "resource_kind": cause.resource_kind or None,
            "resource": cause.resource or None,
            "evidence": "call"
            if cause.resource_kind or (cause.kind in ("blocked", "rds") and not on_waker)
            else None,
            "culprit_host": cause.host,
            "culprit_pid": pid or None,
            "culprit_tid": tid or None,
        }

    def steps(self) -> list[ChainStep]:
        return [shaped(ChainStep, vars(step)) for step in self.chain]


@dataclass
class Evidence:
    scope: Scope
    split: causes.Split
    followed: sampling.Followed
    detail: dict[str, float]
    steal: list[Steal] | None
    steal_ns: int | None
    culprits: list[Culprit] = field(default_factory=list)
    ordinary_ns: int = 0  # blocked for I/O that nobody delayed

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

    def blind_hosts(self) -> dict[str, float]:
        """Those with neither stall records nor detail for the whole range, and the share that has detail."""
        resolving = self.scope.bound["resolving_hosts"]
        return {
            host: part for host, part in self.detail.items() if part < FULL_DETAIL and host not in resolving
        }

    @property
    def weight_ns(self) -> int:
        """A steady loss weighs what its first relation cost one thread in a few seconds."""
        first = self.culprits[0].cause.relation
        lost_ns = sum(each.ns for each in self.culprits if each.cause.relation == first)
        return lost_ns * min(STEADY_NS, self.elapsed_ns) // max(1, self.split.active_ns)

    @property
    def stalled(self) -> bool:
        """By one relation alone: small losses of several kinds add up to no culprit."""
        if not self.culprits:
            return False
        first = self.culprits[0]
        lost_ns = sum(each.ns for each in self.culprits if each.cause.relation == first.cause.relation)
        # What wakers lost is weighed against what they got done.
        useful_ns = self.run_ns + self.ordinary_ns + (_wakers_run_ns(self.followed) if first.chain else 0)
        return is_stall(lost_ns, useful_ns, self.elapsed_ns)


def gather(scope: Scope) -> Evidence:
    split = causes.split(scope)
    detail = sampling.detail_shares(scope)
    followed = sampling.followed(scope) if any(detail.values()) else sampling.Followed({})
    cpus = steal.steal_rows(scope)
    steal_ns = None if cpus is None else 0
    if cpus:
        steal_ns = min(split.total("run"), steal.steal_in_runs(scope, min(detail.values()) >= FULL_DETAIL))
    evidence = Evidence(scope, split, followed, detail, cpus, steal_ns)
    evidence.culprits = _culprits(evidence)
    return evidence


def counts_as_stall(interval: Interval) -> bool:
    """A sleep does only if its wakers lost a good part of it: all of them lose a little."""
    return interval.row["state"] != "sleep" or interval.lost_ns >= OF_WANTED * interval.ns


def of_interval(interval: Interval) -> list[Culprit]:
    return _ranked(
        Culprit(cause, ns, Counter({chain: ns}))
        for (chain, cause), ns in interval.went.items()
        if cause.accusable
    )


def _ranked(parts: Iterable[Culprit]) -> list[Culprit]:
    """Tasks of one name and cgroup are one culprit, however many pids they go by.

    Relations are ranked first, so that thirty small neighbours come before one middling interrupt.
    """
    found: dict[Blame, Culprit] = {}
    totals: Counter[str] = Counter()
    for part in sorted((part for part in parts if part.ns > 0), key=lambda part: -part.ns):
        culprit = found.setdefault(part.cause.anonymous(), Culprit(part.cause))
        if culprit.cause.tid != part.cause.tid or culprit.cause.pid != part.cause.pid:
            pid = part.cause.pid if culprit.cause.pid == part.cause.pid else None
            culprit.cause = replace(culprit.cause, pid=pid, tid=None, largest=_ids(culprit.cause))
        culprit.ns += part.ns
        culprit.chains += part.chains
        totals[part.cause.relation] += part.ns
    return sorted(
        found.values(),
        key=lambda c: (-totals[c.cause.relation], c.cause.kind == "other", -c.ns, c.cause.name),
    )


def _ids(cause: Blame) -> tuple[int, int]:
    return cause.largest if cause.largest[0] else (cause.pid or 0, cause.tid or 0)


def _culprits(evidence: Evidence) -> list[Culprit]:
    split = evidence.split
    lost = Counter({cause: ns for cause, ns in split.ns.items() if cause.accusable})
    lost[blame.STEAL] = evidence.steal_ns or 0
    lost += rds_sends.stuck_sends(evidence.scope, split)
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
    refined = []
    for cause, parts in disks.refined(evidence.scope, split).items():
        left = found.pop(cause).ns
        refined += [Culprit(part, ns * left // split.ns[cause]) for part, ns in parts.items()]
        evidence.ordinary_ns += left - parts.total() * left // split.ns[cause]
    better = kernel_threads.better_names(evidence.scope, list(found), any(evidence.detail.values()))
    return _ranked([*refined, *(replace(part, cause=better.get(c, c)) for c, part in found.items())])


def _wakers_run_ns(followed: sampling.Followed) -> int:
    return int(
        sum(
            ns * weight
            for interval, weight in followed.weights.items()
            for (_, cause), ns in interval.went.items()
            if cause == blame.RUNNING
        )
    )


def _inherited(followed: sampling.Followed) -> dict[Blame, Counter[tuple[Chain, Blame]]]:
    """For each cause of the split, the part of it that some waker lost."""
    inherited: defaultdict[Blame, Counter[tuple[Chain, Blame]]] = defaultdict(Counter)
    for interval, weight in followed.weights.items():
        if weight and interval.cause and counts_as_stall(interval):
            for (chain, cause), ns in interval.went.items():
                if cause.accusable and len(chain) > 1 and chain[1].state not in ("irq", "softirq"):
                    inherited[interval.cause][chain, cause] += int(ns * weight)
    return inherited
