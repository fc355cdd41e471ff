"""Whom each host is measured against, and in what it stands out from them."""

import enum
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median_low

from stallscope.analysis.compare.figures import PLATFORM, Figures, Status
from stallscope.analysis.compare.result import Group, Platform
from stallscope.analysis.compare.rule import BLOCKED, LEAST_HOSTS, STOLEN, Key, Measure, Ratio, rule_of


class Against(enum.StrEnum):
    FLEET = "fleet"  # the host's group, itself included
    OTHER = "other host"
    BASELINE = "baseline"


@dataclass(frozen=True)
class Norm:
    usual: float
    limit: float


@dataclass(eq=False)
class Peers:
    against: Against
    members: list[Figures]
    _norms: dict[Key, Norm | None] = field(default_factory=dict)

    def norm(self, key: Key) -> Norm | None:
        if key not in self._norms:
            values = [value for member in self.members if (value := member.value(key)) is not None]
            enough = len(values) >= (LEAST_HOSTS if self.against is Against.FLEET else 1)
            self._norms[key] = Norm(median_low(values), rule_of(key).limit(values)) if enough else None
        return self._norms[key]


@dataclass(frozen=True)
class Finding:
    host: Figures
    peers: Peers
    key: Key
    ratio: Ratio
    norm: Norm


def by_group(hosts: Iterable[Figures]) -> dict[str | None, list[Figures]]:
    groups = defaultdict(list)
    for host in hosts:
        groups[host.group].append(host)
    return dict(groups)


def assign(hosts: dict[str, Figures], baseline: dict[str, Figures] | None) -> dict[str, Peers]:
    """A host that can't be trusted has no peers and is nobody's."""
    groups = by_group(host for host in hosts.values() if host.status is Status.OK)
    earlier = {name: host for name, host in (baseline or {}).items() if host.status is Status.OK}
    earlier_groups = by_group(earlier.values())
    assigned = {}
    for group, members in groups.items():
        if baseline is not None:
            # A deploy may have replaced the hosts.
            replaced = Peers(Against.BASELINE, earlier_groups.get(group, []))
            for host in members:
                own = earlier.get(host.host)
                assigned[host.host] = Peers(Against.BASELINE, [own]) if own else replaced
        elif len(members) >= LEAST_HOSTS:
            assigned |= dict.fromkeys((host.host for host in members), Peers(Against.FLEET, members))
        else:
            for host in members:
                assigned[host.host] = Peers(Against.OTHER, [other for other in members if other is not host])
    return {name: peers for name, peers in assigned.items() if peers.members}


def findings(hosts: dict[str, Figures], assigned: dict[str, Peers]) -> list[Finding]:
    """By measure, and within one the furthest past its limit first."""
    found = [finding for name, peers in assigned.items() for finding in _of_host(hosts[name], peers)]
    order = list(Measure)
    return sorted(
        found, key=lambda f: (order.index(f.key.measure), f.norm.limit - f.ratio.value, f.host.host)
    )


def _of_host(host: Figures, peers: Peers) -> list[Finding]:
    found = {}
    for key, ratio in host.ratios.items():
        rule = rule_of(key)
        if ratio.whole < rule.least.whole or ratio.part < rule.least.part or ratio.value <= rule.margin:
            continue
        if (norm := peers.norm(key)) and ratio.value > norm.limit:
            found[key] = Finding(host, peers, key, ratio, norm)
    if any(key.measure is Measure.BLOCKED and key.name for key in found):
        found.pop(BLOCKED, None)  # the reason says more
    return list(found.values())


def platform_differences(
    hosts: dict[str, Figures], baseline: dict[str, Figures] | None
) -> Iterator[Platform]:
    """Where a host differs from its own baseline, or else from most of its group."""
    earlier_groups = by_group((baseline or {}).values())
    for group, members in by_group(hosts.values()).items():
        for name in PLATFORM:
            column = f"last_{name}"
            counts = Counter(
                filter(None, (host.health[column] for host in earlier_groups.get(group, members)))
            )
            for host in members if counts else ():
                own = baseline.get(host.host) if baseline else None
                usual = own.health[column] if own else counts.most_common(1)[0][0]
                if usual and (value := host.health[column]) and value != usual:
                    yield {"host": host.host, "property": name, "value": str(value), "usual": str(usual)}


def group_rows(hosts: dict[str, Figures], outliers: set[str]) -> list[Group]:
    """A group's figure is its median host's, so one bad host does not make a bad rack."""
    rows: list[Group] = []
    for group, members in by_group(hosts.values()).items():
        shares = [
            share
            for host in members
            if host.status is Status.OK and (share := host.value(STOLEN)) is not None
        ]
        rows.append(
            {
                "group": group,
                "hosts": len(members),
                "outliers": sum(host.host in outliers for host in members),
                "stolen_share": median_low(shares) if shares else None,
                "outlier": None,
            }
        )
    measured = [(row, share) for row in rows if (share := row["stolen_share"]) is not None]
    if len(measured) >= LEAST_HOSTS:
        limit = rule_of(STOLEN).limit([share for _, share in measured])
        for row, share in measured:
            row["outlier"] = share > limit
    return sorted(rows, key=lambda row: (row["stolen_share"] is None, -(row["stolen_share"] or 0)))
