"""Counts and rates: in total, as a time series, and by host and peer."""

from collections import defaultdict

from stallscope.analysis.rds.lanes import KEY, PARTS, SQL, Owners
from stallscope.analysis.rds.result import By, Cell, Connections, Matrix, Sender, Series, Step, Traffic
from stallscope.analysis.rds.watched import Watched, longest_window, rds_warnings, report_range
from stallscope.analysis.shared import histograms
from stallscope.analysis.shared.queries import FALSE, TRUE
from stallscope.analysis.shared.result import Row, left_out, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.common import times
from stallscope.common.background import alongside
from stallscope.common.errors import UsageError
from stallscope.common.units import duration
from stallscope.schemas.tables.rds import STAGES

TREND_STEPS = 8  # as counters.sql has it
MOST_SERIES_ROWS = 500_000
_SUMMED = (*STAGES, "send_errors", "bytes", "reconnects", "retransmits")


def connections(scope: Scope, by: By, filtered: bool) -> Connections:
    covered = alongside(lambda: (Owners(scope), report_range(scope), rds_warnings(scope)))
    window = scope.sources.grain_ns or longest_window(scope)
    # Whole windows in each step, or steady traffic would show as a ripple.
    watched = Watched(scope, -(-(scope.end - scope.start) // (window * (TREND_STEPS - 1))) * window)
    found = _counters(scope, by, distributions=TRUE, step=watched.step_ns, first_step=watched.steps[0])
    senders, (send_times,) = scope.query(SQL.senders), scope.query(SQL.send_times)
    owners, covered_range, warnings = covered.result()
    rows = [_with_rates(row, owners, watched) for row in found]
    if by is By.CONNECTION:
        _add_reverse(scope, rows)
    return Connections(
        [_traffic(row, watched) for row in rows],
        [
            shaped(
                Sender,
                row,
                pid=row["pid"] or None,
                comm=row["comm"] if row["pid"] else None,
                bytes=row["size"],
                send_msg=row["messages"],
            )
            for row in senders
        ],
        histograms.log2_rows(histograms.from_merged(send_times["times"])),
        range=covered_range,
        omitted={"connections": left_out(found), "senders": left_out(senders)},
        warnings=warnings,
        by=by,
        filtered=filtered,
    )


def _traffic(row: Row, watched: Watched) -> Traffic:
    send_times = histograms.from_merged(row["times"])
    return shaped(
        Traffic,
        row,
        errors=None if row["send_errors"] is None else dict(zip(*row["failures"], strict=True)),
        send_p50_ns=histograms.percentile(send_times, 50),
        send_p99_ns=histograms.percentile(send_times, 99),
        trend=[
            watched.rate(n, row["host"], step) for step, n in zip(watched.steps, row["trend"], strict=False)
        ],
    )


def series(scope: Scope, interval_ns: int, by: By) -> Series:
    """A row for each of the top groups in each interval in which it was watched, quiet or not."""
    groups = _counters(scope, by)
    check_interval(scope, interval_ns, len(groups))
    watched, owners, ids = Watched(scope, interval_ns), Owners(scope), [group["id"] for group in groups]
    found = _counters(
        scope, by, period=interval_ns, any_group=FALSE, ids=ids, top=len(ids) * len(watched.steps)
    )
    active = {(row["id"], row["slot"]): row for row in found}
    rows = []
    for step in watched.steps:
        for group in groups:
            if watched.ns(group["host"], step):
                row = _with_rates(active.get((group["id"], step)) or _quiet(group), owners, watched, step)
                rows.append(shaped(Step, row, time=scope.iso(step * interval_ns)))
    warnings = rds_warnings(scope)
    if omitted := left_out(groups):
        warnings.append(f"{omitted:,} quieter rows are left out of each interval; --top 0 shows all")
    return Series(rows, range=report_range(scope), warnings=warnings, by=by)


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


def matrix(scope: Scope) -> Matrix:
    """What each host sent to each peer. A host's addresses count as one peer."""
    watched, owners = Watched(scope, scope.end), Owners(scope)
    parts = defaultdict(list)
    for row in scope.query(SQL.matrix):
        parts[row["host"], owners.of(row["peer"], row["host"]) or row["peer"]].append(row)
    rows = []
    for (host, peer), found in sorted(parts.items()):
        totals = {
            name: _sum([row[f"all_{name}"] for row in found]) for name in ("send_msg", "bytes", "send_errors")
        }
        rows.append(
            shaped(Cell, totals, host=host, peer=peer, send_msg_per_s=watched.rate(totals["send_msg"], host))
        )
    addresses = {pair: sorted(row["peer"] for row in found) for pair, found in parts.items()}
    return Matrix(rows, range=report_range(scope), addresses=addresses, warnings=rds_warnings(scope))


def _sum(values: list[int | None]) -> int | None:
    measured = [value for value in values if value is not None]
    return sum(measured) if measured else None


def _counters(scope: Scope, by: By, **given: object) -> list[Row]:
    """Of a connection's key, only the columns that the whole group shares; the rest are None."""
    usual = {
        "period": times.LATEST,
        "any_group": TRUE,
        "ids": [],
        "distributions": FALSE,
        "step": 1,
        "first_step": 0,
    }
    shared = KEY if by is By.CONNECTION else (by.value,)
    return [
        {name.removeprefix("all_"): value for name, value in row.items()}
        | dict.fromkeys(KEY)
        | dict(zip(shared, row["key"], strict=True))
        for row in scope.query(SQL.counters, group=PARTS[f"by_{by}"], **usual | given)
    ]


def _with_rates(row: Row, owners: Owners, watched: Watched, step: int | None = None) -> Row:
    rates = {f"{name}_per_s": watched.rate(row[name], row["host"], step) for name in (*STAGES, "bytes")}
    peer_host = None if row["peer"] is None else owners.of(row["peer"], row["host"])
    return row | rates | {"transport": row["transport"] or None, "peer_host": peer_host}


def _quiet(group: Row) -> Row:
    """Zero for what the group's other intervals measured; samples and means are not known."""
    zeroed = {name for name in _SUMMED if group[name] is not None}
    return {name: value if name in KEY else 0 if name in zeroed else None for name, value in group.items()}


def _add_reverse(scope: Scope, rows: list[Row]) -> None:
    """What the peer sent back on the same lane, whether or not its host is selected."""
    scope = scope.binding(
        peer_hosts={row["peer_host"] for row in rows} - {None}, collectors=PARTS["on_peer_host"]
    )
    counting = {row["host"] for row in scope.query(SQL.counting_hosts)}
    sent_back = {row["key"]: (row["messages"], row["size"]) for row in scope.query(SQL.sent_back)}
    for row in rows:
        lane = row["peer_host"], row["peer"], row["local"], row["tos"]
        # A saved printout names no transport, at either end.
        transports = (row["transport"], "") if row["transport"] else ("", "ib", "tcp")
        found = (sent_back[*lane, name] for name in transports if (*lane, name) in sent_back)
        nothing = (0, None if row["bytes"] is None else 0) if row["peer_host"] in counting else (None, None)
        row["reverse_send_msg"], row["reverse_bytes"] = next(found, nothing)
