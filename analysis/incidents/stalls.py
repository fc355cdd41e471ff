"""The incidents that stall records show."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from stallscope.analysis.incidents.causes import PARTS, SQL, Cause, Found, Story
from stallscope.analysis.incidents.result import Spell, Victim
from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.result import Question, Row, left_out
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import narration, remote
from stallscope.analysis.why.records import Record
from stallscope.common import times
from stallscope.common.background import in_pairs
from stallscope.schemas.services import service_of

MOST_VICTIMS = 20_000
MOST_FOLLOWED = 8  # addresses, each in one hour
_SLACK_NS = times.SECOND
Key = tuple[str, int, int]  # a stall's host, run and number


def _service_in(row: Row) -> str:
    cgroup, process = row["its_service"]
    return service_of(unit_name(cgroup), process)


def find(scope: Scope, threshold_ns: int, spells: int) -> tuple[list[Found], list[str]]:
    rows = scope.query(SQL.victims, **PARTS, threshold=threshold_ns, spells=spells, most=MOST_VICTIMS)
    found = [
        Found(Cause.of(*row["its_cause"]), _victim(scope, row), row["telling"][0], row=row) for row in rows
    ]
    cut = f"Only the worst {MOST_VICTIMS:,} victims are counted. Narrow the range, or raise --threshold"
    return _with_known_holders(_past_addresses(scope, found)), [cut] * bool(left_out(rows))


def _victim(scope: Scope, row: Row) -> Victim:
    (cgroup, _), (_, begins, ends, *_, tid, comm) = row["its_service"], row["telling"]
    # Where rows have expired, rollups know threads only by name.
    thread = {"tid": tid} if scope.sources.has_rows_from(begins) else {"comm": comm}
    return Victim(
        row["host"],
        _service_in(row),
        [Spell(start, end, ns) for end, start, ns in row["latest"]],
        **{name: row[name] for name in ("since", "stalls", "worst_ns", "lost_ns", "stalled_ns")},
        goes_on=bool(row["is_open"]),
        question=Question.of("why", host=row["host"], **thread, since=scope.span(begins, ends)),
        filters={"comm": comm} if cgroup in ("", "/") else {"cgroup": cgroup},
        background=bool(row["its_background"]),
    )


def key_of(found: Found) -> Key:
    assert found.row
    _, _, _, _, run, stall, *_ = found.row["telling"]
    return found.victim.host, run, stall


def _rows(scope: Scope, wanted: Iterable[tuple[Key, int]]) -> dict[Key, Row]:
    """Each is given with the start of its row's window."""
    if not (opens := dict(wanted)):
        return {}
    windows = {(host, times.sql_time(ns)) for (host, _, _), ns in opens.items()}
    rows = scope.query(SQL.records, **PARTS, windows_of=windows, stalls_of=list(opens))
    return {(row["host"], row["run"], row["stall"]): row for row in rows}


def _records(scope: Scope, found: Sequence[Found]) -> list[Record | None]:
    """None for one that has expired meanwhile."""
    rows = _rows(scope, ((key_of(each), each.row["telling"][3]) for each in found if each.row))
    return [Record.of(row, row["lost_ns"]) if (row := rows.get(key_of(each))) else None for each in found]


def worst_records(scope: Scope, found: Sequence[Found]) -> list[Record | None]:
    """Of these victims, as far as they can be followed."""
    unread = [each for each in found if each.row and not each.record]
    read = dict(zip(map(id, unread), _records(scope, unread), strict=True))
    return [each.record or read.get(id(each)) for each in found]


def _past_addresses(scope: Scope, found: list[Found]) -> list[Found]:
    """Puts those that wait for another host under the cause that is found there."""
    places: defaultdict[tuple[str, int], list[Found]] = defaultdict(list)
    for each in found:
        if each.cause.sort == "remote":
            places[each.cause.name, each.victim.until // times.HOUR].append(each)
    if not places:
        return found
    # Each address's latest hour, and then the ones before.
    order = sorted(places, key=lambda place: (sum(p[0] == place[0] and p > place for p in places), place))
    worst = {place: max(places[place], key=lambda each: each.rank_ns) for place in order[:MOST_FOLLOWED]}
    records = dict(zip(worst, _records(scope, list(worst.values())), strict=True))
    known = {place: record for place, record in records.items() if record}
    ends = dict(
        zip(known, in_pairs(lambda r: remote.to_the_end(scope, r), list(known.values())), strict=True)
    )
    causes = {place: _cause_of(scope, record) for place, record in ends.items()}
    moved = [each for each in found if each.cause.sort != "remote"]
    for place, group in places.items():
        followed = [each for each in ends if each[0] == place[0]]
        if not (near := min(followed, key=lambda each: abs(each[1] - place[1]), default=None)):
            moved += group
        elif ends[near].stalled:
            # Only the one that was followed can tell the story.
            moved += [
                replace(each, cause=causes[near], record=ends[near])
                if each is worst[near]
                else replace(each, cause=causes[near], rank_ns=0)
                for each in group
            ]
    return moved


def _with_known_holders(found: list[Found]) -> list[Found]:
    """A chain may end at a program that waited for nobody known, whose own records say for whom."""
    known: defaultdict[tuple[str, str | None], list[Found]] = defaultdict(list)
    for each in found:
        if each.cause.sort != "unknown":
            known[each.victim.host, each.victim.service].append(each)

    def moved(each: Found) -> Found:
        if each.cause.sort != "unknown" or not each.row or each.record:
            return each
        (_, program, cgroup), victim = each.row["its_cause"], each.victim
        for other in known[victim.host, service_of(unit_name(cgroup), program)]:
            if (
                other.victim.since - _SLACK_NS <= victim.since
                and victim.until <= other.victim.until + _SLACK_NS
            ):
                return replace(each, cause=other.cause, rank_ns=0)
        return each

    return list(map(moved, found))


def _cause_of(scope: Scope, record: Record) -> Cause:
    there, blame = record.leaving, record.cause
    if blame.kind == "network":
        return Cause("network", record.links[-1].host)
    if record.links[-1].host != there["host"]:  # the server has no record of it
        return Cause.of("holding", blame.name, blame.cgroup or "")
    key = there["host"], there["run"], there["stall"]
    row = _rows(scope, [(key, there["begins"] - there["began_offset_ns"])]).get(key)
    return Cause.of(*row["its_cause"]) if row else Cause("remote", blame.name)


def story_of(record: Record) -> Story:
    subject, how_long = narration.subject(record), narration.how_long([record])
    text = f"{subject} was stalled {how_long} {narration.predicate(record)}"
    cause = remote.as_holder(record).cause
    return Story(text, cause.name or "unknown", cause.relation)
