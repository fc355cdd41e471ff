"""What changed for one workload since the baseline: which part of its time, to what, and since when."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stallscope.analysis.compare.figures import SQL, Figures, Status
from stallscope.analysis.compare.folding import Fold, shown_name
from stallscope.analysis.compare.result import Change, Part, thief_phrase
from stallscope.analysis.compare.rule import SHARES, Ratio, Rule
from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.queries import TRUE, Sql
from stallscope.analysis.shared.relations import relation
from stallscope.analysis.shared.scope import Scope, resolve
from stallscope.analysis.shared.sources import ANY_GRAIN, FINE_NS
from stallscope.common import times
from stallscope.common.units import percent
from stallscope.schemas.waits import Resource

PARTS = ("run", "wait", "irq", "blocked", "stalled sleep")
_RULE: Rule = replace(SHARES, margin=0.02)
_MOST_STEPS = 200
_MOST_DATED, _MOST_LOOKED_INTO = 8, 3  # changes; the latter a second time, in finer steps
_SLEPT_ON = {
    Resource.FILE_LOCK: "file locks",
    Resource.FUTEX: "futexes",
    Resource.SOCKET: "sockets",
    Resource.PIPE: "pipes",
}
_NAMED_THIEVES = Sql("thief_name IN {thief_names:Array(String)}")


class Cause(NamedTuple):
    part: str
    kind: str
    relation: str
    folded: str


@dataclass
class Spent:
    parts: Counter[str] = field(default_factory=Counter)
    causes: Counter[Cause] = field(default_factory=Counter)

    def ratio(self, cause: Cause) -> Ratio:
        return Ratio(self.causes[cause], max(1, self.parts.total()))


class _Reader:
    """Remembers the names behind each folded one."""

    def __init__(self, fold: Fold) -> None:
        self._fold = fold
        self.names: defaultdict[Cause, set[str]] = defaultdict(set)

    def steps(self, scope: Scope, step_ns: int, only: Collection[Cause] = ()) -> dict[int, Spent]:
        found: defaultdict[int, Spent] = defaultdict(Spent)
        chosen = {name for cause in only for name in self.names[cause]}
        asked = {"wanted_thief": _NAMED_THIEVES if only else TRUE, "thief_names": chosen}
        for row in scope.query(SQL.lost_by_cause, step=step_ns, slept_on=list(_SLEPT_ON), **asked):
            spent, kind = found[row["step"]], row["kind"]
            if row["part"] == "total":
                spent.parts.update(dict(zip(PARTS, row["ns"], strict=False)))
                continue
            # One workload's cgroup has another id on every host.
            folded = "" if kind == "throttled" else self._fold(row["name"])
            if row["part"] == "thief":
                part = "irq" if kind in ("irq", "softirq") else "wait"
                cause = Cause(part, kind, relation(kind, row["is_own"]), folded)
            elif row["part"] == "sleep":
                cause = Cause("stalled sleep", kind, "holder", folded)
                spent.parts[cause.part] += row["ns"][0]
            else:
                cause = Cause("blocked", kind, "blocked", row["name"])
            spent.causes[cause] += row["ns"][0]
            self.names[cause].add(row["name"])
        return dict(sorted(found.items()))

    def whole(self, hosts: list[Figures]) -> Spent:
        scope = hosts[0].scope.on_hosts([host.host for host in hosts])
        return next(iter(self.steps(scope, times.LATEST).values()), Spent())


def changes(
    hosts: Mapping[str, Figures], baseline: Mapping[str, Figures], fold: Fold
) -> tuple[list[Part], list[Change]]:
    """Of all the hosts that can be trusted, together."""
    later, earlier = ([h for h in each.values() if h.status is Status.OK] for each in (hosts, baseline))
    if not (later and earlier):
        return [], []
    reader = _Reader(fold)
    now, then = reader.whole(later), reader.whole(earlier)
    changed = [cause for cause in now.causes.keys() | then.causes.keys() if _differs(cause, now, then)]
    changed.sort(key=lambda cause: (-abs(now.ratio(cause).value - then.ratio(cause).value), cause))
    since = _since(reader, changed[:_MOST_DATED], (earlier, then), (later, now))
    rows = [_row(later[0].scope, cause, reader, now, then, since.get(cause)) for cause in changed]
    return list(_parts((later, now), (earlier, then))), rows


Period = tuple[list[Figures], Spent]


def _differs(cause: Cause, now: Spent, then: Spent) -> bool:
    less, more = sorted((now.ratio(cause).value, then.ratio(cause).value))
    return more > _RULE.limit([less])


def _parts(now: Period, then: Period) -> Iterator[Part]:
    def figures(part: str, hosts: list[Figures], spent: Spent) -> tuple[float, float]:
        observed = sum(host.covered.observed_ns for host in hosts)
        return spent.parts[part] / max(1, spent.parts.total()), spent.parts[part] / observed

    for part in PARTS:
        (share, threads), (baseline_share, baseline_threads) = figures(part, *now), figures(part, *then)
        yield Part(
            part=part,
            share=share,
            baseline_share=baseline_share,
            threads=threads,
            baseline_threads=baseline_threads,
        )


def _since(reader: _Reader, causes: list[Cause], then: Period, now: Period) -> dict[Cause, tuple[int, int]]:
    """For each, the span in which it changed. All that lies between the two ranges is read too."""
    earlier, later = then[0][0].scope, now[0][0].scope
    if not causes or earlier.start >= later.start:
        return {}
    hosts = {host.host for host in (*then[0], *now[0])}

    def steps(since: int, until: int, only: list[Cause]) -> tuple[dict[int, Spent], int]:
        scope = resolve(
            later.store, replace(later.selection, since=since, until=until, is_rough=False), ANY_GRAIN
        )
        least = scope.sources.grain_ns or max(host.covered.window_ns for host in (*then[0], *now[0]))
        step_ns = -(-(scope.end - scope.start) // (least * _MOST_STEPS)) * least
        return reader.steps(scope.on_hosts(hosts), step_ns, only), step_ns

    def span(cause: Cause, series: dict[int, Spent], step_ns: int) -> tuple[int, int] | None:
        return _turn(cause, series, step_ns, then[1].ratio(cause).value, now[1].ratio(cause).value)

    coarse, step_ns = steps(earlier.start, later.end, causes)
    found = {cause: turn for cause in causes if (turn := span(cause, coarse, step_ns))}
    for begins, ends in list(dict.fromkeys(found.values()))[:_MOST_LOOKED_INTO]:
        if step_ns > FINE_NS and ends - begins <= 2 * step_ns:
            near = [cause for cause, turn in found.items() if turn == (begins, ends)]
            fine = steps(begins, min(ends, later.end), near)
            found |= {cause: turn for cause in near if (turn := span(cause, *fine))}
    return found


def _turn(
    cause: Cause, series: dict[int, Spent], step_ns: int, then: float, now: float
) -> tuple[int, int] | None:
    """The two steps around where it best splits into those like the baseline and those like the range."""
    starts = [start for start, spent in series.items() if spent.parts.total()]
    best, best_lead, lead = 0, 0.0, 0.0
    for place in reversed(range(len(starts))):
        ratio = series[starts[place]].ratio(cause)
        lead += (ratio.part - (then + now) / 2 * ratio.whole) * (1 if now > then else -1)
        if lead > best_lead:
            best, best_lead = place, lead
    return (starts[best - 1], starts[best] + step_ns) if best else None


def _row(
    scope: Scope, cause: Cause, reader: _Reader, now: Spent, then: Spent, turn: tuple[int, int] | None
) -> Change:
    names = reader.names[cause]
    name = unit_name(min(names)) if cause.kind == "throttled" else shown_name(cause.folded, names)
    if cause.relation == "holder":
        what = f"Waits on {_SLEPT_ON[Resource(cause.kind)]}" + f" for {name}" * bool(name) + " take"
    elif cause.relation == "blocked":
        what = f"Blocks on {name} take"
    else:
        phrase = thief_phrase({"relation": cause.relation, "kind": cause.kind, "name": name})
        what = f"Losses to {phrase} are"
    share, before = now.ratio(cause).value, then.ratio(cause).value
    way = "up" if share > before else "down"
    return Change(
        part=cause.part,
        kind=cause.kind,
        relation=cause.relation,
        name=name or None,
        share=share,
        baseline_share=before,
        after=turn and scope.iso(turn[0]),
        by=turn and scope.iso(min(turn[1], scope.end)),
        summary=f"{what} {percent(share)} of its time, {way} from {percent(before)}",
    )
