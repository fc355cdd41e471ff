from __future__ import annotations

import sys
import time
from dataclasses import replace
from typing import Annotated

import typer

from stallscope.analysis.compare.folding import DEFAULT_FOLD
from stallscope.analysis.compare.report import TABLES, Question, compare
from stallscope.cli.report_command import Request, print_warnings, report_command
from stallscope.common import times
from stallscope.common.errors import UsageError
from stallscope.render.compare import heat_map, tables


@report_command(tables=TABLES, formats=("table", "json", "csv", "html"), without=("pid", "tid", "live"))
def command(
    request: Request,
    baseline: Annotated[
        str | None, typer.Option(metavar="A..B", help="Compare each host with itself in this earlier range.")
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="Compare hosts that share this label's value, and the groups."),
    ] = None,
    fold: Annotated[
        str, typer.Option(metavar="REGEX", help="What to ignore in names when matching them; '' is nothing.")
    ] = DEFAULT_FOLD,
) -> None:
    """Find the host on which a workload stalls more than on the rest, and say why.

    Pick the workload with --comm or --cgroup. The format html is a heat map of every host over time.
    """
    selection, drawn = request.selection, request.format == "html"
    earlier = None
    if baseline is not None:
        since, until = times.parse_range(baseline, selection.zone, time.time_ns())
        doubts = times.epoch_warnings(baseline, time.time_ns())
        selection = replace(selection, warnings=[*selection.warnings, *doubts])
        if until is None:
            raise UsageError(f"--baseline {baseline} has no end", "Give both times, as in 2h..1h")
        earlier = since, until
    question = Question(earlier, group_by, fold, series=drawn or request.table == "series")
    if not drawn:
        request.answer(lambda store: compare(store, selection, question), tables.show)
        return
    if request.table:
        raise UsageError("--format html has no tables", "Drop --table")
    if sys.stdout.isatty():
        raise UsageError("--format html is not for a terminal", "Send it to a file: > compare.html")
    with request.open() as store:
        report = compare(store, replace(selection, top=0), question)
    heat_map.write(report, selection.zone, sys.stdout)
    print_warnings(report)
