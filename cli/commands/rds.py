from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import sleep, time_ns
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from stallscope.analysis.rds import counters, findings
from stallscope.analysis.rds.blocks import CLASSIC_NS, blocks
from stallscope.analysis.rds.counters import By
from stallscope.analysis.rds.lanes import Lanes
from stallscope.analysis.rds.rules import DEFAULT_SLOWER_THAN
from stallscope.analysis.shared.result import Report
from stallscope.analysis.shared.selection import Selection
from stallscope.cli.options import duration, duration_option
from stallscope.cli.report_command import THREAD_FILTERS, Request, print_report, report_command
from stallscope.common import times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import plain
from stallscope.render.page import Page
from stallscope.render.rds import tables as render
from stallscope.render.rds.funccount import Printout

if TYPE_CHECKING:
    from stallscope.store import Store

Result = TypeVar("Result")

_TABLES = {
    "": ("connections", "senders", "send_times"),
    "--interval": ("series",),
    "--matrix": ("matrix",),
    "--stalls": ("findings", "evidence", "scheduler"),
}
_REFRESH_S = 2
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def _addresses(help: str) -> object:
    return typer.Option(metavar="ADDRESS", help=f"{help} A network such as 10.8.0.0/24 will do too.")


@report_command(
    tables=[name for names in _TABLES.values() for name in names],
    formats=("table", "json", "csv", "funccount"),
    without=THREAD_FILTERS,
    top=100,
)
def command(
    request: Request,
    local: Annotated[list[str] | None, _addresses("Only connections from this address.")] = None,
    peer: Annotated[list[str] | None, _addresses("Only connections to this address.")] = None,
    tos: Annotated[list[str] | None, typer.Option(metavar="N", help="Only this type of service.")] = None,
    by: Annotated[
        By, typer.Option(metavar="WHAT", help="Group by connection, host, peer or tos.")
    ] = By.CONNECTION,
    interval: Annotated[int | None, duration_option("Print a time series with this step.")] = None,
    matrix: Annotated[bool, typer.Option("--matrix", help="Print each host's rate to each peer.")] = False,
    stalls: Annotated[bool, typer.Option("--stalls", help="Find send stalls, and say why.")] = False,
    slower_than: Annotated[
        int, duration_option("With --stalls, the least delay that can make a lane count as slow.")
    ] = duration(DEFAULT_SLOWER_THAN),
    watch: Annotated[bool, typer.Option("--watch", help="Follow the last minute until Ctrl-C.")] = False,
) -> None:
    """Show how each RDS connection's send path moves, across the cluster.

    To find what went wrong and when: stallscope rds --stalls
    """
    lanes = Lanes.parse(local or (), peer or (), tos or ())
    view = _chosen_view(request, by, {"--interval": interval, "--matrix": matrix, "--stalls": stalls})
    if watch and (request.live_ns is not None or request.selection.until is not None):
        raise UsageError("--watch follows a store with no end", "Drop --live and --until")
    if request.format == "funccount":
        _funccount(request, lanes, interval or CLASSIC_NS, watch)
        return
    build: Callable[[Store, Selection], Report]
    show: Callable[[Page], None]
    if view == "--stalls":
        build, show = partial(findings.stalls, lanes=lanes, slower_than_ns=slower_than), render.show_stalls
    elif view == "--matrix":
        build, show = partial(counters.matrix, lanes=lanes), render.show_matrix
    elif interval:
        build = partial(counters.series, interval_ns=interval, lanes=lanes, by=by)
        show = partial(render.show_series, by=by)
    else:
        build = partial(counters.connections, lanes=lanes, by=by)
        show = partial(render.show_connections, by=by, filtered=bool(lanes))
    if watch:
        _watch(request, build, show)
    else:
        request.answer(lambda store: build(store, request.selection), show)


def _chosen_view(request: Request, by: By, given: dict[str, object]) -> str:
    views = [flag for flag, value in given.items() if value]
    if len(views) > 1:
        raise UsageError(f"{views[0]} and {views[1]} are different reports", "Choose one")
    view = views[0] if views else ""
    classic = request.format == "funccount"
    if classic and (view in ("--matrix", "--stalls") or request.table):
        raise UsageError("--format funccount prints only the counters", "Choose another format")
    if by is not By.CONNECTION and (classic or view in ("--matrix", "--stalls")):
        raise UsageError(f"--by does not apply to {'--format funccount' if classic else view}", "Drop it")
    if request.table and request.table not in _TABLES[view]:
        raise UsageError(
            f"This report has no table {request.table}", f"Its tables are {', '.join(_TABLES[view])}"
        )
    return view


def _watch(
    request: Request, build: Callable[[Store, Selection], Report], show: Callable[[Page], None]
) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            selection = request.selection
            if selection.since is None:
                selection = replace(selection, since=time_ns() - times.MINUTE)
            with request.open() as store:
                report = _unless_no_data(partial(build, store, selection))
            if report:
                if request.format == "table":
                    sys.stdout.write(_CLEAR_SCREEN if sys.stdout.isatty() else "\n")
                print_report(report, show, request.format, request.table)
                sys.stdout.flush()
            sleep(_REFRESH_S)


def _funccount(request: Request, lanes: Lanes, length_ns: int, watch: bool) -> None:
    selection = request.selection
    if not watch:
        with request.open() as store:
            found = blocks(store, selection, lanes, length_ns)
        printout = Printout(sys.stdout, selection.zone, found.start)
        for block in found.blocks:
            printout.write(block)
        _warn(found.warnings)
        return
    since = time_ns() // length_ns * length_ns if selection.since is None else selection.since
    printout = Printout(sys.stdout, selection.zone, since)
    with suppress(KeyboardInterrupt):
        while True:
            sleep(max(_REFRESH_S, (since + length_ns - time_ns()) / times.SECOND))
            with request.open() as store:
                new = _unless_no_data(
                    partial(blocks, store, replace(selection, since=since), lanes, length_ns)
                )
            if new and (whole := [block for block in new.blocks if block.whole and block.end > since]):
                for block in whole:
                    printout.write(block)
                _warn(new.warnings)
                since = whole[-1].end


def _unless_no_data(build: Callable[[], Result]) -> Result | None:
    """A watch outlasts a collector's outage."""
    try:
        return build()
    except UsageError:
        raise
    except StallscopeError as error:
        _warn([str(error)])
        return None


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)
