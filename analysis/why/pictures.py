"""What a page draws of a verdict: its chain, and what those threads did around the stall."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stallscope.analysis.shared.queries import TRUE
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.analysis.why import narration, wording
from stallscope.analysis.why.culprits import Culprit
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.records import Record
from stallscope.analysis.why.result import Lane, Node, Surroundings, Verdict
from stallscope.schemas.waits import Doing

COLUMNS = 400
_MARGIN = 0.2  # of the stall's length, on either side


def of_record(record: Record) -> list[Node]:
    links, cause = record.links, record.cause
    blamed = [at for at, link in enumerate(links) if link.pid and link.pid == cause.pid]
    blamed = [
        at for at in blamed if cause.tid in (None, links[at].tid) and links[at].doing != Doing.DEADLOCKED
    ]
    return [
        Node(
            (link.resource or "another host") if link.doing == Doing.REMOTE else link.comm,
            narration.caption(record, at),
            None if link.doing == Doing.REMOTE else link.host,
            link.pid or None,
            link.tid or None,
            link.stack.frames(),
            is_culprit=record.stalled and at == (blamed[-1] if blamed else len(links) - 1),
        )
        for at, link in enumerate(links)
    ]


def of_summaries(verdict: Verdict, culprit: Culprit) -> list[Node]:
    """Where no record has the story."""

    def frames(functions: list[str] | None, locations: list[str] | None) -> list[tuple[str, str]]:
        return list(zip(functions or (), locations or (), strict=True))

    host, cause, waiters = verdict["host"], culprit.cause, culprit.chain
    doings = [*map(wording.waiting, waiters[:-1]), wording.doing(cause)]
    name = verdict["comm"] or "the selected threads"
    own = frames(verdict["user_frames"], verdict["user_locations"])
    nodes = [Node(name, doings[0], host, verdict["pid"], verdict["tid"], own)]
    nodes += [
        Node(step.comm, doing, host, None, step.tid)
        for step, doing in zip(waiters[1:], doings[1:], strict=True)
    ]
    theirs = frames(verdict["culprit_frames"], verdict["culprit_locations"])
    ids = verdict["culprit_host"], verdict["culprit_pid"], verdict["culprit_tid"]
    return [*nodes, Node(cause.name, f"the cause ({cause.relation})", *ids, theirs, is_culprit=True)]


def surroundings(scope: Scope, chain: Sequence[Node], begins: int, ends: int) -> Surroundings | None:
    """None if there is no detail of them."""
    since, column_ns = _grid(begins, ends)
    lanes = _lanes(scope, chain, since, column_ns)
    if not lanes:
        return None
    known = [at for columns in lanes[0].shares.values() for at, share in enumerate(columns) if share]
    if known and max(known) - min(known) < COLUMNS // 2:  # or most of the picture would be blank
        since, column_ns = _grid(since + min(known) * column_ns, since + (max(known) + 1) * column_ns)
        lanes = _lanes(scope, chain, since, column_ns)
    length = COLUMNS * column_ns
    stall = (begins - since) / length, (ends - since) / length
    return Surroundings(scope.iso(since), scope.iso(since + length), length, stall, lanes)


def _grid(begins: int, ends: int) -> tuple[int, int]:
    """Where the columns start, and the length of each."""
    margin = int((ends - begins) * _MARGIN)
    return max(0, begins - margin), max(1, -(-(ends - begins + 2 * margin) // COLUMNS))


def _lanes(scope: Scope, chain: Sequence[Node], since: int, column_ns: int) -> list[Lane]:
    threads = {(node.host, node.tid): node for node in chain if node.host and node.tid}
    until = since + COLUMNS * column_ns
    around = replace(scope.of_rows(), since=since, true_since=since, own_since={}, until=until)
    around = replace(around, start=max(0, since - LONGEST_WINDOW)).on_hosts({host for host, _ in threads})
    rows = (
        around.query(SQL.lanes, labelled_run=TRUE, drawn=list(threads), column_ns=column_ns)
        if threads
        else []
    )
    shares: defaultdict[tuple[str, int], dict[str, list[float]]] = defaultdict(dict)
    for row in rows:
        columns = shares[row["host"], row["tid"]][row["its_state"]] = [0.0] * COLUMNS
        for column, ns in zip(*row["parts"], strict=True):
            columns[column] = min(1.0, ns / column_ns)
    return [Lane(node, shares[key]) for key, node in threads.items() if key in shares]
