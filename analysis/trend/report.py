from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Annotated

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import Row, Top, shaped, share
from stallscope.analysis.shared.scope import Queryable, Scope, resolve
from stallscope.analysis.shared.sources import ANY_GRAIN
from stallscope.analysis.trend.result import By, Step, Total, Trend
from stallscope.analysis.trend.steps import SQL, Cell, Series, Steps
from stallscope.common import times
from stallscope.common.background import alongside
from stallscope.common.options import Option

MOST_STEPS = 90
_LENGTHS = [
    times.parse_duration(text)
    for text in [
        "1s",
        "2s",
        "5s",
        "10s",
        "20s",
        "30s",
        "1m",
        "2m",
        "5m",
        "10m",
        "15m",
        "30m",
        "1h",
        "2h",
        "3h",
        "6h",
        "12h",
        "1d",
    ]
]


@dataclass(frozen=True)
class TrendRequest(Request):
    by: Annotated[By, Option("A row for each host, or for each service.", "WHAT")] = By.HOST


def trend(store: Queryable, request: TrendRequest) -> Trend:
    scope = resolve(store, request.selection, ANY_GRAIN)
    warnings = alongside(partial(loss_warnings, scope, ("sched", "irq")))
    return replace(trend_in(scope, request.by, request.selection.top), warnings=warnings.result())


def trend_in(scope: Scope, by: By, most: int) -> Trend:
    step_ns = _step_length(scope)
    steps = Steps(scope, by, step_ns)
    stalls = alongside(steps.stalls)
    steps.read_sums()
    steps.add_stalls(stalls.result())
    if not steps.series and scope.selection.filters_threads:
        raise victims.no_thread(scope)
    totals = {name: _total(series) for name, series in steps.series.items()}
    top, iso = Top(most), cache(scope.iso)
    names = top.of("totals", sorted(totals, key=lambda name: _worst_first(by, name, totals[name])))
    return Trend(
        [shaped(Total, _figures(totals[name]), name=name) for name in names],
        [
            shaped(Step, _figures(cell), name=name, time=iso(start), duration_ns=step_ns)
            for name in names
            for start, cell in sorted(steps.series[name].cells.items())
        ],
        range=scope.range(),
        omitted={"totals": top.omitted["totals"] + steps.left_out},
        by=by,
        zone=scope.selection.zone,
        filters={name: {k: sorted(v) for k, v in steps.series[name].filters.items()} for name in names},
    )


def _step_length(scope: Scope) -> int:
    """A round length of whole windows or periods, so that none is split."""
    least = scope.sources.grain_ns or max(1, scope.query(SQL.longest_window)[0]["ns"])
    wanted = max(least, -(-(scope.end - scope.start) // MOST_STEPS))
    is_whole = least in _LENGTHS  # a run that is shorter than a window has no such length
    fitting = (ns for ns in _LENGTHS if ns >= wanted and (not is_whole or ns % least == 0))
    return next(fitting, -(-wanted // times.DAY) * times.DAY)


def _total(series: Series) -> Cell:
    total = Cell()
    for cell in series.cells.values():
        total.add(cell)
    return total


def _worst_first(by: By, name: str, total: Cell) -> tuple[object, ...]:
    """A service that hardly runs may lose a large share of that, so services go by time."""
    lost = total.stolen_ns / (total.runnable_ns or 1) if by is By.HOST else total.stolen_ns + total.blocked_ns
    return -total.longest_stall[0], -lost, name


def _figures(cell: Cell) -> Row:
    return vars(cell) | {
        "stolen_share": share(cell.stolen_ns, cell.runnable_ns),
        "worst_stall_ns": cell.longest_stall[0] or None,
        "workload": cell.workload,
    }


REPORT = Report(
    TrendRequest, trend, Trend.table_names(), ("table", "json", "csv", "html"), without=("pid", "tid"), top=30
)
