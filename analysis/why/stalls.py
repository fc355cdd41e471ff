"""The rows of the `stalls` table."""

from collections.abc import Sequence

from stallscope.analysis.shared.result import Row, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame, narration, sampling, verdict
from stallscope.analysis.why.chains import Interval
from stallscope.analysis.why.culprits import Culprit, Evidence, counts_as_stall
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.records import Record
from stallscope.analysis.why.result import ChainStep, Stall, Verdict
from stallscope.common.units import duration

SHORTEST = 10**6


def longest_stalls(
    evidence: Evidence, records: Sequence[Record], judged: Verdict, senders: Sequence[Evidence]
) -> list[Stall]:
    """Those with a record or in the detail have their chains, and those known only from summaries do not."""
    records = sorted((each for each in records if each.stalled), key=lambda each: -each.lost_ns)

    def has_record(row: Row, middle: int) -> bool:
        thread = blame.thread_of(row)
        return any(each.thread == thread and each.row["begins"] <= middle < each.ends for each in records)

    found = [
        interval
        for interval in evidence.followed.weights
        if counts_as_stall(interval) and interval.ns >= SHORTEST
    ]
    rows = [record_row(evidence.scope, record) for record in records[: 4 * sampling.LONGEST]]
    rows += [_followed_row(evidence, i) for i in found if not has_record(i.row, i.row["begins"] + i.ns // 2)]
    rows += map(episode_row, senders)
    for row in evidence.scope.query(SQL.longest_in_windows, top=sampling.LONGEST):
        is_known = has_record(row, row["begins"] + row["ns"] // 2) or any(_same(each, row) for each in found)
        if row["ns"] >= SHORTEST and not is_known:
            rows.append(_summary_row(evidence, row))
    rows.sort(key=lambda row: (-row["duration_ns"], row["time"]))
    if records:  # the table begins with what the sentence is about
        rows.sort(key=lambda row: (row["relation"], row["name"]) != (judged["relation"], judged["name"]))
    return rows[: sampling.LONGEST]


def record_row(scope: Scope, record: Record) -> Stall:
    row, chain = record.row, record.chain()
    return shaped(
        Stall,
        {**row, **verdict.of_record(record)},
        pid=row["pid"] or None,
        time=scope.iso(row["begins"]),
        duration_ns=row["span_ns"],
        state=record.state if row["waits"] == 1 else None,
        chain=[shaped(ChainStep, vars(step)) for step in chain],
        verdict=f"It was stalled {narration.how_long([record])} {narration.predicate(record)}.",
    )


def episode_row(evidence: Evidence) -> Stall:
    scope, (thread,) = evidence.scope, evidence.split.threads
    when = scope.iso(scope.start), scope.end - scope.start
    return _row(thread, *when, None, evidence.lost_ns, evidence.culprits, verdict.accusation(evidence))


def _same(interval: Interval, row: Row) -> bool:
    middle = row["begins"] + row["ns"] // 2
    is_thread = all(interval.row[key] == row[key] for key in ("host", "run", "thread"))
    return is_thread and bool(interval.row["begins"] <= middle < interval.row["ends"])


def _followed_row(evidence: Evidence, interval: Interval) -> Stall:
    when = evidence.scope.iso(interval.row["begins"]), interval.ns
    return _row(
        interval.row,
        *when,
        interval.row["state"],
        interval.lost_ns,
        verdict.named_in(interval),
        verdict.of_one_interval(interval),
    )


def _summary_row(evidence: Evidence, row: Row) -> Stall:
    thread = {"host": row["host"], **{key: row[f"last_{key}"] for key in ("pid", "tid", "comm")}}
    how = "waiting for a CPU" if row["state"] == "wait" else "blocked"
    text = f"it spent {duration(row['ns'])} {how}; only its summary is known"
    return _row(thread, evidence.scope.iso(row["begins"]), row["ns"], row["state"], None, [], text)


def _row(
    thread: Row,
    time: str,
    ns: int,
    state: str | None,
    lost_ns: int | None,
    culprits: list[Culprit],
    text: str,
) -> Stall:
    return shaped(
        Stall,
        {**verdict.first_cause(culprits), **thread, "time": time, "duration_ns": ns, "lost_ns": lost_ns},
        pid=thread["pid"] or None,
        state=state,
        culprit_host=(culprits[0].cause.host or thread["host"]) if culprits else None,
        chain=culprits[0].steps() if culprits else [],
        verdict=f"I{text[1:]}.",
    )
