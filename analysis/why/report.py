"""Where a thread's time went, and whose fault it was. docs/why.md has the rules and every field."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.coverage import latest_health
from stallscope.analysis.shared.impostors import with_impostors
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import Row, Top, left_out, shaped, share
from stallscope.analysis.shared.scope import Queryable, Scope, resolve
from stallscope.analysis.why import causes, stalls, verdict
from stallscope.analysis.why.culprits import (
    FULL_DETAIL,
    Culprit,
    Evidence,
    counts_as_stall,
    gather,
    of_interval,
)
from stallscope.analysis.why.episodes import LONG_STALL, worst_episodes
from stallscope.analysis.why.result import CulpritRow, Stall, Verdict, Why
from stallscope.analysis.why.sampling import SAMPLE
from stallscope.common.text import listed
from stallscope.common.units import percent

MOST_EPISODES = 30  # each costs a whole explanation


class WhyRequest(Request):
    def needs_detail(self) -> bool:
        return True


def why(store: Queryable, request: Request) -> Why:
    """With no thread filter, the verdict is about the worst stall."""
    scope = victims.with_threads_found(resolve(store, request.selection))
    if not scope.selection.filters_threads:
        return _fleet(scope)
    if "victims" not in scope.bound:
        raise victims.too_many_threads(scope)
    evidence = gather(with_impostors(scope, scope.bound["victim_hosts"]))
    return _result(scope, [evidence], *_judge(evidence), stalls.longest_stalls(evidence))


def _judge(evidence: Evidence) -> tuple[Verdict, list[Culprit]]:
    """A range that is well on the whole may still hold bad minutes, or one long stall."""
    scope = evidence.scope
    if evidence.stalled:
        return verdict.stalled(evidence, whole_range=True), evidence.culprits
    longest = max(filter(counts_as_stall, evidence.followed.weights), key=lambda s: s.lost_ns, default=None)
    once_ns = longest.lost_ns if longest else 0
    for episode in worst_episodes(scope, 1):
        # A single interval says more than the windows around it do, if it is most of their loss.
        if once_ns < max(LONG_STALL, episode["lost_ns"] // 2):
            during = _during(scope, episode)
            return verdict.stalled(during, whole_range=False), during.culprits
    if longest and once_ns >= LONG_STALL:
        return verdict.stalled_once(evidence, longest), of_interval(longest)
    return verdict.not_stalled(evidence), []


def _during(scope: Scope, episode: Row) -> Evidence:
    return gather(causes.only_thread(scope, episode, episode["first"], episode["last"]))


def _fleet(scope: Scope) -> Why:
    episodes = worst_episodes(scope, min(scope.selection.top or MOST_EPISODES, MOST_EPISODES))
    if not episodes:
        nothing, warnings = [verdict.none_stalled(scope)], _warnings(scope, [])
        return Why(
            nothing, [], [], [], [], range=scope.range(), omitted={}, warnings=warnings, targeted=False
        )
    scope = with_impostors(scope, {episode["host"] for episode in episodes})
    found = [_during(scope, episode) for episode in episodes]
    judged, rows = verdict.stalled(found[0], whole_range=False), list(map(stalls.episode_row, found))
    result = _result(scope, found, judged, found[0].culprits, rows)
    return replace(result, omitted={**(result.omitted or {}), "stalls": left_out(episodes)})


def _result(
    scope: Scope, found: list[Evidence], judged: Verdict, culprits: list[Culprit], rows: list[Stall]
) -> Why:
    """The tables are of the first evidence, and the warnings of all."""
    top, lost = Top(scope.selection.top), sum(culprit.ns for culprit in culprits)
    cause_rows, top.omitted["causes"] = causes.cause_rows(found[0].split, scope.selection.top)
    culprit_rows = [
        shaped(CulpritRow, each.cause.fields(), ns=each.ns, share=share(each.ns, lost), chain=each.steps())
        for each in culprits
    ]
    return Why(
        [judged],
        cause_rows,
        top.of("culprits", culprit_rows),
        top.of("stalls", rows),
        top.of("steal", found[0].steal or []),
        range=scope.range(),
        omitted=top.omitted,
        warnings=_warnings(scope, found),
        targeted=scope.selection.filters_threads,
    )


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
    health = latest_health(scope.on_hosts([host])).get(host, {})
    fix = (
        "Its collector keeps none: run it with `--detail triggered`, then use"
        if health.get("detail") == "off"
        else "While it stalls, or just after, run"
    )
    yield (
        f"{have} for {listed(lacking)}, and wake-ups can be followed only in detail. {fix} "
        f"`stallscope capture --nats URL --host {shlex.quote(host)} --last 30s --next 10s`"
    )


REPORT = Report(WhyRequest, why, Why.table_names(), top=8)
