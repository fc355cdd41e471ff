"""Reads what the rules need: the few windows that may be part of a stall, and what is usual."""

from collections import defaultdict
from statistics import median

from stallscope.analysis.rds.lanes import SQL
from stallscope.analysis.rds.rules import DEEP, NORMAL_BACKLOG, STUCK_NS, Connection, History, Usual
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.common import times

MOST_WINDOWS = 200_000
PAST = times.HOUR
_FEWEST_USUAL_WINDOWS = 3


def suspect_histories(scope: Scope, slower_than_ns: int) -> tuple[list[History], bool]:
    """The second is whether there were too many windows, so that only the latest were read."""
    scope = scope.binding(stuck=STUCK_NS, deep=DEEP, normal_backlog=NORMAL_BACKLOG)
    rows = scope.query(SQL.suspect_windows, slower_than=slower_than_ns, top=MOST_WINDOWS + 1)
    windows: defaultdict[Connection, list[Row]] = defaultdict(list)
    for row in reversed(rows[:MOST_WINDOWS]):
        windows[Connection.of(row)].append(row)
    usual = _usual(scope, {connection.host for connection in windows}) if windows else {}
    siblings = _Siblings(usual)
    histories = [
        History(each, found, usual.get(each, Usual()), siblings.of(each)) for each, found in windows.items()
    ]
    return histories, len(rows) > MOST_WINDOWS


def _usual(scope: Scope, hosts: set[str]) -> dict[Connection, Usual]:
    rows = scope.query(SQL.usual, suspects=hosts, from_time=times.sql_time(scope.start - PAST))
    return {
        Connection.of(row): Usual(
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
