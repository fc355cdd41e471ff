from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from stallscope.cli.report_command import Request, report_command


@report_command(formats=("auto", "table", "json", "csv", "html", "perfetto", "ktr"), top=0)
def command(
    request: Request,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write it here: .html, .pftrace, .ktr, .json or .csv."
        ),
    ] = None,
) -> None:
    """Draw what every thread and CPU did over time, or list the switches.

    It needs detail: a recording, an imported trace or a capture. With no file it prints one line for each
    switch. In a drawing, --top N keeps each host's N longest-stalled threads.
    To look at this host now: sudo stallscope timeline --live 3s -o now.html
    """
    # Imported here, so that help does not wait for numpy.
    from stallscope.render.timeline.output import write_timeline

    write_timeline(request, output)
