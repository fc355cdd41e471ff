from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from stallscope.analysis.captures import report as captures
from stallscope.analysis.shared.result import Report
from stallscope.cli.report_command import THREAD_FILTERS, Request, report_command
from stallscope.common.errors import UsageError
from stallscope.render.captures import show_captures

if TYPE_CHECKING:
    from stallscope.store import Store


@report_command(without=(*THREAD_FILTERS, "label", "live"))
def command(
    request: Request,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="Only these captures.")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Keep them for ever. This cannot be undone.")] = False,
) -> None:
    """List the stored captures with their causes, or pin some.

    Unlike other reports it covers all that is kept, unless a range is given.
    """
    if pin and not ids:
        raise UsageError("--pin needs the ids of captures", "Write `stallscope captures ID --pin`")

    def build(store: Store) -> Report:
        if pin and ids:
            captures.pin(store, request.selection, ids)
        return captures.captures(store, request.selection, ids or ())

    request.answer(build, partial(show_captures, zone=str(request.selection.zone), store=request.store))
