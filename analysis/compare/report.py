import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from stallscope.analysis.compare import host_rows, onset, peers, thefts
from stallscope.analysis.compare.changes import changes
from stallscope.analysis.compare.figures import SQL, Figures, Status, gather
from stallscope.analysis.compare.folding import DEFAULT_FOLD, Fold, folder, shown_name
from stallscope.analysis.compare.peers import Finding
from stallscope.analysis.compare.result import ComparedRange, Comparison, Difference, FindingRow, Host
from stallscope.analysis.compare.rule import STOLEN, Measure
from stallscope.analysis.compare.wording import sentence
from stallscope.analysis.shared import victims
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import Row, Top, shaped
from stallscope.analysis.shared.scope import Queryable, Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.shared.sources import ANY_GRAIN
from stallscope.common import times
from stallscope.common.background import alongside
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.options import Option
from stallscope.common.text import listed

_UNTRUSTED = {
    Status.NO_THREADS: "none of the selected threads was awake there",
    Status.LITTLE_DATA: "too little data",
    Status.LOSSY: "over a tenth of the data was lost",
}


@dataclass(frozen=True)
class CompareRequest(Request):
    baseline: Annotated[
        str | None,
        Option("Compare with this earlier range; or day, as in tuesday; or time, as in 7d.", "A..B"),
    ] = None
    group_by: Annotated[
        str | None, Option("Compare hosts that share this label's value, and the groups.", "LABEL")
    ] = None
    fold: Annotated[str, Option("What to ignore in names when matching them; '' is nothing.", "REGEX")] = (
        DEFAULT_FOLD
    )

    def __post_init__(self) -> None:
        self.baseline_range()
        if self.table in ("parts", "changes") and not (self.baseline and self.selection.filters_threads):
            raise UsageError(
                f"The table {self.table} is of one workload", "Give --baseline, and --comm or --cgroup"
            )
        if self.format == "html" and self.table:
            raise UsageError("--format html has no tables", "Drop --table")

    def baseline_range(self) -> tuple[int | None, int] | None:
        if self.baseline is None:
            return None
        zone, now = self.selection.zone, time.time_ns()
        if ".." not in self.baseline:
            return times.parse_day(self.baseline, zone, now) or (
                None,
                times.parse_time(self.baseline, zone, now),
            )
        since, until = times.parse_range(self.baseline, zone, now)
        if until is None:
            raise UsageError(f"--baseline {self.baseline} has no end", "Give both times, as in 2h..1h")
        return since, until


def compare(store: Queryable, request: CompareRequest) -> Comparison:
    fold, drawn = folder(request.fold), request.format == "html"
    doubts = [*request.selection.warnings, *times.epoch_warnings(request.baseline or "", time.time_ns())]
    selection = replace(request.selection, warnings=doubts, top=0 if drawn else request.selection.top)
    scope, earlier_scope = _scopes(store, selection, request)
    hosts = gather(scope, fold, request.group_by)
    if not any(host.totals for host in hosts.values()):
        raise _no_workload(scope)
    if request.group_by and not any(host.group for host in hosts.values()):
        raise StallscopeError(
            f"No selected host has the label {request.group_by!r}",
            "`stallscope hosts --format json` lists the labels, and `collect --label` sets them",
        )
    baseline = gather(earlier_scope, fold, request.group_by) if earlier_scope else None
    is_one_workload = baseline and selection.filters_threads
    changed = alongside(partial(changes, hosts, baseline or {}, fold)) if is_one_workload else None
    assigned = peers.assign(hosts, baseline)
    warnings = alongside(lambda: list(_warnings(hosts, baseline, set(assigned))))
    found = peers.findings(hosts, assigned)
    measures = defaultdict(set)
    for finding in found:
        measures[finding.host.host].add(finding.key.measure)
    verdicts = [host_rows.verdict(host, assigned.get(name), measures[name]) for name, host in hosts.items()]
    verdicts.sort(key=_worst_first)
    outliers = {row["host"] for row in verdicts if row["outlier"]}

    top = Top(selection.top)
    # Only what is shown is looked into, which is what keeps a large fleet cheap.
    shown = [hosts[row["host"]] for row in top.of("hosts", verdicts)]
    explained = top.of("findings", found)
    stolen = alongside(partial(_thefts, scope, shown, explained, found, fold))
    waits = host_rows.wait_percentiles(scope, [host.host for host in shown])
    episodes = onset.episodes(scope, explained, fold)
    taken, differences = stolen.result()
    onsets: dict[str, onset.Episode] = {}
    for finding, episode in zip(explained, episodes, strict=True):
        # What makes the hypervisor steal is not on this host.
        if episode and episode.began and finding.key.measure is not Measure.STEAL:
            onsets.setdefault(finding.host.host, episode)
    platforms = sorted(peers.platform_differences(hosts, baseline), key=lambda row: not measures[row["host"]])
    parts, causes = changed.result() if changed else (None, None)
    return Comparison(
        [
            shaped(Host, row | host_rows.particulars(host, taken.get(host)) | waits[host.host])
            for row, host in zip(verdicts, shown, strict=False)
        ],
        [_finding_row(scope, *each, differences) for each in zip(explained, episodes, strict=True)],
        [row for rows in differences.values() for row in rows],
        onset.appeared(scope, onsets, fold),
        top.of("platforms", platforms),
        top.of("groups", peers.group_rows(hosts, outliers) if request.group_by else []),
        host_rows.series_rows(scope, shown) if drawn or request.table == "series" else None,
        parts,
        None if causes is None else top.of("changes", causes),
        range=ComparedRange(**scope.range(), baseline=earlier_scope.range() if earlier_scope else None),
        omitted=top.omitted,
        warnings=warnings.result(),
        zone=selection.zone,
    )


def _scopes(store: Queryable, selection: Selection, request: CompareRequest) -> tuple[Scope, Scope | None]:
    scope = resolve(store, selection, ANY_GRAIN)
    if (baseline := request.baseline_range()) is None:
        return scope, None
    since, until = baseline
    if since is None and ".." not in str(request.baseline):
        since = max(0, until - (scope.end - scope.start))
    try:
        earlier = resolve(
            store,
            replace(
                selection, since=since, until=until, is_rough=False, warnings=(), range_flags="--baseline"
            ),
            ANY_GRAIN,
        )
    except StallscopeError as error:
        raise StallscopeError(
            f"For the baseline: {error.cause}", ". ".join([*selection.warnings, error.fix])
        ) from error
    if selection.since is None and scope.start < earlier.end < scope.end:
        scope = resolve(store, replace(selection, since=earlier.end), ANY_GRAIN)
    return scope, earlier


def _no_workload(scope: Scope) -> StallscopeError:
    if scope.selection.filters_threads and scope.query(SQL.any_sleeper):
        return StallscopeError("The selected threads slept through the range", "Try a longer one")
    return victims.no_thread(scope)


def _worst_first(row: Row) -> tuple[bool, bool, bool, float]:
    trusted = row["status"] == Status.OK
    return not row["outlier"], not row["flags"], not trusted, -(row["stolen_share"] or 0) if trusted else 0


def _thefts(
    scope: Scope, shown: list[Figures], explained: list[Finding], found: list[Finding], fold: Fold
) -> tuple[dict[Figures, thefts.StolenTime], dict[str, list[Difference]]]:
    odd = {finding.host for finding in found if finding.key == STOLEN}
    samples = {
        finding.host: thefts.sampled_peers(finding, odd) for finding in explained if finding.key == STOLEN
    }
    unusual = {} if scope.selection.filters_threads else thefts.unusual_programs(samples, fold)
    # If little but such programs ran on a host, they are what there is to explain.
    unusual = {
        host: names
        for host, names in unusual.items()
        if host.ratios[STOLEN].whole - sum(names.values()) >= thefts.LEAST_RUNNABLE_NS
    }
    sampled = (peer for sample in samples.values() for peer in sample)
    taken = thefts.host_thefts({*shown, *samples, *sampled}, fold, unusual)
    return taken, {
        host.host: thefts.differences(host.host, taken[host], [taken[peer] for peer in sample])
        for host, sample in samples.items()
    }


def _finding_row(
    scope: Scope, finding: Finding, episode: onset.Episode | None, differences: dict[str, list[Difference]]
) -> FindingRow:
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
        "began": scope.iso(episode.start) if episode and episode.began else None,
        "ended": scope.iso(episode.end) if episode and episode.ended else None,
        "value_then": episode.ratio.value if episode else None,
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


REPORT = Report(
    CompareRequest,
    compare,
    Comparison.table_names(),
    ("table", "json", "csv", "html"),
    without=("pid", "tid", "live"),
)
