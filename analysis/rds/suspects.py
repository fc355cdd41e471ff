"""Reads what the rules need: the few windows that may be part of a stall, and what is usual."""

from __future__ import annotations

from collections import defaultdict
from statistics import median

from stallscope.analysis.rds.lanes import KEY, Lanes
from stallscope.analysis.rds.rules import DEEP, NORMAL_BACKLOG, STUCK_NS, Connection, History, Usual
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import END_NS, START_NS, Scope, moment
from stallscope.common import times

MOST_WINDOWS = 200_000
PAST = times.HOUR
_FEWEST_USUAL_WINDOWS = 3

_KEYS = ", ".join(KEY)
# A message's delay is its time in sendmsg and then on the link. That is timed over IB; elsewhere it
# follows from the backlog and the rate, by Little's law.
_DERIVED = f"""queued + unacked AS backlog,
    if(transport = 'ib', cqe_wait_ns / nullIf(cqe_timed, 0),
        greatest(0, backlog - {NORMAL_BACKLOG}) * window_ns / nullIf(send_msg, 0)) AS link_ns,
    if(send_msg > 0, link_ns + send_ns / (send_msg + send_errors), NULL) AS delay_ns,
    arraySum((name, n) -> if(name = 'EINTR', 0, n), `errors.name`, `errors.count`) AS failed,
    bytes * 1e9 / window_ns AS byte_rate"""


def suspect_histories(scope: Scope, lanes: Lanes, slower_than_ns: int) -> tuple[list[History], bool]:
    """The second is whether there were too many windows, so that only the latest were read."""
    rows = scope.query(
        f"""SELECT {_KEYS}, {START_NS} AS start, {END_NS} AS end, {_DERIVED}, send_msg, ib_xmit, send_cqe,
                queued, stuck_ns, connected, reconnects, retransmits, blocked_senders, congested_senders,
                `errors.name` AS error_names, `errors.count` AS error_counts
            FROM rds_windows
            WHERE {lanes.condition(scope)} AND (stuck_ns >= {STUCK_NS} OR backlog >= {DEEP} OR failed > 0
                OR reconnects > 0 OR blocked_senders > 0 OR delay_ns >= {{slower_than:UInt64}}
                OR (ib_xmit > 0 AND send_cqe = 0) OR (queued IS NULL AND send_msg > 0 AND ib_xmit = 0))
            ORDER BY time DESC, {_KEYS} LIMIT {MOST_WINDOWS + 1}""",
        slower_than=slower_than_ns,
    )
    windows: defaultdict[Connection, list[Row]] = defaultdict(list)
    for row in reversed(rows[:MOST_WINDOWS]):
        windows[_connection(row)].append(row)
    usual = _usual(scope, {connection.host for connection in windows}) if windows else {}
    siblings = _Siblings(usual)
    histories = [
        History(each, found, usual.get(each, Usual()), siblings.of(each)) for each, found in windows.items()
    ]
    return histories, len(rows) > MOST_WINDOWS


def _connection(row: Row) -> Connection:
    return Connection(*(row[name] for name in KEY))


def _usual(scope: Scope, hosts: set[str]) -> dict[Connection, Usual]:
    """Lower quartiles, so that a fault may fill most of the time and still stand out."""
    rows = scope.query(
        f"""WITH {_DERIVED}
            SELECT {_KEYS}, count(delay_ns) AS timed, quantileExactLow(0.25)(delay_ns) AS usual_delay,
                quantileExactHighIf(0.5)(byte_rate, send_msg > 0) AS usual_rate, max(ib_xmit) > 0 AS uses_ib,
                quantileExactLow(0.25)(failed / nullIf(failed + send_msg, 0)) AS usual_failures
            FROM rds_windows
            WHERE host IN {{suspects:Array(String)}} AND time >= {moment("past")} AND time < {moment("until")}
            GROUP BY {_KEYS}""",
        suspects=hosts,
        past=max(0, scope.start - PAST),
    )
    return {
        _connection(row): Usual(
            row["usual_delay"] if row["timed"] >= _FEWEST_USUAL_WINDOWS else None,
            row["usual_rate"] or 0,
            row["usual_failures"] or 0,
            bool(row["uses_ib"]),
        )
        for row in rows
    }


class _Siblings:
    """What is usual for a host's other lanes to one peer, and toward its other peers."""

    def __init__(self, usual: dict[Connection, Usual]) -> None:
        self._lanes: dict[tuple[str, str], dict[str, dict[Connection, Usual]]] = defaultdict(dict)
        for each, own in usual.items():
            if own.delay_ns is not None:
                self._lanes[each.host, each.transport].setdefault(each.peer, {})[each] = own
        self._peers = {
            family: {peer: _typical(list(lanes.values())) for peer, lanes in peers.items()}
            for family, peers in self._lanes.items()
        }

    def of(self, connection: Connection) -> dict[str, Usual]:
        family = connection.host, connection.transport
        lanes, peers = self._lanes[family].get(connection.peer, {}), self._peers.get(family, {})
        groups = {
            "the other lanes to this peer": [own for lane, own in lanes.items() if lane != connection],
            "this host's other peers": [own for peer, own in peers.items() if peer != connection.peer],
        }
        return {name: _typical(group) for name, group in groups.items() if group}


def _typical(group: list[Usual]) -> Usual:
    return Usual(median(each.delay_ns or 0 for each in group), median(each.byte_rate for each in group))
