"""Where a thread's time went, and whose fault it was. docs/why.md has the rules and every field."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.coverage import latest_health
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Report, Row, share
from stallscope.analysis.shared.scope import Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.why import causes, stalls, verdict
from stallscope.analysis.why.culprits import FULL_DETAIL, Culprit, Evidence, counts_as_stall, gather, of_stay
from stallscope.analysis.why.episodes import LONG_STALL, worst_episodes
from stallscope.analysis.why.stays import SAMPLE
from stallscope.common.text import listed
from stallscope.common.units import percent

if TYPE_CHECKING:
    from stallscope.store import Store

TABLES = ("verdict", "causes", "culprits", "stalls", "steal")
MOST_EPISODES = 30  # each costs a whole explanation


def why(store: Store, selection: Selection) -> Report:
    """`report["verdict"][0]["text"]` is the answer. With no thread filter, it is about the worst stall."""
    scope = victims.with_threads_found(resolve(store, selection))
    if not selection.filters_threads:
        return _fleet(scope)
    if "victims" not in scope.bound:
        raise victims.too_many_threads(scope)
    evidence = gather(scope)
    judged, culprits = _judge(evidence)
    tables = _tables(evidence, judged, culprits, stalls.longest_stalls(evidence))
    return {"range": scope.range(), **tables, "warnings": _warnings(scope, [evidence])}


def _judge(evidence: Evidence) -> tuple[Row, list[Row]]:
    """A range that is well on the whole may still hold bad minutes, or one long stall."""
    scope = evidence.scope
    if evidence.stalled:
        return verdict.stalled(evidence, whole_range=True), _culprit_rows(evidence.culprits)
    longest = max(filter(counts_as_stall, evidence.followed.weights), key=lambda s: s.lost_ns, default=None)
    once_ns = longest.lost_ns if longest else 0
    for episode in worst_episodes(scope, 1):
        # A single stay says more than the windows around it do, if it is most of their loss.
        if once_ns < max(LONG_STALL, episode["lost_ns"] // 2):
            during = _during(scope, episode)
            return verdict.stalled(during, whole_range=False), _culprit_rows(during.culprits)
    if longest and once_ns >= LONG_STALL:
        return verdict.stalled_once(evidence, longest), _culprit_rows(of_stay(longest))
    return verdict.not_stalled(evidence), []


def _during(scope: Scope, episode: Row) -> Evidence:
    return gather(causes.only_thread(scope, episode, episode["first"], episode["last"]))


def _fleet(scope: Scope) -> Report:
    count = min(scope.selection.top or MOST_EPISODES, MOST_EPISODES)
    episodes = worst_episodes(scope, count)
    found = [_during(scope, episode) for episode in episodes]
    if found:
        judged = verdict.stalled(found[0], whole_range=False)
        tables = _tables(
            found[0], judged, _culprit_rows(found[0].culprits), list(map(stalls.episode_row, found))
        )
        tables["omitted"]["stalls"] = episodes[0]["found"] - len(found)
    else:
        tables = {**{name: [] for name in TABLES}, "verdict": [verdict.none_stalled(scope)], "omitted": {}}
    return {"range": scope.range(), **tables, "warnings": _warnings(scope, found)}


def _tables(evidence: Evidence, judged: Row, culprits: list[Row], stall_rows: list[Row]) -> Report:
    top = evidence.scope.selection.top
    cause_rows, folded = causes.cause_rows(evidence.split, top)
    cut = {"culprits": culprits, "stalls": stall_rows, "steal": evidence.steal or []}
    shown = {name: rows[: top or None] for name, rows in cut.items()}
    omitted = {"causes": folded} | {name: len(cut[name]) - len(shown[name]) for name in cut}
    return {"verdict": [judged], "causes": cause_rows, **shown, "omitted": omitted}


def _culprit_rows(culprits: list[Culprit]) -> list[Row]:
    lost = sum(culprit.ns for culprit in culprits)
    return [
        {
            **culprit.cause.fields(),
            "ns": culprit.ns,
            "share": share(culprit.ns, lost),
            "chain": [asdict(step) for step in culprit.chain],
        }
        for culprit in culprits
    ]


def _warnings(scope: Scope, found: list[Evidence]) -> list[str]:
    probes = ["sched", "irq"]
    if any(evidence.split.total("blocked") for evidence in found):
        probes += ["stacks", "workqueues"]
    warnings = loss_warnings(scope, probes)
    # Lost detail batches show as detail that is missing.
    warnings += _missing_detail(scope, {host: part for e in found for host, part in e.detail.items()})
    if any(evidence.followed.sampled for evidence in found):
        warnings.append(f"Time lost through wakers is estimated from a sample of {SAMPLE} sleeps and blocks")
    if any(evidence.followed.cut_short for evidence in found):
        warnings.append("Some wake-up chains were too deep or too busy to follow to their end")
    return warnings


def _missing_detail(scope: Scope, shares: dict[str, float]) -> Iterator[str]:
    lacking = sorted(host for host, part in shares.items() if part < FULL_DETAIL)
    if not lacking:
        return
    host = lacking[0]
    have = (
        f"Detail covers only {percent(shares[host])} of the range" if shares[host] else "There is no detail"
    )
    health = latest_health(scope, f"host = {{lacking:String}} AND {scope.overlaps()}", lacking=host).get(
        host, {}
    )
    fix = (
        "Its collector keeps none: run it with `--detail triggered`, then use"
        if health.get("detail") == "off"
        else "While it stalls, or just after, run"
    )
    yield (
        f"{have} for {listed(lacking)}, and wake-ups can be followed only in detail. {fix} "
        f"`stallscope capture --nats URL --host {shlex.quote(host)} --last 30s --next 10s`"
    )
