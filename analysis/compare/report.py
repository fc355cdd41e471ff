"""One workload across hosts or times: which host is odd, in what, and since when.

docs/compare.md has the rule and every field.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from stallscope.analysis.compare import blame, host_rows, onset, peers
from stallscope.analysis.compare.figures import Figures, Status, gather
from stallscope.analysis.compare.folding import DEFAULT_FOLD, Fold, folder, shown_name
from stallscope.analysis.compare.peers import Finding
from stallscope.analysis.compare.rule import STOLEN, Measure
from stallscope.analysis.compare.wording import sentence
from stallscope.analysis.shared import victims
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.common.errors import StallscopeError
from stallscope.common.text import listed

if TYPE_CHECKING:
    from stallscope.store import Store

TABLES = ("hosts", "findings", "differences", "appeared", "platforms", "groups", "series")

Item = TypeVar("Item")

_UNTRUSTED = {
    Status.NO_THREADS: "none of the selected threads was awake there",
    Status.LITTLE_DATA: "too little data",
    Status.LOSSY: "over a tenth of the data was lost",
}


@dataclass(frozen=True)
class Question:
    baseline: tuple[int | None, int] | None = None
    group_by: str | None = None  # a collector's label
    fold: str = DEFAULT_FOLD
    series: bool = False


def compare(store: Store, selection: Selection, question: Question) -> Report:
    fold = folder(question.fold)
    scope, earlier_scope = _scopes(store, selection, question)
    hosts = gather(scope, fold, question.group_by)
    if not any(host.totals for host in hosts.values()):
        raise _no_workload(scope)
    if question.group_by and not any(host.group for host in hosts.values()):
        raise StallscopeError(
            f"No selected host has the label {question.group_by!r}",
            "`stallscope hosts --format json` lists the labels, and `collect --label` sets them",
        )
    baseline = gather(earlier_scope, fold, question.group_by) if earlier_scope else None
    assigned = peers.assign(hosts, baseline)
    found = peers.findings(hosts, assigned)
    measures = defaultdict(set)
    for finding in found:
        measures[finding.host.host].add(finding.key.measure)
    verdicts = [host_rows.verdict(host, assigned.get(name), measures[name]) for name, host in hosts.items()]
    verdicts.sort(key=_worst_first)
    outliers = {row["host"] for row in verdicts if row["outlier"]}

    omitted = {}

    def top(name: str, rows: Sequence[Item]) -> list[Item]:
        kept = list(rows[: selection.top or None])
        omitted[name] = len(rows) - len(kept)
        return kept

    # Only what is shown is looked into, which is what keeps a large fleet cheap.
    shown = [hosts[row["host"]] for row in top("hosts", verdicts)]
    explained = top("findings", found)
    blames, differences = _blame(scope, shown, explained, found, fold)
    waits = host_rows.wait_percentiles(scope, [host.host for host in shown])
    stretches = onset.stretches(scope, explained, fold)
    onsets: dict[str, onset.Stretch] = {}
    for finding, stretch in zip(explained, stretches, strict=True):
        # What makes the hypervisor steal is not on this host.
        if stretch and stretch.began and finding.key.measure is not Measure.STEAL:
            onsets.setdefault(finding.host.host, stretch)
    report: Report = {
        "range": scope.range() | {"baseline": earlier_scope.range() if earlier_scope else None},
        "hosts": [
            row | host_rows.particulars(host, blames.get(host)) | waits[host.host]
            for row, host in zip(verdicts, shown, strict=False)
        ],
        "findings": [
            _finding_row(scope, finding, stretch, differences)
            for finding, stretch in zip(explained, stretches, strict=True)
        ],
        "differences": [{"host": host} | row for host, rows in differences.items() for row in rows],
        "appeared": onset.appeared(scope, onsets, fold),
        "platforms": top(
            "platforms",
            sorted(peers.platform_differences(hosts, baseline), key=lambda row: not measures[row["host"]]),
        ),
        "groups": top("groups", peers.group_rows(hosts, outliers) if question.group_by else []),
    }
    if question.series:
        report["series"] = host_rows.series_rows(scope, shown)
    return report | {"omitted": omitted, "warnings": list(_warnings(hosts, baseline, set(assigned)))}


def _scopes(store: Store, selection: Selection, question: Question) -> tuple[Scope, Scope | None]:
    scope = resolve(store, selection)
    if question.baseline is None:
        return scope, None
    since, until = question.baseline
    try:
        earlier = resolve(store, replace(selection, since=since, until=until, warnings=()))
    except StallscopeError as error:
        fix = error.fix.replace("--since or --until", "--baseline")
        raise StallscopeError(
            f"For the baseline: {error.cause}", ". ".join([*selection.warnings, fix])
        ) from error
    if selection.since is None and scope.start < earlier.end < scope.end:
        scope = resolve(store, replace(selection, since=earlier.end))
    return scope, earlier


def _no_workload(scope: Scope) -> StallscopeError:
    if scope.selection.filters_threads and scope.query(
        f"SELECT 1 FROM thread_lives WHERE {victims.lives_in_range(scope)} AND {scope.threads} LIMIT 1"
    ):
        return StallscopeError("The selected threads slept through the range", "Try a longer one")
    return victims.no_thread(scope)


def _worst_first(row: Row) -> tuple[bool, bool, bool, float]:
    trusted = row["status"] == Status.OK
    return not row["outlier"], not row["flags"], not trusted, -(row["stolen_share"] or 0) if trusted else 0


def _blame(
    scope: Scope, shown: list[Figures], explained: list[Finding], found: list[Finding], fold: Fold
) -> tuple[dict[Figures, blame.Blame], dict[str, list[Row]]]:
    odd = {finding.host for finding in found if finding.key == STOLEN}
    samples = {
        finding.host: blame.sampled_peers(finding, odd) for finding in explained if finding.key == STOLEN
    }
    strangers = {} if scope.selection.filters_threads else blame.strangers(samples, fold)
    # If little but strangers ran on a host, they are what there is to explain.
    strangers = {
        host: names
        for host, names in strangers.items()
        if host.ratios[STOLEN].whole - sum(names.values()) >= blame.LEAST_RUNNABLE_NS
    }
    sampled = (peer for sample in samples.values() for peer in sample)
    blames = blame.blames({*shown, *samples, *sampled}, fold, strangers)
    return blames, {
        host.host: blame.differences(blames[host], [blames[peer] for peer in sample])
        for host, sample in samples.items()
    }


def _finding_row(
    scope: Scope, finding: Finding, stretch: onset.Stretch | None, differences: dict[str, list[Row]]
) -> Row:
    host, key = finding.host, finding.key
    name = shown_name(key.name, host.names[key]) or None
    largest = next(iter(differences[host.host]), None) if key.measure is Measure.STOLEN else None
    return {
        "host": host.host,
        "measure": key.measure.value,
        "name": name,
        "against": finding.peers.against.value,
        "value": finding.ratio.value,
        "usual": finding.norm.usual,
        "limit": finding.norm.limit,
        "began": scope.iso(stretch.start) if stretch and stretch.began else None,
        "ended": scope.iso(stretch.end) if stretch and stretch.ended else None,
        "value_then": stretch.ratio.value if stretch else None,
        "summary": sentence(finding, name, largest),
    }


def _warnings(
    hosts: dict[str, Figures], baseline: dict[str, Figures] | None, judged: set[str]
) -> Iterator[str]:
    alone = [name for name, host in hosts.items() if host.status is Status.OK and name not in judged]
    if alone:
        fix = "" if baseline else ". --baseline compares a host with its own past"
        yield f"There is nothing to compare {listed(alone)} with{fix}"
    for lead, period in (("", hosts), ("In the baseline: ", baseline)):
        if not period:
            continue
        for status, why in _UNTRUSTED.items():
            if names := [name for name, host in period.items() if host.status is status]:
                yield f"{lead}Not compared, as {why}: {listed(names)}"
        covered = {name: host.covered for name, host in period.items()}
        scope = next(iter(period.values())).scope
        for warning in loss_warnings(scope, ("sched", "irq", "stacks", "workqueues"), hosts=covered):
            yield lead + warning
    if baseline:
        now, then = (next(iter(period.values())).scope for period in (hosts, baseline))
        if then.start < now.end and now.start < then.end:
            yield "The baseline overlaps the range, which hides differences. Set --since to after it"
