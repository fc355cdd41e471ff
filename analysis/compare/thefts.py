"""Who took a host's time, and which of them take less on its peers. Thieves match by folded name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

from stallscope.analysis.compare.figures import SQL, Figures
from stallscope.analysis.compare.folding import Fold, shown_name
from stallscope.analysis.compare.peers import Finding
from stallscope.analysis.compare.result import Difference
from stallscope.analysis.compare.rule import SHARES, STOLEN
from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.queries import flag
from stallscope.analysis.shared.relations import relation
from stallscope.analysis.shared.result import Row, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.schemas.services import unit_of

# Thieves are most of a store's bytes, so those of a large fleet are read from a sample of it.
MOST_PEERS = 24
LEAST_RUNNABLE_NS = SHARES.least.whole
_MOST_DIFFERENCES = 3
_LEAST_PART = 0.1  # of the host's excess over its peers

# A program is new to a host if it uses this much of a CPU, and so many times what is usual.
NEW_CPUS = 0.02
NEW_FACTOR = 5


class Thief(NamedTuple):
    kind: str
    relation: str
    folded: str


@dataclass
class StolenTime:
    runnable_ns: int
    relations: Counter[str] = field(default_factory=Counter)
    by_thief: Counter[Thief] = field(default_factory=Counter)  # from all but the host's unusual programs
    names: dict[Thief, set[str]] = field(default_factory=lambda: defaultdict(set))
    cgroups: dict[Thief, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def share(self, thief: Thief) -> float:
        return self.by_thief[thief] / max(1, self.runnable_ns)

    def described(self, thief: Thief) -> Row:
        ((cgroup, _),) = self.cgroups[thief].most_common(1)
        unit = {"unit": unit_of(cgroup) or None, "unit_name": unit_name(cgroup) or None}
        name = unit["unit_name"] if thief.kind == "throttled" else shown_name(thief.folded, self.names[thief])
        return {"kind": thief.kind, "relation": thief.relation, "name": name or thief.kind, **unit}


def sampled_peers(finding: Finding, odd: Collection[Figures]) -> list[Figures]:
    """Those that don't stand out themselves, spread evenly over the names."""
    peers = [peer for peer in finding.peers.members if peer not in odd and peer.value(STOLEN) is not None]
    count = min(len(peers), MOST_PEERS)
    return [peers[index * len(peers) // count] for index in range(count)]


def _by_scope(hosts: Iterable[Figures]) -> Iterator[tuple[Scope, dict[str, Figures]]]:
    """The range and the baseline each take a query of their own."""
    parts: dict[int, dict[str, Figures]] = defaultdict(dict)
    for host in hosts:
        parts[id(host.scope)][host.host] = host
    for part in parts.values():
        yield next(iter(part.values())).scope.on_hosts(list(part)), part


def unusual_programs(
    samples: Mapping[Figures, Sequence[Figures]], fold: Fold
) -> dict[Figures, dict[str, int]]:
    """The programs that each host runs and its peers don't, with their runnable time.

    With no thread filter a hog is a victim too, and the workload would be blamed for delaying it.
    """
    programs: dict[Figures, list[Row]] = defaultdict(list)
    cpus: dict[Figures, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for scope, hosts in _by_scope({*samples, *(peer for peers in samples.values() for peer in peers)}):
        for row in scope.query(SQL.programs):
            host = hosts[row["host"]]
            programs[host].append(row)
            cpus[host][fold(row["comm"])] += row["ran"] / host.covered.observed_ns
    found = {}
    for host, peers in samples.items():
        new = {
            name
            for name, used in cpus[host].items()
            if peers and used >= max(NEW_CPUS, NEW_FACTOR * median_low(cpus[peer][name] for peer in peers))
        }
        found[host] = {row["comm"]: row["runnable"] for row in programs[host] if fold(row["comm"]) in new}
    return found


def host_thefts(
    hosts: Iterable[Figures], fold: Fold, left_out: Mapping[Figures, Mapping[str, int]]
) -> dict[Figures, StolenTime]:
    found = {
        host: StolenTime(host.ratios[STOLEN].whole - sum(left_out.get(host, {}).values()))
        for host in hosts
        if host.totals
    }
    for scope, chosen in _by_scope(found):
        spared = [(name, comm) for name, host in chosen.items() for comm in left_out.get(host, ())]
        for row in scope.query(SQL.thefts, spared=spared, none_spared=flag(not spared)):
            stolen, kind = found[chosen[row["host"]]], row["kind"]
            related = relation(kind, row["is_own"])
            stolen.relations[related] += row["ns"]
            if row["kept_ns"]:
                # One workload's cgroup has another id on every host.
                thief = Thief(kind, related, "" if kind == "throttled" else fold(row["name"]))
                stolen.by_thief[thief] += row["kept_ns"]
                stolen.names[thief].add(row["name"])
                stolen.cgroups[thief][row["name"] if kind == "throttled" else row["place"]] += row["kept_ns"]
    return found


def differences(host: str, own: StolenTime, peers: Sequence[StolenTime]) -> list[Difference]:
    """The thieves that account for the host's excess, the largest first."""
    shares = {thief: [peer.share(thief) for peer in peers] for thief in own.by_thief} if peers else {}
    excess = {thief: own.share(thief) - median_low(others) for thief, others in shares.items()}
    least = _LEAST_PART * sum(part for part in excess.values() if part > 0)
    ranked = sorted(excess, key=lambda thief: -excess[thief])[:_MOST_DIFFERENCES]
    return [
        shaped(
            Difference,
            own.described(thief),
            host=host,
            share=own.share(thief),
            usual_share=median_low(shares[thief]),
            highest_share=max(shares[thief]),
            peers=len(peers),
        )
        for thief in ranked
        if excess[thief] > 0 and (excess[thief] >= least or thief is ranked[0])
    ]
