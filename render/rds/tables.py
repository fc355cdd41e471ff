"""The `rds` reports as text."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich.cells import cell_len

from stallscope.analysis.rds.result import By, Connections, Matrix, RdsResult, Series, Stalls
from stallscope.common import units
from stallscope.common.text import plain
from stallscope.render.page import WIDTH, Column, Page, Row

_BARS = "▁▂▃▄▅▆▇█"
_SHOWN_PROCESSES = 10
_SHOWN_SHARE = 0.1  # of a connection's completions
_SHOWN_LINES = 12  # under one finding


def rate(per_second: float) -> str:
    return f"{per_second:.2g}" if 0 < per_second < 10 else units.count(per_second)


def _trend(rates: Sequence[float | None]) -> str:
    """Scaled to the row's own peak. A dot is no traffic, and a blank is not watched."""
    peak = max(filter(None, rates), default=0)
    return "".join(
        " " if each is None else _BARS[round(each / peak * (len(_BARS) - 1))] if each else "·"
        for each in rates
    )


def _peer(row: Row) -> str:
    return f"{row['peer_host']} {row['peer']}" if row["peer_host"] else str(row["peer"])


def _identity(page: Page, by: By) -> list[Column]:
    peer, tos = Column("PEER", _peer), Column("TOS", "tos", str)
    if by is By.CONNECTION:
        return [*page.host_column(), Column("LOCAL", "local"), peer, tos, Column("VIA", "transport")]
    return [{By.HOST: Column("HOST", "host"), By.PEER: peer, By.TOS: tos}[by]]


_STAGES = [
    Column("XMIT", "send_xmit", units.count),
    Column("IB_XMIT", "ib_xmit", units.count),
    Column("CQE", "send_cqe", units.count),
]
_READ = Column("READ", "recv_msg", units.count)
# Each grid's field, title and unit. All but the first are left out if they have nothing.
GRIDS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "send_msg_per_s": ("Messages a second, from each host to each peer", rate),
    "recv_msg_per_s": ("Messages a second that each host read from each peer", rate),
    "rdma_bytes_per_s": (
        "RDMA bytes a second, that each host asked of each peer",
        lambda n: units.size(round(n)),
    ),
    "rdma_p99_ns": ("The 99th percentile of those transfers' time", units.duration),
    "longest_gap_ns": ("The longest gap in transmission", units.duration),
    "drops": ("Dropped and cancelled messages", units.count),
}


def grids(result: Matrix) -> list[str]:
    first, *others = GRIDS
    rows: Sequence[Row] = result.matrix
    return [first, *(name for name in others if any(row[name] for row in rows))]


def _nothing(
    result: RdsResult, otherwise: str = "No RDS traffic was recorded on the selected connections."
) -> str:
    return otherwise if result.range["rds_hosts"] else "RDS is unavailable on every selected host."


def show(page: Page, result: Connections | Series | Matrix | Stalls) -> None:
    page.header()
    match result:
        case Connections():
            _show_connections(page, result, result.by)
        case Series():
            _show_series(page, result, result.by)
        case Matrix():
            _show_matrix(page, result)
        case Stalls():
            _show_stalls(page, result)


def _show_connections(page: Page, result: Connections, by: By) -> None:
    rows, identity = result.connections, _identity(page, by)
    sent = [Column("SENDMSG", "send_msg", units.count), Column("/S", "send_msg_per_s", rate)]
    back = [Column("BACK", "reverse_send_msg", units.count)] if by is By.CONNECTION else []
    trend = Column("TREND", "trend", _trend)
    title = "Messages sent; BACK is what the peer sent on the same lane" if back else "Messages sent"
    traffic = [
        *sent,
        *back,
        Column("BYTES", "bytes", units.size),
        Column("ERRORS", "send_errors", units.count),
    ]
    page.table("connections", title, [*identity, *traffic, trend], _nothing(result))
    path = [
        *_STAGES,
        Column("CQE_AVG", "completion_ns", units.duration),
        Column("SEND_P99", "send_p99_ns", units.duration, spare=True),
    ]
    page.rows("connections", "The send path: calls, and how long they took", rows, [*identity, *path])
    queues = [
        Column("QUEUED", "max_queued", units.count),
        Column("UNACKED", "max_unacked", units.count),
        Column("BREAKS", "reconnects", units.count),
        Column("RESENT", "retransmits", units.count),
        Column("FAILED", lambda row: _counts(row["errors"]), hide_empty=True, wrap=True),
    ]
    affected = [row for row in rows if row["max_queued"] or row["reconnects"] or row["send_errors"]]
    page.rows("connections", "Queues at their deepest, breaks and errors", affected, [*identity, *queues])
    _show_other_figures(page, rows, identity, by)
    sent = [Column("SENDMSG", "send_msg", units.count), Column("BYTES", "bytes", units.size)]
    _show_processes(page, "senders", sent)
    _show_processes(page, "receivers", [_READ, Column("BYTES", "recv_bytes", units.size)])
    # One histogram of a whole cluster says little, and its handlers are too many.
    if result.filtered or not page.shows("connections"):
        page.histogram("send_times", "Time in sendmsg", result.send_times)
        page.histogram("rdma_times", "RDMA transfers, from their send to their completion", result.rdma_times)
        page.histogram("gaps", "Gaps in transmission while messages waited", result.gaps)
        lane = [
            *page.host_column(),
            Column("LOCAL", "local"),
            Column("PEER", "peer"),
            Column("TOS", "tos", str),
        ]
        where = [Column("SIDE", "side"), Column("CPU", "cpu", str), Column("IRQ", "irq", str)]
        by_whom = [
            Column("IN", lambda row: row["name"] or "the running task"),
            Column("SHARE", "share", units.percent),
        ]
        main = [
            row for row in result.handlers if row["share"] >= _SHOWN_SHARE or not page.shows("connections")
        ]
        page.rows("handlers", "Where completions were handled", main, [*lane, *where, *by_whom])


def _show_other_figures(page: Page, rows: Sequence[Row], identity: list[Column], by: By) -> None:
    def table(title: str, shown_by: tuple[str, ...], *columns: Column) -> None:
        shown = [row for row in rows if any(row.get(name) for name in shown_by)]
        page.rows("connections", title, shown, [*identity, *columns])

    sent = [Column("PEER_SENT", "reverse_send_msg", units.count)] if by is By.CONNECTION else []
    table(
        "Messages received, and how long they lay unread",
        ("arrived_msg", "recv_msg", "longest_unread_ns"),
        *sent,
        Column("ARRIVED", "arrived_msg", units.count),
        _READ,
        Column("BYTES", "recv_bytes", units.size, spare=True),
        Column("LAY_AVG", "unread_ns", units.duration),
        Column("LAY_MAX", "longest_unread_ns", units.duration),
    )
    table(
        "RDMA transfers that this end asked for",
        ("rdma_reads", "rdma_writes", "rdma_failures"),
        Column("READS", "rdma_reads", units.count),
        Column("WRITES", "rdma_writes", units.count),
        Column("BYTES", "rdma_bytes", units.size),
        Column("FAILED", "rdma_failures", units.count),
        Column("P50", "rdma_p50_ns", units.duration, spare=True),
        Column("P99", "rdma_p99_ns", units.duration),
    )
    table(
        "Gaps in transmission while messages waited",
        ("gaps",),
        Column("GAPS", "gaps", units.count),
        Column("IN_ALL", "gap_ns", units.duration),
        Column("LONGEST", "longest_gap_ns", units.duration),
        Column("AT", "longest_gap_at", _moment),
    )
    reasons = Column("REASONS", lambda row: _counts(row["drop_reasons"]), wrap=True)
    table("Dropped and cancelled messages", ("drop_reasons",), Column("DROPS", "drops", units.count), reasons)


def _moment(time: str) -> str:
    return datetime.fromisoformat(time).isoformat(" ", "milliseconds")[5:23]


def _show_processes(page: Page, name: str, counts: list[Column]) -> None:
    named = Column("COMM", lambda row: row["comm"] if row["pid"] else "(others)")
    columns = [*page.host_column(), Column("PID", "pid", str), named, *counts]
    if page.shows("connections"):
        page.rows(name, f"Top {name}", page.tables[name][:_SHOWN_PROCESSES], columns)
    else:
        page.table(name, name.capitalize(), columns)


def _counts(counts: Mapping[str, int] | None) -> str:
    return ", ".join(f"{name} {units.count(count)}" for name, count in (counts or {}).items())


def _show_series(page: Page, result: Series, by: By) -> None:
    days = {row["time"][:10] for row in result.series}
    when_and_which = [
        Column("TIME", "time", lambda time: units.clock(time)[11 if len(days) == 1 else 5 :]),
        *(column for column in _identity(page, by) if column.heading != "VIA"),
    ]
    columns = [
        *when_and_which,
        Column("SENDMSG", "send_msg", units.count),
        *_STAGES,
        Column("ERRORS", "send_errors", units.count, hide_empty=True),
        Column("QUEUED", "max_queued", units.count, hide_empty=True),
        Column("CQE_AVG", "completion_ns", units.duration, spare=True),
        Column("UNACKED", "max_unacked", units.count, spare=True),
        Column("BYTES", "bytes", units.size, spare=True),
    ]
    page.table("series", "", columns, _nothing(result))
    more = [
        Column("READ", "recv_msg", units.count, hide_empty=True),
        Column("LAY_MAX", "longest_unread_ns", units.duration, hide_empty=True),
        Column("RDMA", "rdma_bytes", units.size, hide_empty=True),
        Column("RDMA_P99", "rdma_p99_ns", units.duration, hide_empty=True),
        Column("DROPS", "drops", units.count, hide_empty=True),
        Column("GAP_MAX", "longest_gap_ns", units.duration, hide_empty=True),
        Column("AT", "longest_gap_at", lambda time: _moment(time)[6:], hide_empty=True, spare=True),
    ]
    if any(column.value(row) for row in result.series for column in more):
        page.rows("series", "Reading, RDMA, drops and gaps", result.series, [*when_and_which, *more])


def _show_matrix(page: Page, result: Matrix) -> None:
    if not result.matrix:
        page.note(_nothing(result), "matrix")
        return
    for name in grids(result):
        _show_grid(page, result.matrix, name)


def _show_grid(page: Page, cells: Sequence[Row], name: str) -> None:
    title, unit = GRIDS[name]
    rates: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
    for row in cells:
        rates[row["host"]][row["peer"]] = None if row[name] is None else unit(row[name])
    peers = sorted({peer for row in rates.values() for peer in row}, key=lambda p: (p not in rates, p))
    # Peers that do not fit go on in a further grid.
    room = WIDTH - min(WIDTH // 3, max(cell_len(plain(host)) for host in ("FROM", *rates)))
    parts: list[list[str]] = [[]]
    for peer in peers:
        if parts[-1] and sum(max(6, cell_len(plain(each))) + 2 for each in (*parts[-1], peer)) > room:
            parts.append([])
        parts[-1].append(peer)
    title += "; a dot is no connection in use" * (name == "send_msg_per_s")
    for grid in parts:
        rows = [
            {"host": host, **{str(at): sent.get(peer, "·") for at, peer in enumerate(grid)}}
            for host, sent in rates.items()
        ]
        columns = [Column(peer, str(at), str) for at, peer in enumerate(grid)]
        page.rows("matrix", title if grid is parts[0] else "", rows, [Column("FROM", "host"), *columns])


def _show_stalls(page: Page, result: Stalls) -> None:
    if not result.findings:
        page.note(_nothing(result, "No send stall was found."), "findings")
    for finding in result.findings:
        start, end = units.clock(finding["start"]), units.clock(finding["end"])
        length = units.duration(finding["duration_ns"]) + (" so far" if finding["ongoing"] else "")
        when = f"{start} to {end.removeprefix(start[:11])} ({length})"
        page.note(f"{finding['finding']}. {when}: {finding['summary']}.", "findings")
        evidence = [
            Column("FROM", "start", lambda time: units.clock(time)[11:]),
            Column("FOR", "duration_ns", units.duration),
            Column("CONNECTION", lambda row: f"{row['local']} to {row['peer']}, TOS {row['tos']}", wrap=True),
            Column("EVIDENCE", "summary", wrap=True),
        ]
        _under(page, "evidence", finding, evidence)
        _under(page, "scheduler", finding, [Column("ON", "host"), Column("MEANWHILE", "summary", wrap=True)])
    if omitted := result.left_out_of("findings"):
        page.note(f"{omitted:,} shorter findings are left out; --top 0 shows all.", "findings")


def _under(page: Page, name: str, finding: Row, columns: list[Column]) -> None:
    rows = [row for row in page.tables[name] if row["finding"] == finding["finding"]]
    shown = rows[:_SHOWN_LINES] if page.shows("findings") else rows
    cut = f"The first {len(shown)} of {len(rows):,} lines; --table {name} shows all"
    title = cut if shown != rows else "" if page.shows("findings") else f"Finding {finding['finding']}"
    page.rows(name, title, shown, columns)
