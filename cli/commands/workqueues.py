from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import typer

from stallscope.analysis.shared.selection import DEFAULT_TOP
from stallscope.analysis.workqueues.events import DEFAULT_EVENTS, events_report
from stallscope.analysis.workqueues.selection import Names
from stallscope.analysis.workqueues.stalls import checked_threshold, stalls_report
from stallscope.analysis.workqueues.totals import workqueues
from stallscope.cli.options import duration_option
from stallscope.cli.report_command import THREAD_FILTERS, Request, print_report, report_command
from stallscope.common.errors import UsageError
from stallscope.render.workqueues import show_events, show_stalls, show_totals
from stallscope.schemas.tables.workqueues import SLOW_NS


@report_command(tables=("workqueues", "pools"), without=(*THREAD_FILTERS, "top"))
def command(
    request: Request,
    stalls: Annotated[
        bool, typer.Option("--stalls", help="List the items that waited or ran too long, and why.")
    ] = False,
    longer_than: Annotated[
        int | None, duration_option("What --stalls calls too long. Default: 10ms.")
    ] = None,
    events: Annotated[bool, typer.Option("--events", help="Narrate every event. Needs detail.")] = False,
    workqueue: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these queues.")] = None,
    function: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these functions.")] = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=2**32 - 1,
            help=f"Rows in each table; 0 is all. Default: {DEFAULT_TOP}, or {DEFAULT_EVENTS} events.",
        ),
    ] = None,
) -> None:
    """Show how long the kernel's work items waited and ran, and what their workers were doing."""
    if stalls and events:
        raise UsageError("--stalls and --events are separate reports", "Give one of them")
    if longer_than is not None and not stalls:
        raise UsageError("--longer-than applies only to stalls", "Add --stalls")
    if request.table and (stalls or events):
        raise UsageError("--stalls and --events have one table each", "Drop --table")
    if top is None:
        top = DEFAULT_EVENTS if events else DEFAULT_TOP
    selection, names = replace(request.selection, top=top), Names(workqueue or (), function or ())
    if events:
        with request.open(detail=True) as store:
            report = events_report(store, selection, names)
        print_report(report, show_events, request.format)
    elif stalls:
        least = checked_threshold(longer_than or SLOW_NS)
        request.answer(lambda store: stalls_report(store, selection, names, least), show_stalls)
    else:
        request.answer(lambda store: workqueues(store, selection, names), show_totals)
