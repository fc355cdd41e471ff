from __future__ import annotations

from stallscope.analysis.hosts.report import TABLES, hosts
from stallscope.cli.report_command import THREAD_FILTERS, Request, report_command
from stallscope.render.hosts import show


@report_command(tables=TABLES, without=THREAD_FILTERS, top=0)
def command(request: Request) -> None:
    """Show which hosts report, their probes, and what they lost.

    Silent hosts come first, however long ago they were last seen.
    """
    request.answer(lambda store: hosts(store, request.selection), show)
