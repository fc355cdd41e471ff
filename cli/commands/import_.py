from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from stallscope.cli.options import StoreOption
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.times import parse_zone


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            help="Text traces (- is standard input), batch files, or directories of batch files.",
        ),
    ],
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Store them under this host name.")] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When a text trace's first event happened.")
    ] = None,
    tz: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone of --start and of funccount's times. Default: local."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Reads ftrace text (tracefs, trace-cmd report, systrace, Chrome's JSON), perf script, schedgraph.d and
    KTR, and rds_tx_funccount printouts, plain or gzipped. Either everything is imported or nothing is.
    Importing twice changes nothing, and imported data never expires.
    """
    from stallscope.workflows.importing import import_files  # help need not wait for numpy

    import_files(paths, store, host, start, parse_zone(tz))
