from __future__ import annotations

import enum
import sys
from dataclasses import replace
from typing import Annotated

import typer

from stallscope.analysis.stacks.events import events as list_events
from stallscope.analysis.stacks.question import Order, Question
from stallscope.analysis.stacks.totals import stacks
from stallscope.cli.report_command import Request, print_report, print_warnings, report_command
from stallscope.common.errors import UsageError
from stallscope.render.stacks import flame_graph, folded, tables

_GRAPHS = {"folded": folded.write, "html": flame_graph.write}


class State(enum.StrEnum):
    BLOCKED = "blocked"
    SLEEP = "sleep"
    PREEMPTED = "preempted"


@report_command(tables=("stacks", "reasons"), formats=("table", "json", "csv", *_GRAPHS), top=30)
def command(
    request: Request,
    syscall: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only switches inside this system call.")
    ] = None,
    state: Annotated[
        list[State] | None,
        typer.Option(metavar="NAME", help="Only blocked (uninterruptible), sleep or preempted."),
    ] = None,
    reason: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only stacks with this wait reason.")
    ] = None,
    sort: Annotated[
        Order | None,
        typer.Option(metavar="KEY", help="count or time. Default: count, and time for folded and html."),
    ] = None,
    events: Annotated[
        bool, typer.Option("--events", help="List each occurrence; with --sort time, the longest first.")
    ] = False,
    offsets: Annotated[bool, typer.Option("--offsets", help="Show each frame's offset and module.")] = False,
) -> None:
    """Show the kernel stacks in which threads blocked, and for how long.

    By default collectors take a stack at every uninterruptible sleep, and at every switch while io_submit
    or io_uring_enter submits. With --live, whatever is asked for is collected.
    The formats folded and html (a flame graph) hold every stack, whatever --top says.
    """
    states = [each.value for each in state or ()]
    question = Question(syscall or (), states, reason or (), sort, offsets)
    graph = _GRAPHS.get(request.format)
    if events and (graph or request.table or sort == "count"):
        other = f"--format {request.format}" if graph else "--table" if request.table else "--sort count"
        raise UsageError(f"--events lists occurrences, and {other} is for totals", "Drop one of them")
    if graph and request.table:
        raise UsageError(f"--format {request.format} has no tables", "Drop --table")
    selection = request.selection
    if graph:
        selection, question = replace(selection, top=0), replace(question, order=sort or "time")
    with request.open(detail=events, stacks=question.rules()) as store:
        report = (list_events if events else stacks)(store, selection, question)
    if graph:
        graph(report, question, sys.stdout)
        print_warnings(report)
    else:
        print_report(report, tables.show_events if events else tables.show, request.format, request.table)
