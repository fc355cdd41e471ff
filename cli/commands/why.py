from __future__ import annotations

from stallscope.analysis.why.report import TABLES, why
from stallscope.cli.report_command import Request, print_report, report_command
from stallscope.render.why import show


@report_command(tables=TABLES, top=8)
def command(request: Request) -> None:
    """Explain where a thread's time went, and name what stalled it.

    With no thread filter it lists the worst stalls on all hosts, each with its verdict.
    To look at one process now: sudo stallscope why --pid PID --live 10s
    """
    with request.open(detail=True) as store:
        report = why(store, request.selection)
    targeted = request.selection.filters_threads
    print_report(report, lambda page: show(page, targeted), request.format, request.table)
