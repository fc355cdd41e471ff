from __future__ import annotations

from stallscope.cli.render.hosts import show
from stallscope.cli.report_command import THREAD_FILTERS, Request, report_command
from stallscope.cli.reports.hosts import TABLES, hosts


@report_command(tables=TABLES, without=THREAD_FILTERS, top=0)
def command(request: Request) -> None:
    """Show which hosts report, their probes, and what they lost.

    Silent hosts come first, however long ago they were last seen.
    """
    request.answer(lambda store: hosts(store, request.selection), show)
