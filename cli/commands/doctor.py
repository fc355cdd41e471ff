from __future__ import annotations

from typing import Annotated, Literal

import typer

from stallscope.common.errors import StallscopeError


def command(
    format: Annotated[
        Literal["table", "json"], typer.Option(metavar="NAME", help="table or json.")
    ] = "table",
) -> None:
    """Say which probes this host can run, and for each that it can't, why and the fix.

    Each probe is really loaded, and removed again. The status is 1 if the scheduler cannot be traced.
    """
    # Imported here, so that help and wrong usage don't wait for numpy.
    from stallscope.cli.report_command import print_report
    from stallscope.workflows.doctor import examine, show

    report = examine()
    print_report(report, show, format)
    if not any(row["name"] == "sched" and row["available"] for row in report["probes"]):
        raise StallscopeError("This host cannot be traced until the sched probe's problem is mended")
