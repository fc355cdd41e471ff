"""Where a thread's time went, and whose fault it was. docs/why.md has the rules and every field."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.coverage import Coverage, coverage
from stallscope.analysis.shared.impostors import with_impostors
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import Row, Top, left_out, shaped, share
from stallscope.analysis.shared.scope import Queryable, Scope, resolve
from stallscope.analysis.shared.sources import ANY_GRAIN
from stallscope.analysis.why import causes, pictures, pools, rds_sends, records, remote, stalls, verdict
from stallscope.analysis.why.culprits import Culprit, Evidence, counts_as_stall, gather, of_interval
from stallscope.analysis.why.episodes import worst_episodes
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.records import Record, Series
from stallscope.analysis.why.result import CulpritRow, Stall, Verdict, Why
from stallscope.analysis.why.warnings import hosts_with, warnings
from stallscope.common.background import alongside, in_pairs
from stallscope.common.errors import UsageError
from stallscope.common.times import parse_time
from stallscope.schemas.waits import LONG_STALL

MOST_EPISODES = 30  # each costs a whole explanation


@dataclass(frozen=True)
class WhyRequest(Request):
    def __post_init__(self) -> None:
        if self.format == "html" and self.table:
            raise UsageError("--format html has every table", "Drop --table")

    def needs_detail(self) -> bool:
        return True


@dataclass(frozen=True)
class _Judged:
    verdict: Verdict
    culprits: list[Culprit]
    weight_ns: int = 0
    record: Record | None = None  # that the sentence tells of


def why(store: Queryable, request: Request) -> Why:
    """With no thread filter, the verdict is about the worst stall."""
    scope = victims.with_threads_found(resolve(store, request.selection, ANY_GRAIN), names_too=True)
    if scope.selection.filters_threads and "victims" not in scope.bound:
        raise victims.too_many_threads(scope)
    covered = alongside(partial(coverage, scope))
    episodes = None if scope.selection.filters_threads else alongside(partial(_episodes, scope))
    recorded, hosts = remote.followed(scope, records.load(scope)), covered.result()
    scope = scope.binding(
        is_drawn=request.format == "html",
        resolving_hosts=hosts_with(hosts, "waits"),
        disk_hosts=hosts_with(hosts, "disk"),
        stalled_threads={
            (record.row["host"], record.row["run"], record.row[key])
            for record in recorded
            if record.stalled or record.row["evidence"]
            for key in ("thread", "identity")
        },
    )
    if episodes:
        return _fleet(scope, hosts, recorded, episodes.result())
    evidence = gather(with_impostors(scope, scope.bound["victim_hosts"]))
    senders = [during for _, during in _rds_senders(scope, evidence.split)]
    judged = _worse(evidence, _from_summaries(evidence, senders), records.by_culprit(recorded))
    judged = judged or _Judged(verdict.not_stalled(evidence, recorded), [])
    judged = replace(judged, verdict=pools.with_saturation(scope, evidence.split.threads, judged.verdict))
    return _result(
        scope, hosts, [evidence], judged, stalls.longest_stalls(evidence, recorded, judged.verdict, senders)
    )


def _from_summaries(evidence: Evidence, senders: list[Evidence]) -> _Judged | None:
    """A range that is well on the whole may still hold bad minutes, or one long stall."""
    scope = evidence.scope
    if evidence.stalled:
        return _Judged(verdict.stalled(evidence, whole_range=True), evidence.culprits, evidence.weight_ns)
    longest = max(filter(counts_as_stall, evidence.followed.weights), key=lambda s: s.lost_ns, default=None)
    once_ns = longest.lost_ns if longest else 0
    episodes = worst_episodes(scope, 1)
    for during in senders[:1]:
        if during.lost_ns >= max([once_ns, *(episode["lost_ns"] for episode in episodes)]):
            return _Judged(verdict.stalled(during, whole_range=False), during.culprits, during.weight_ns)
    for episode in episodes:
        # A single interval says more than the windows around it do, if it is most of their loss.
        if once_ns < max(LONG_STALL, episode["lost_ns"] // 2) and _is_lost(during := _during(scope, episode)):
            return _Judged(verdict.stalled(during, whole_range=False), during.culprits, during.weight_ns)
    if longest and once_ns >= LONG_STALL:
        return _Judged(verdict.stalled_once(evidence, longest), of_interval(longest), once_ns)
    return None


def _during(scope: Scope, episode: Row) -> Evidence:
    return _of_thread(scope, episode, episode["first"], episode["last"])


def _of_thread(scope: Scope, thread: Row, start: int, end: int) -> Evidence:
    alone = causes.only_thread(scope, thread, start, end)
    # They go by another id in rows than in rollups, so each span has its own.
    return gather(with_impostors(alone, [thread["host"]]) if scope.by_name else alone)


def _is_lost(episode: Evidence) -> bool:
    """One that was found by its blocked time may turn out to be ordinary I/O."""
    return not episode.ordinary_ns or (episode.stalled and episode.lost_ns >= LONG_STALL)


def _worse(evidence: Evidence, steady: _Judged | None, found: list[Series]) -> _Judged | None:
    """Of one culprit, the summaries have the exact time and a record has the fuller story."""
    if not found:
        return steady
    is_outweighed = bool(steady and steady.weight_ns > found[0].weight_ns)
    if steady and is_outweighed and (holder := _holder_of(steady.culprits[0], found)):
        found, is_outweighed = [holder, *(each for each in found if each is not holder)], False
    first = found[0]
    if steady and (is_outweighed or _says_more(steady, first) or _take_turns(evidence, steady, first)):
        named = {(each.cause.relation, each.cause.name) for each in steady.culprits}
        others = [each for each in found if (each.worst.cause.relation, each.worst.cause.name) not in named]
        culprits = [*steady.culprits, *(_culprit(s) for s in others if not s.worst.is_direct)]
        return replace(steady, verdict=verdict.with_stacks(steady.verdict, found), culprits=culprits)
    direct = [each for each in evidence.culprits if not each.chain and not each.cause.resource_kind]
    named = {(each.worst.cause.relation, each.worst.cause.name) for each in found}
    if first.worst.is_direct or first.worst.links[0].resource_kind == "kernel_lock":
        direct = [each for each in direct if each.cause.kind != "blocked"]  # or that time would count twice
    rest = [each for each in direct if (each.cause.relation, each.cause.name) not in named]
    return _Judged(
        verdict.recorded(evidence, first), [*map(_culprit, found), *rest], first.weight_ns, first.worst
    )


def _holder_of(block: Culprit, found: list[Series]) -> Series | None:
    """Records that name a holder for a good part of that blocked time."""
    for series in found:
        is_same = series.worst.links[0].reason == block.cause.name
        if is_same and series.worst.cause.pid and (series is found[0] or 4 * series.lost_ns >= block.ns):
            return series
    return None


def _says_more(steady: _Judged, series: Series) -> bool:
    """Whether both are of the thread's own waits for a CPU or a disk, or detail has followed a block."""
    top, worst = steady.culprits[0], series.worst
    if worst.links[0].resource_kind == "other" and worst.links[0].reason:
        return bool(top.chain) or top.cause.kind == "work"
    return (worst.is_direct and (_agree(steady, series) or not worst.row["evidence"])) or top.cause.is_of_rds


def _take_turns(evidence: Evidence, steady: _Judged, series: Series) -> bool:
    """Threads that queue behind one of their own at a disk, as in a group commit, all wait for that disk."""
    last = series.worst.waiters[-1]
    is_victim = any((row["host"], row["tid"]) == (last.host, last.tid) for row in evidence.split.threads)
    return is_victim and last.resource_kind == "disk" and _agree(steady, series)


def _agree(steady: _Judged, series: Series) -> bool:
    summed, recorded = steady.culprits[0].cause, series.worst.cause
    return (summed.relation, summed.name) == (recorded.relation, recorded.name)


def _culprit(series: Series) -> Culprit:
    chain = series.worst.chain()
    return Culprit(series.worst.cause, series.lost_ns, Counter({chain: series.lost_ns} if chain else {}))


def _episode_count(scope: Scope) -> int:
    return min(scope.selection.top or MOST_EPISODES, MOST_EPISODES)


def _episodes(scope: Scope) -> list[Row]:
    return worst_episodes(scope, _episode_count(scope))


def _rds_senders(scope: Scope, split: causes.Split | None = None) -> list[tuple[Row, Evidence]]:
    found = rds_sends.episodes(scope, _episode_count(scope), split)
    if not found:
        return []
    rows = with_impostors(scope.of_rows(), {row["host"] for row in found})
    pairs = zip(found, in_pairs(partial(_during, rows), found), strict=True)
    return [(row, during) for row, during in pairs if during.culprits and during.culprits[0].cause.is_of_rds]


def _fleet(scope: Scope, hosts: dict[str, Coverage], recorded: list[Record], episodes: list[Row]) -> Why:
    count, processes = _episode_count(scope), dict[tuple[object, ...], list[Record]]()
    for record in recorded:
        processes.setdefault(_process(record.row), []).append(record)
    worst = {key: ranked[0] for key, each in processes.items() if (ranked := records.by_culprit(each))}
    omitted = left_out(episodes)
    if not scope.by_name:
        scope = with_impostors(scope, {row["host"] for row in episodes} | {str(key[0]) for key in worst})
    entries: list[tuple[int, Stall, Evidence | Series]] = []
    explained = zip(episodes, in_pairs(partial(_during, scope), episodes), strict=True)
    for episode, during in [*explained, *_rds_senders(scope)]:
        if not _is_lost(during):
            continue
        steady = _Judged(verdict.stalled(during, whole_range=False), during.culprits, during.weight_ns)
        series = worst.get(key := _process(episode | {"pid": episode["last_pid"]}))
        if not series or _says_more(steady, series) or during.lost_ns > 2 * series.weight_ns:
            worst.pop(key, None)
            entries.append((during.lost_ns, stalls.episode_row(during), during))
    entries += [(each.weight_ns, stalls.record_row(scope, each.worst), each) for each in worst.values()]
    if not entries:
        nothing, lines = [verdict.none_stalled(scope)], warnings(scope, hosts, [])
        return Why(nothing, [], [], [], [], range=scope.range(), omitted={}, warnings=lines, targeted=False)
    entries.sort(key=lambda entry: -entry[0])
    found = [each for _, _, each in entries[:count] if isinstance(each, Evidence)]
    if isinstance(first := entries[0][2], Series):
        found.insert(0, _around(scope, first.worst))
        judged = _Judged(verdict.recorded(found[0], first), [_culprit(first)], record=first.worst)
    else:
        judged = _Judged(verdict.stalled(first, whole_range=False), first.culprits)
    result = _result(scope, hosts, found, judged, [row for _, row, _ in entries[:count]])
    return replace(result, omitted={**(result.omitted or {}), "stalls": omitted + len(entries[count:])})


def _process(row: Row) -> tuple[object, ...]:
    return row["host"], row["run"], row["pid"] or -row["tid"]


def _around(scope: Scope, record: Record) -> Evidence:
    """Of its thread, in the windows that it touches."""
    span = {"begins": record.row["begins"], "ends": record.ends}
    if not scope.sources.has_rows_from(span["begins"]) and scope.by_name:
        return _of_thread(scope, record.row, max(span["begins"], scope.start), record.ends)
    (windows,) = scope.of_rows().on_hosts([record.row["host"]]).query(SQL.windows_around, **span)
    return _of_thread(scope, record.row, windows["first"], windows["last"])


def _result(
    scope: Scope, hosts: dict[str, Coverage], found: list[Evidence], judged: _Judged, rows: list[Stall]
) -> Why:
    """The tables are of the first evidence, and the warnings of all."""
    top, lost = Top(scope.selection.top), sum(culprit.ns for culprit in judged.culprits)
    cause_rows, top.omitted["causes"] = causes.cause_rows(found[0].split, scope.selection.top)
    culprit_rows = [
        shaped(CulpritRow, each.cause.fields(), ns=each.ns, share=share(each.ns, lost), chain=each.steps())
        for each in judged.culprits
    ]
    result = Why(
        [judged.verdict],
        cause_rows,
        top.of("culprits", culprit_rows),
        top.of("stalls", rows),
        top.of("steal", found[0].steal or []),
        range=scope.range(),
        omitted=top.omitted,
        warnings=warnings(scope, hosts, found),
        targeted=scope.selection.filters_threads,
    )
    return _with_pictures(scope, result, judged) if scope.bound["is_drawn"] and judged.culprits else result


def _with_pictures(scope: Scope, result: Why, judged: _Judged) -> Why:
    if record := judged.record:
        chain, span = pictures.of_record(record), (record.row["begins"], record.ends)
    else:
        said, zone = judged.verdict, scope.selection.zone
        chain = pictures.of_summaries(said, judged.culprits[0])
        span = parse_time(said["since"], zone, 0), parse_time(said["until"], zone, 0)
        if not said["tid"] and result.stalls:  # of several threads, the one with the longest stall is drawn
            worst = result.stalls[0]
            chain[0] = replace(chain[0], name=worst["comm"], host=worst["host"], tid=worst["tid"])
    return replace(result, chain=chain, surroundings=pictures.surroundings(scope, chain, *span))


REPORT = Report(WhyRequest, why, Why.table_names(), ("table", "json", "csv", "html"), top=8)
