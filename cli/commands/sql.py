from __future__ import annotations

import sys
from typing import Annotated

import typer

from stallscope.analysis.sql.report import schema, sql
from stallscope.cli.report_command import THREAD_FILTERS, Request, print_report, report_command
from stallscope.common.errors import UsageError
from stallscope.render.sql import show_rows, show_schema


@report_command(without=("host", "label", *THREAD_FILTERS, "since", "until", "tz", "top"))
def command(
    request: Request,
    query: Annotated[
        str | None,
        typer.Argument(metavar="QUERY", help="ClickHouse SQL, or - to read it from standard input."),
    ] = None,
    show_views: Annotated[
        bool, typer.Option("--schema", help="List the views and their columns; QUERY may name one view.")
    ] = False,
) -> None:
    """Run a read-only SQL query on the store.

    Times are in UTC. The result says nothing of loss: the view collector_health has that.
    """
    if show_views:
        request.answer(lambda store: schema(store, query), show_schema)
        return
    if query is None:
        raise UsageError("There is no query", "Give one, or see the views with `stallscope sql --schema`")
    text = sys.stdin.buffer.read().decode("utf-8-sig", "backslashreplace") if query == "-" else query
    with request.open() as store:
        report = sql(store, text)
    if request.format == "csv" and report.pop("totals", None):
        # A second table would add a column and a header, and break whatever reads the rows.
        report["warnings"].append("CSV leaves out the row of WITH TOTALS. Use --format json, or WITH ROLLUP")
    print_report(report, show_rows, request.format)
