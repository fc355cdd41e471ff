from __future__ import annotations

from typing import Annotated, Literal

import typer

from stallscope.common.errors import StallscopeError


def command(
    format: Annotated[
        Literal["table", "json"], typer.Option(metavar="NAME", help="table or json.")
    ] = "table",
) -> None:
    """Each probe is really loaded, and removed again. The status is 1 if the scheduler cannot be traced."""
    # Imported here, so that help and wrong usage don't wait for numpy.
    from stallscope.render.output import print_result
    from stallscope.workflows.doctor import RENDERER, examine

    result = examine()
    print_result(result, RENDERER, format)
    if not any(row["name"] == "sched" and row["available"] for row in result.probes):
        raise StallscopeError("This host cannot be traced until the sched probe's problem is mended")
