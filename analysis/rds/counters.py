"""Counts and rates: in total, as a time series, and by host and peer."""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stallscope.analysis.rds.lanes import ALL_LANES, KEY, Lanes, Owners
from stallscope.analysis.rds.watched import (
    STEP,
    Watched,
    counting_hosts,
    longest_window,
    rds_warnings,
    report_range,
)
from stallscope.analysis.shared import histograms
from stallscope.analysis.shared.result import Report, Row
from stallscope.analysis.shared.scope import Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.common.background import alongside
from stallscope.common.errors import UsageError
from stallscope.common.units import duration
from stallscope.schemas.tables.rds import STAGES

if TYPE_CHECKING:
    from stallscope.store import Store

TREND_STEPS = 8
MOST_SERIES_ROWS = 500_000

_SUMMED = (*STAGES, "send_errors", "bytes", "reconnects", "retransmits")
# Named apart from the columns, which ClickHouse would otherwise replace by them everywhere.
_TOTALS = ", ".join(
    [
        *(f"sum({name}) AS all_{name}" for name in _SUMMED),
        "max(queued) AS all_max_queued",
        "max(unacked) AS all_max_unacked",
        "intDiv(sum(cqe_wait_ns), nullIf(sum(cqe_timed), 0)) AS all_completion_ns",
    ]
)


class By(enum.StrEnum):
    CONNECTION = "connection"
    HOST = "host"
    PEER = "peer"
    TOS = "tos"

    @property
    def columns(self) -> tuple[str, ...]:
        return KEY if self is By.CONNECTION else (self.value,)


def connections(
    store: Store, selection: Selection, lanes: Lanes = ALL_LANES, by: By = By.CONNECTION
) -> Report:
    scope = lanes.bind(resolve(store, selection))
    covered = alongside(lambda: (Owners(scope), report_range(scope), rds_warnings(scope)))
    window = longest_window(scope)
    # Whole windows in each step, or steady traffic would show as a ripple.
    watched = Watched(scope, -(-(scope.end - scope.start) // (window * (TREND_STEPS - 1))) * window)
    first = watched.steps[0]
    found, omitted = _ranked(
        scope,
        lanes,
        by,
        f"""{_TOTALS}, {histograms.merged("send_times")} AS times,
            sumMap(arrayMap(name -> toString(name), `errors.name`), `errors.count`) AS failures,
            sumResample({first}, {watched.steps.stop}, 1)(ifNull(send_msg, 0), {STEP}) AS trend""",
        step=watched.step_ns,
    )
    senders, more_senders = _senders(scope, lanes)
    send_times = _send_times(scope, lanes)
    owners, covered_range, warnings = covered.result()
    rows = []
    for row in found:
        host, times = row.get("host"), histograms.from_merged(row["times"])
        rows.append(
            _identity(row, owners)
            | _figures(row, watched)
            | {
                "errors": None
                if row["all_send_errors"] is None
                else dict(zip(*row["failures"], strict=True)),
                "send_p50_ns": histograms.percentile(times, 50),
                "send_p99_ns": histograms.percentile(times, 99),
                "trend": [watched.rate(n, host, step) for step, n in enumerate(row["trend"], first)],
            }
        )
    if by is By.CONNECTION:
        _add_reverse(scope, rows)
    return {
        "range": covered_range,
        "connections": rows,
        "senders": senders,
        "send_times": send_times,
        "omitted": {"connections": omitted, "senders": more_senders},
        "warnings": warnings,
    }


def series(
    store: Store, selection: Selection, interval_ns: int, lanes: Lanes = ALL_LANES, by: By = By.CONNECTION
) -> Report:
    """A row for each of the top groups in each interval in which it was watched, quiet or not."""
    scope = lanes.bind(resolve(store, selection))
    groups, omitted = _ranked(scope, lanes, by, _TOTALS)
    check_interval(scope, interval_ns, len(groups))
    watched, owners, keys = Watched(scope, interval_ns), Owners(scope), ", ".join(by.columns)
    types = ", ".join("UInt8" if name == "tos" else "String" for name in by.columns)
    found = scope.query(
        f"""SELECT {keys}, {STEP} AS step, {_TOTALS} FROM rds_windows
            WHERE {lanes.condition(scope)} AND tuple({keys}) IN {{groups:Array(Tuple({types}))}}
            GROUP BY {keys}, step""",
        step=interval_ns,
        groups=[_key(group, by) for group in groups],
    )
    active = {(_key(row, by), row["step"]): row for row in found}
    rows = []
    for step in watched.steps:
        for group in groups:
            if watched.ns(group.get("host"), step):
                row = active.get((_key(group, by), step)) or _quiet(group)
                when = {"time": scope.iso(step * interval_ns)}
                rows.append(when | _identity(row, owners) | _figures(row, watched, step))
    left_out = [f"{omitted:,} quieter rows are left out of each interval; --top 0 shows all"]
    return {
        "range": report_range(scope),
        "series": rows,
        "warnings": rds_warnings(scope) + (left_out if omitted else []),
    }


def check_interval(scope: Scope, interval_ns: int, rows_each: int) -> None:
    if interval_ns < (window := longest_window(scope)):
        raise UsageError(
            f"Steps of {duration(interval_ns)} are shorter than the collectors' windows",
            f"Give an --interval of {duration(window)} or more",
        )
    if (scope.end - scope.start) // interval_ns * max(1, rows_each) > MOST_SERIES_ROWS:
        raise UsageError(
            f"That would be more than {MOST_SERIES_ROWS:,} rows",
            "Give a longer --interval, a shorter range, or fewer connections",
        )


def matrix(store: Store, selection: Selection, lanes: Lanes = ALL_LANES) -> Report:
    """What each host sent to each peer. A host's addresses count as one peer."""
    scope = lanes.bind(resolve(store, selection))
    watched, owners = Watched(scope, scope.end), Owners(scope)
    summed = ("send_msg", "bytes", "send_errors")
    parts = defaultdict(list)
    for row in scope.query(
        f"""SELECT host, peer, {", ".join(f"sum({name}) AS all_{name}" for name in summed)}
            FROM rds_windows WHERE {lanes.condition(scope)} GROUP BY host, peer"""
    ):
        parts[row["host"], owners.of(row["peer"], row["host"]) or row["peer"]].append(row)
    rows = []
    for (host, peer), found in sorted(parts.items()):
        totals = {name: _sum([row[f"all_{name}"] for row in found]) for name in summed}
        rate = watched.rate(totals["send_msg"], host)
        rows.append({"host": host, "peer": peer, **totals, "send_msg_per_s": rate})
    return {"range": report_range(scope), "matrix": rows, "warnings": rds_warnings(scope)}


def _sum(values: list[int | None]) -> int | None:
    measured = [value for value in values if value is not None]
    return sum(measured) if measured else None


def _key(row: Row, by: By) -> tuple[Any, ...]:
    return tuple(row[name] for name in by.columns)


def _ranked(scope: Scope, lanes: Lanes, by: By, figures: str, **parameters: int) -> tuple[list[Row], int]:
    keys = ", ".join(by.columns)
    rows = scope.query(
        f"""SELECT {keys}, {figures}, count() OVER () AS found FROM rds_windows
            WHERE {lanes.condition(scope)} GROUP BY {keys}
            ORDER BY all_send_msg DESC, all_send_errors DESC, {keys} {scope.limit}""",
        **parameters,
    )
    return rows, rows[0]["found"] - len(rows) if rows else 0


def _identity(row: Row, owners: Owners) -> Row:
    peer_host = owners.of(row["peer"], row.get("host")) if "peer" in row else None
    identity = {name: row.get(name) for name in KEY}
    return identity | {"transport": identity["transport"] or None, "peer_host": peer_host}


def _figures(row: Row, watched: Watched, step: int | None = None) -> Row:
    figures = {name.removeprefix("all_"): value for name, value in row.items() if name.startswith("all_")}
    rates = {
        f"{name}_per_s": watched.rate(figures[name], row.get("host"), step) for name in (*STAGES, "bytes")
    }
    return figures | rates


def _quiet(group: Row) -> Row:
    """Zero for what the group's other intervals measured; samples and means are not known."""
    zeroed = {f"all_{name}" for name in _SUMMED if group[f"all_{name}"] is not None}
    return {name: value if name in KEY else 0 if name in zeroed else None for name, value in group.items()}


def _add_reverse(scope: Scope, rows: list[Row]) -> None:
    """What the peer sent back on the same lane, whether or not its host is selected."""
    peers = {row["peer_host"] for row in rows} - {None}
    among = "host IN {peer_hosts:Array(String)}"
    scope = replace(scope, bound={**scope.bound, "peer_hosts": peers})
    counting = set(counting_hosts(scope, among))
    sent_back = {
        _key(row, By.CONNECTION): (row["messages"], row["size"])
        for row in scope.query(
            f"""SELECT {", ".join(KEY)}, sum(send_msg) AS messages, sum(bytes) AS size FROM rds_windows
                WHERE {among} AND {scope.overlaps()} GROUP BY {", ".join(KEY)}"""
        )
    }
    for row in rows:
        lane = row["peer_host"], row["peer"], row["local"], row["tos"]
        # A saved printout names no transport, at either end.
        transports = (row["transport"], "") if row["transport"] else ("", "ib", "tcp")
        found = (sent_back[*lane, name] for name in transports if (*lane, name) in sent_back)
        nothing = (0, None if row["bytes"] is None else 0) if row["peer_host"] in counting else (None, None)
        row["reverse_send_msg"], row["reverse_bytes"] = next(found, nothing)


def _senders(scope: Scope, lanes: Lanes) -> tuple[list[Row], int]:
    rows = scope.query(
        f"""SELECT host, s_pid, s_comm, sum(s_count) AS messages, sum(s_bytes) AS size,
                count() OVER () AS found
            FROM rds_windows ARRAY JOIN `senders.pid` AS s_pid, `senders.comm` AS s_comm,
                `senders.count` AS s_count, `senders.bytes` AS s_bytes
            WHERE {lanes.condition(scope)} GROUP BY host, s_pid, s_comm
            ORDER BY messages DESC, host, s_pid, s_comm {scope.limit}"""
    )
    senders = [
        {
            "host": row["host"],
            "pid": row["s_pid"] or None,
            "comm": row["s_comm"] if row["s_pid"] else None,
            "send_msg": row["messages"],
            "bytes": row["size"],
        }
        for row in rows
    ]
    return senders, rows[0]["found"] - len(rows) if rows else 0


def _send_times(scope: Scope, lanes: Lanes) -> list[Row]:
    (row,) = scope.query(
        f"SELECT {histograms.merged('send_times')} AS times FROM rds_windows WHERE {lanes.condition(scope)}"
    )
    return list(histograms.log2_rows(histograms.from_merged(row["times"])))
