"""Counts and rates: in total, as a time series, and by host and peer."""

from collections import Counter, defaultdict

from stallscope.analysis.rds import other_ends, participants
from stallscope.analysis.rds.lanes import KEY, PARTS, SQL
from stallscope.analysis.rds.result import By, Cell, Connections, Matrix, Series, Step, Traffic
from stallscope.analysis.rds.watched import Watched, longest_window, rds_warnings, report_range
from stallscope.analysis.shared import histograms
from stallscope.analysis.shared.addresses import Owners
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
_RATED = (*STAGES, "bytes", "recv_msg", "recv_bytes", "rdma_bytes")
_ZERO_IF_QUIET = (
    *_RATED,
    *("send_errors", "reconnects", "retransmits", "blocked_ns", "arrived_msg", "arrived_bytes", "drops"),
    *("rdma_reads", "rdma_writes", "rdma_read_bytes", "rdma_write_bytes", "rdma_failures"),
    *("gap_ns", "gap_count", "longest_gap_ns", "longest_unread_ns"),
)
_IN_MATRIX = (
    *("send_msg", "bytes", "send_errors", "recv_msg", "recv_bytes"),
    *("rdma_reads", "rdma_writes", "rdma_bytes", "drops"),
)


def connections(scope: Scope, by: By, filtered: bool) -> Connections:
    covered = alongside(lambda: (Owners(scope), report_range(scope), rds_warnings(scope)))
    processes = alongside(lambda: (participants.senders(scope), participants.receivers(scope)))
    window = scope.sources.grain_ns or longest_window(scope)
    # Whole windows in each step, or steady traffic would show as a ripple.
    watched = Watched(scope, -(-(scope.end - scope.start) // (window * (TREND_STEPS - 1))) * window)
    found = _counters(scope, by, distributions=TRUE, step=watched.step_ns, first_step=watched.steps[0])
    (lengths,), omitted = scope.query(SQL.histograms), {"connections": left_out(found)}
    owners, covered_range, warnings = covered.result()
    rows = [_derived(scope, row, owners, watched) for row in found]
    if by is By.CONNECTION:
        other_ends.add(scope, rows)
    (senders, omitted["senders"]), (receivers, omitted["receivers"]) = processes.result()
    send_times, rdma_times, gaps = (
        histograms.log2_rows(histograms.from_merged(lengths[f"of_{name}"]))
        for name in ("sends", "transfers", "gaps")
    )
    return Connections(
        [_traffic(row, watched) for row in rows],
        senders,
        send_times,
        receivers,
        rdma_times,
        gaps,
        participants.handlers(scope, found) if by is By.CONNECTION else [],
        range=covered_range,
        omitted=omitted,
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
                row = _derived(scope, active.get((group["id"], step)) or _quiet(group), owners, watched, step)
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
        totals = {name: _sum([row[f"all_{name}"] for row in found]) for name in _IN_MATRIX}
        rates = {
            f"{name}_per_s": watched.rate(totals[name], host)
            for name in ("send_msg", "recv_msg", "rdma_bytes")
        }
        transfers = sum((Counter(histograms.from_map(row["transfers"])) for row in found), Counter[int]())
        gaps = [row["all_longest_gap_ns"] for row in found if row["all_longest_gap_ns"] is not None]
        longest = {
            "rdma_p99_ns": histograms.percentile(transfers, 99),
            "longest_gap_ns": max(gaps, default=None),
        }
        rows.append(shaped(Cell, totals | rates | longest, host=host, peer=peer))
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


def _derived(scope: Scope, row: Row, owners: Owners, watched: Watched, step: int | None = None) -> Row:
    transfers = histograms.from_map(row["transfers"] or ())
    reasons = dict(zip(*row["reasons"] or (), strict=True))
    return {
        **row,
        **{f"{name}_per_s": watched.rate(row[name], row["host"], step) for name in _RATED},
        "transport": row["transport"] or None,
        "peer_host": None if row["peer"] is None else owners.of(row["peer"], row["host"]),
        "rdma_p50_ns": histograms.percentile(transfers, 50),
        "rdma_p99_ns": histograms.percentile(transfers, 99),
        "drop_reasons": reasons if reasons or row["drops"] is not None else None,
        "gaps": None if row["gap_ns"] is None else row["gap_count"],
        "longest_gap_at": scope.iso(row["gap_start"]) if row["longest_gap_ns"] else None,
    }


def _quiet(group: Row) -> Row:
    """Zero for what the group's other intervals measured; samples and means are not known."""
    zeroed = {name for name in _ZERO_IF_QUIET if group[name] is not None}
    return {name: value if name in KEY else 0 if name in zeroed else None for name, value in group.items()}
