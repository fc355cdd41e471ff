from __future__ import annotations

from typing import Annotated

import typer

from stallscope.analysis.thieves.report import TABLES, By, thieves
from stallscope.cli.report_command import Request, report_command
from stallscope.render.thieves import show


@report_command(tables=TABLES)
def command(
    request: Request,
    by: Annotated[
        By, typer.Option(metavar="WHAT", help="Group by thread, process, comm, cgroup or host.")
    ] = By.THREAD,
) -> None:
    """Show who took the CPU from which threads, and for how long.

    With no thread filter it ranks the worst victims and thieves. Filters can be repeated.
    To look at one process now: sudo stallscope thieves --pid PID --live 30s
    """
    tables: tuple[str, ...] = TABLES
    if request.table:
        tables = (request.table,)
    elif request.format == "table" and not request.selection.filters_threads:
        tables = ()  # one histogram of every thread on every host tells nobody anything
    request.answer(lambda store: thieves(store, request.selection, by, tables), lambda page: show(page, by))
