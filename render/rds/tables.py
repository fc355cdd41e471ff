"""The `rds` reports as text."""

from collections import defaultdict
from collections.abc import Sequence

from rich.cells import cell_len

from stallscope.analysis.rds.result import By, Connections, Matrix, RdsResult, Series, Stalls
from stallscope.common import units
from stallscope.common.text import plain
from stallscope.render.page import WIDTH, Column, Page, Row

_BARS = "▁▂▃▄▅▆▇█"
_SHOWN_SENDERS = 10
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
        Column("FAILED", _errors, hide_empty=True, wrap=True),
    ]
    affected = [row for row in rows if row["max_queued"] or row["reconnects"] or row["send_errors"]]
    page.rows("connections", "Queues at their deepest, breaks and errors", affected, [*identity, *queues])
    senders = [
        *page.host_column(),
        Column("PID", "pid", str),
        Column("COMM", lambda row: row["comm"] if row["pid"] else "(others)"),
        Column("SENDMSG", "send_msg", units.count),
        Column("BYTES", "bytes", units.size),
    ]
    if page.shows("connections"):
        page.rows("senders", "Top senders", result.senders[:_SHOWN_SENDERS], senders)
    else:
        page.table("senders", "Senders", senders)
    # One histogram of a whole cluster says little.
    if result.filtered or not page.shows("connections"):
        page.histogram("send_times", "Time in sendmsg", result.send_times)


def _errors(row: Row) -> str:
    return ", ".join(f"{name} {units.count(count)}" for name, count in (row["errors"] or {}).items())


def _show_series(page: Page, result: Series, by: By) -> None:
    days = {row["time"][:10] for row in result.series}
    columns = [
        Column("TIME", "time", lambda time: units.clock(time)[11 if len(days) == 1 else 5 :]),
        *(column for column in _identity(page, by) if column.heading != "VIA"),
        Column("SENDMSG", "send_msg", units.count),
        *_STAGES,
        Column("ERRORS", "send_errors", units.count, hide_empty=True),
        Column("QUEUED", "max_queued", units.count, hide_empty=True),
        Column("CQE_AVG", "completion_ns", units.duration, spare=True),
        Column("UNACKED", "max_unacked", units.count, spare=True),
        Column("BYTES", "bytes", units.size, spare=True),
    ]
    page.table("series", "", columns, _nothing(result))


def _show_matrix(page: Page, result: Matrix) -> None:
    rates: defaultdict[str, dict[str, float | None]] = defaultdict(dict)
    for row in result.matrix:
        rates[row["host"]][row["peer"]] = row["send_msg_per_s"]
    if not rates:
        page.note(_nothing(result), "matrix")
        return
    peers = sorted({peer for row in rates.values() for peer in row}, key=lambda p: (p not in rates, p))
    # Peers that do not fit go on in a further grid.
    room = WIDTH - min(WIDTH // 3, max(cell_len(plain(host)) for host in ("FROM", *rates)))
    grids: list[list[str]] = [[]]
    for peer in peers:
        if grids[-1] and sum(max(6, cell_len(plain(name))) + 2 for name in (*grids[-1], peer)) > room:
            grids.append([])
        grids[-1].append(peer)
    title = "Messages a second, from each host to each peer; a dot is no connection in use"
    for grid in grids:
        rows = [
            {"host": host, **{str(at): _cell(sent, peer) for at, peer in enumerate(grid)}}
            for host, sent in rates.items()
        ]
        columns = [Column(peer, str(at), str) for at, peer in enumerate(grid)]
        page.rows("matrix", title if grid is grids[0] else "", rows, [Column("FROM", "host"), *columns])


def _cell(sent: Row, peer: str) -> str | None:
    return "·" if peer not in sent else None if sent[peer] is None else rate(sent[peer])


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
