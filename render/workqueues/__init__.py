"""The `workqueues` reports as tables."""

from collections.abc import Sequence

from stallscope.analysis.workqueues.result import Events, Stalls, Totals
from stallscope.common import units
from stallscope.render.page import MISSING, Column, Page, Renderer, Row

_ARROWS = {"begin": "→", "end": "←", "instant": "↔"}
_NAMES = (
    Column("WORKQUEUE", lambda row: row["workqueue"] or None),
    Column("FUNCTION", lambda row: row["function"] or None),
)
_POOL = Column("POOL", lambda row: row["pool"] or None)


def show(page: Page, result: Totals | Stalls | Events) -> None:
    page.header()
    match result:
        case Totals():
            kernels, programs = (
                [row for row in result.pools if bool(row["pid"]) is each] for each in (False, True)
            )
            if kernels or result.workqueues or not programs:
                _show_totals(page, result, kernels)
            _show_thread_pools(page, result, programs)
        case Stalls():
            _show_stalls(page, result)
        case Events():
            _show_events(page, result)


def _show_totals(page: Page, result: Totals, kernels: Sequence[Row]) -> None:
    waits = [
        Column("COUNT", "count", units.count),
        Column("TOTAL", "wait_ns", units.duration),
        *_spread("wait"),
        *(Column(n.upper(), n, units.count, hide_empty=True) for n in ("held", "cancelled", "rescued")),
    ]
    title, names = "From queueing to start", [*page.host_column(), *_NAMES]
    page.table("workqueues", title, [*names, *waits], empty="No work item was queued or started.")
    runs = [
        Column("TOTAL", "run_ns", units.duration),
        Column("ON CPU", "on_cpu_ns", units.duration),
        Column("BLOCKED", "blocked_ns", units.duration),
        Column("PREEMPTED", "preempted_ns", units.duration, spare=True),
        *_spread("run"),
    ]
    page.rows("workqueues", "From start to end", result.workqueues, [*names, *runs])
    figures = {
        "STARTED": "started",
        "BACKLOG": "max_backlog",
        "HELD": "max_held",
        "WORKERS": "max_workers",
        "BUSY": "max_busy",
        "IDLE": "min_idle",
        "CREATED": "created",
        "EXITED": "exited",
    }
    pools = [
        *page.host_column(),
        Column("WINDOW", lambda row: units.clock(row["time"])[11:]),
        _POOL,
        *(Column(heading, field, units.count) for heading, field in figures.items()),
    ]
    page.rows("pools", _titled("Pools in each window, at their worst", result, kernels), kernels, pools)


def _titled(title: str, result: Totals, rows: Sequence[Row]) -> str:
    """The kernel's pools and applications' are one table, and have one count of what was left out."""
    omitted = result.left_out_of("pools")
    if len(rows) == len(result.pools):
        return title + f" (top {len(rows):,} of {len(rows) + omitted:,}; --top 0 shows all)" * bool(omitted)
    return title + " (--top 0 shows all)" * bool(omitted)


def _show_thread_pools(page: Page, result: Totals, programs: Sequence[Row]) -> None:
    names = [*page.host_column(), Column("PID", "pid", str), _POOL]
    counts = [Column(name.upper(), name, units.count) for name in ("threads", "started", "ended")]
    figures = [
        Column("BUSY", "busy_share", units.percent),
        Column("BLOCKED", "blocked_share", units.percent),
        Column("SATURATED", "saturated_ns", units.duration),
        Column("WAKE-UP", "avg_wakeup_ns", units.duration),
        Column("MAX", "max_wakeup_ns", units.duration, spare=True),
    ]
    page.rows(
        "pools",
        _titled("Applications' thread pools", result, programs),
        programs,
        [*names, *counts, *figures],
    )
    states = [Column(name.upper(), name, "{:.1f}".format) for name in ("running", "blocked", "parked")]
    window = Column("WINDOW", lambda row: units.clock(row["time"])[11:])
    if any(row["started"] or row["ended"] for row in result.sizes) or not page.shows("pools"):
        page.table(
            "sizes",
            "Their sizes as they changed, with the mean workers in each state",
            [*names, window, *counts, *states],
        )
    spans = [
        Column("FROM", lambda row: row["time"][11:23], str),
        Column("LENGTH", lambda row: ">" * row["ongoing"] + units.duration(row["duration_ns"]), str),
        Column("MEANWHILE", "meanwhile", wrap=True),
    ]
    page.table(
        "saturations",
        "With no free worker",
        [*names, *spans],
        "" if page.shows("pools") else "No pool was saturated.",
    )


def _spread(stage: str) -> list[Column]:
    return [Column(name.upper(), f"{name}_{stage}_ns", units.duration) for name in ("p50", "p99", "max")]


def _show_stalls(page: Page, result: Stalls) -> None:
    numbers = {id(row): number for number, row in enumerate(result.stalls, 1)}
    number = Column("#", lambda row: numbers[id(row)], str)
    columns = [
        number,
        *page.host_column(),
        Column("FROM", lambda row: row["time"][11:23], str),
        *_NAMES,
        _POOL,
        Column("STATE", "state"),
        Column("WAIT", "wait_ns", units.duration),
        Column("RUN", "run_ns", units.duration),
    ]
    page.table("stalls", "Stalls", columns, empty="No work item waited or ran that long.")
    page.rows("stalls", "", result.stalls, [number, Column("MEANWHILE", "meanwhile", wrap=True)])


def _show_events(page: Page, result: Events) -> None:
    columns = [
        Column("", lambda row: _ARROWS[row["phase"]]),
        Column("SECONDS", "offset_ns", lambda ns: f"{ns / 1e9:.6f}"),
        *page.host_column(),
        Column("COMMAND", "comm"),
        Column("TID", "tid", str),
        Column("EVENT", "event"),
        Column("W/I/B", _counts),
        Column("", "text"),
    ]
    if rows := result.events:
        page.note(f"Seconds from {rows[0]['time']}. W/I/B: the pool's workers, idle workers and backlog.")
    page.table(
        "events", "Events, earliest first", columns, empty="No workqueue event was recorded.", fit=False
    )


def _counts(row: Row) -> str:
    return "/".join(
        MISSING if row[name] is None else str(row[name]) for name in ("workers", "idle", "backlog")
    )


RENDERER = Renderer({"table": show})
