from __future__ import annotations

from typing import Annotated

import typer

from stallscope.analysis.irqs.report import irqs
from stallscope.cli.report_command import Request, report_command
from stallscope.render.irqs import show


@report_command()
def command(
    request: Request,
    per_cpu: Annotated[bool, typer.Option("--per-cpu", help="One row for each CPU.")] = False,
) -> None:
    """Show the time spent in each interrupt and softirq.

    With a thread filter, only the interrupts that hit those threads while they ran.
    """
    request.answer(lambda store: irqs(store, request.selection, per_cpu), show)
