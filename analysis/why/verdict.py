"""The one sentence that comes first. docs/why.md has the rules."""

from collections.abc import Sequence
from dataclasses import replace

from stallscope.analysis.shared.result import Row, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame, narration, sleepers, wording
from stallscope.analysis.why.advice import advice
from stallscope.analysis.why.chains import Interval
from stallscope.analysis.why.culprits import Culprit, Evidence, of_interval
from stallscope.analysis.why.episodes import is_stall
from stallscope.analysis.why.records import Link, Record, Series
from stallscope.analysis.why.result import Verdict
from stallscope.common.units import duration, percent
from stallscope.schemas.user_frames import UserStack
from stallscope.schemas.waits import LONG_STALL, OF_WANTED, Doing

# A second relation is named too if it cost this much of what the first did.
_RUNNER_UP = 0.5
_WOKEN = (Doing.READING, Doing.WAITING)
_OTHERS = {
    "neighbour": "behind other neighbours",
    "interrupt": "in other interrupts",
    "quota": "under other quotas",
    "blocked": "blocked for other reasons",
    "work": "behind other items",
    "rds": "on other connections",
    "disk": "behind others on disks",
    "memory": "waiting for memory in other ways",
}


def stalled(evidence: Evidence, whole_range: bool) -> Verdict:
    scope, threads = evidence.scope, evidence.split.threads
    when = "" if whole_range else f" from {scope.clock(scope.start)} to {scope.clock(scope.end)[11:]}"
    text = f"{wording.subject(threads)} was stalled{when}: {accusation(evidence)}."
    return _row(evidence, "stalled", text, evidence.culprits)


def accusation(evidence: Evidence) -> str:
    return _accusation(
        evidence.culprits, evidence.split.active_ns, wording.thread_count(evidence.split.threads) == 1
    )


def stalled_once(evidence: Evidence, interval: Interval) -> Verdict:
    scope, begins, culprits = evidence.scope, interval.row["begins"], of_interval(interval)
    who = wording.subject([interval.row])
    text = f"{who} was stalled at {scope.clock(begins)}: {of_one_interval(interval)}."
    judged = {
        "since": scope.iso(begins),
        "until": scope.iso(begins + interval.ns),
        "observed_ns": interval.ns,
    }
    whole = _row(evidence, "stalled", text, culprits)
    return shaped(Verdict, {**whole, **_who([interval.row]), **judged}, lost_ns=interval.lost_ns)


def recorded(evidence: Evidence, series: Series) -> Verdict:
    worst, scope = series.worst, evidence.scope
    text = f"{narration.subject(worst)} was stalled {narration.how_long(series.of_worst_thread)} "
    first = min(record.row["begins"] for record in series.records)
    since, until = max(first, scope.start), min(max(record.ends for record in series.records), scope.end)
    threads = list({record.thread: record.row for record in series.records}.values())
    return shaped(
        Verdict,
        {**_row(evidence, "stalled", f"{text}{narration.predicate(worst)}."), **of_record(worst)},
        **_who([worst.row]) | {"threads": len(threads)},
        since=scope.iso(since),
        until=scope.iso(until),
        observed_ns=max((until - since) * len(threads), series.lost_ns),
        lost_ns=series.lost_ns,
        steps=narration.steps(worst),
        advice=advice(
            replace(worst.cause, resource_kind=worst.waiters[-1].resource_kind), worst.waiters[-1].doing
        ),
    )


def of_record(record: Record) -> Row:
    """The fields that a verdict and a stall share."""
    named = first_cause([Culprit(record.cause)] if record.stalled else [])
    waited = {key: record.row[key] or None for key in ("resource_kind", "resource", "evidence")}
    return {**named, **waited, **_stacks_of(record), "ongoing": bool(record.row["ongoing"])}


def with_stacks(judged: Verdict, found: Sequence[Series]) -> Verdict:
    """One from the summaries gets those of its culprit's worst record."""
    for record in (series.worst for series in found):
        if (record.cause.relation, record.cause.name) == (judged["relation"], judged["name"]):
            return shaped(Verdict, {**judged, **_stacks_of(record)})
    return judged


def _stacks_of(record: Record) -> Row:
    return _stack_fields("user", record.links[0]) | _stack_fields("culprit", record.culprit)


def _stack_fields(whose: str, link: Link | None) -> Row:
    return (link.stack if link else UserStack()).fields(whose)


def named_in(interval: Interval) -> list[Culprit]:
    """None, if nearly all of it was a slow wake-up or has no record."""
    return of_interval(interval) if interval.lost_ns >= OF_WANTED * interval.ns else []


def of_one_interval(interval: Interval) -> str:
    if culprits := named_in(interval):
        return _accusation(culprits, interval.ns, one_thread=True)
    (chain, cause), ns = interval.went.most_common(1)[0]
    return f"it spent {duration(ns)} of {duration(interval.ns)} {wording.story(chain, cause)}"


def not_stalled(evidence: Evidence, records: Sequence[Record]) -> Verdict:
    split = evidence.split
    who, whole = wording.subject(split.threads), split.active_ns
    doubtful = [record for record in records if not record.stalled and record.lost_ns]
    # Of many idle workers, the one that has a record is nothing special.
    if wording.thread_count(split.threads) > 1:
        doubtful = [each for each in doubtful if each.row["role"] or each.links[0].doing not in _WOKEN]
    if doubtful:
        worst = max(doubtful, key=lambda record: (bool(record.row["evidence"]), record.lost_ns))
        text = f"{narration.subject(worst)} {narration.doubt(worst)}."
        return shaped(Verdict, {**_row(evidence, "unclear", text), **of_record(worst)})
    unexplained = split.total(*blame.UNEXPLAINED)
    if is_stall(unexplained, evidence.run_ns, evidence.elapsed_ns):
        cause = max((blame.WAKEUP, blame.UNKNOWN), key=lambda cause: split.ns[cause])
        spent = f"{duration(split.ns[cause])} of {duration(whole)} {wording.doing(cause)}"
        return _row(evidence, "unclear", f"{who} has no culprit to name, but spent {spent}.")
    if is_stall(evidence.lost_ns, evidence.run_ns + split.total("sleep"), evidence.elapsed_ns):
        lost = f"{duration(evidence.lost_ns)} of {duration(whole)}"
        return _row(evidence, "unclear", f"{who} lost {lost}, but to no cause that stands out.")
    if hidden := sleepers.hidden_sleep(evidence.scope, split):
        return _row(evidence, "unclear", f"{who} {hidden}, which may be idleness or a hidden wait.")
    parts = [f"ran for {_part(evidence.run_ns, whole)}"]
    if 100 * evidence.ordinary_ns >= whole:
        parts.append(f"did I/O for {_part(evidence.ordinary_ns, whole)}")
    sleeps = [c for c, _ in split.ns.most_common() if c.kind == "sleep" and c != blame.IDLE_THREADS]
    if sleeps:
        mostly = "" if len(sleeps) == 1 else "mostly "
        parts.append(
            f"slept for {_part(sum(split.ns[c] for c in sleeps), whole)} {mostly}in {sleeps[0].name}"
        )
    caveat = ""
    if sleeps and evidence.blind_hosts():
        caveat = " as far as summaries show"
    if evidence.scope.by_name:
        caveat = " as far as rollups and stall records show"
    lost = _part(evidence.lost_ns + unexplained, whole)
    text = f"{who} was not stalled{caveat}: of {duration(whole)} it {', '.join(parts)} and lost {lost}."
    return _row(evidence, "healthy", text)


def none_stalled(scope: Scope) -> Verdict:
    text = f"No thread was stalled on a resource, or lost {duration(LONG_STALL)} or more waiting for a CPU."
    if not set(scope.host_names) <= set(scope.bound["resolving_hosts"]):
        text = f"No thread lost {duration(LONG_STALL)} or more in one stall, waiting for a CPU or blocked."
    blank: Row = {**dict.fromkeys(Verdict.__annotations__), "steps": []}
    return shaped(
        Verdict, blank, text=text, status="healthy", since=scope.iso(scope.start), until=scope.iso(scope.end)
    )


def first_cause(culprits: Sequence[Culprit]) -> Row:
    fields = (culprits[0] if culprits else Culprit(blame.UNKNOWN)).fields() | {"ongoing": None}
    fields |= _stack_fields("user", None) | _stack_fields("culprit", None)
    return fields if culprits else dict.fromkeys(fields)


def _part(ns: int, whole: int) -> str:
    return percent(ns / whole) if whole else "0"


def _accusation(culprits: Sequence[Culprit], whole: int, one_thread: bool) -> str:
    relations: dict[str, list[Culprit]] = {}
    for culprit in culprits:
        relations.setdefault(culprit.cause.relation, []).append(culprit)
    first, *others = relations.values()
    named = [first, *(group for group in others[:1] if _total(group) >= _RUNNER_UP * _total(first))]
    phrases = [_phrase(group, whole if group is first else None, one_thread) for group in named]
    return f"it spent {', and '.join(phrases)}"


def _phrase(group: list[Culprit], whole: int | None, one_thread: bool) -> str:
    top, total = group[0], _total(group)
    # Own threads are one culprit whatever their names. Of others, the rest are mentioned if they matter.
    ns = total if top.cause.own else top.ns
    amount = duration(ns) + (f" of {duration(whole)} ({_part(ns, whole)})" if whole and ns < whole else "")
    how = wording.story(top.chain, top.cause) if top.chain else wording.doing(top.cause, one_thread)
    sort = "rds" if top.cause.is_of_rds else top.cause.relation
    rest = f", and {duration(total - ns)} {_OTHERS[sort]}" if total - ns > ns * _RUNNER_UP else ""
    return f"{amount} {how}{rest}"


def _total(group: list[Culprit]) -> int:
    return sum(culprit.ns for culprit in group)


def _who(threads: Sequence[Row]) -> Row:
    def shared(*keys: str) -> object:
        values = {tuple(row[key] for key in keys) for row in threads}
        return (values.pop()[-1] or None) if len(values) == 1 else None

    return {
        "host": shared("host"),
        "pid": shared("host", "pid"),
        "tid": shared("host", "tid"),
        "comm": shared("comm"),
        "threads": wording.thread_count(threads),
    }


def _row(evidence: Evidence, status: str, text: str, culprits: Sequence[Culprit] = ()) -> Verdict:
    named, who = first_cause(culprits), _who(evidence.split.threads)
    return shaped(
        Verdict,
        {"text": text, "status": status, **named, **who},
        culprit_host=(named["culprit_host"] or who["host"]) if culprits else None,
        steps=[],
        advice=advice(culprits[0].cause) if culprits else None,
        since=evidence.scope.iso(evidence.scope.start),
        until=evidence.scope.iso(evidence.scope.end),
        observed_ns=evidence.split.ns.total(),
        lost_ns=evidence.lost_ns,
        steal_ns=evidence.steal_ns,
    )
