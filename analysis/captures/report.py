from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from stallscope.analysis.captures.result import Capture, Captures
from stallscope.analysis.shared.queries import Queries
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import THREAD_FILTERS, Row, left_out, shaped
from stallscope.analysis.shared.scope import Scope
from stallscope.common import times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.options import Option

if TYPE_CHECKING:
    from stallscope.store import Store

SQL = Queries(__package__)


@dataclass(frozen=True)
class CapturesRequest(Request):
    ids: Annotated[Sequence[str], Option("Only these captures.", "ID", positional=True)] = ()
    pin: Annotated[bool, Option("Keep them for ever. This cannot be undone.", writes=True)] = False

    def __post_init__(self) -> None:
        if self.pin and not self.ids:
            raise UsageError("--pin needs the ids of captures", "Write `stallscope captures ID --pin`")


def captures(store: Store, request: CapturesRequest) -> Captures:
    """With no range, all that are kept: a pinned capture outlives its host's summaries."""
    selection = request.selection
    until = times.LATEST if selection.until is None else selection.until
    scope = Scope(store, selection, selection.since or 0, until).binding(ids=request.ids)
    if request.pin:
        _pin(store, replace(scope, selection=replace(selection, top=0)), request.ids)
    rows = scope.query(SQL.captures)
    return Captures(
        [_capture(scope, row) for row in rows],
        omitted={"captures": left_out(rows)},
        warnings=list(selection.warnings),
        zone=str(selection.zone),
    )


def _pin(store: Store, scope: Scope, ids: Sequence[str]) -> None:
    """Captures that overlap share their detail, so they are pinned together."""
    chosen = scope.query(SQL.captures)
    if unknown := set(ids) - {row["id"] for row in chosen}:
        raise StallscopeError(f"There is no capture {min(unknown)!r}", "`stallscope captures` lists the ids")
    for row in chosen:
        span, wider = None, (row["first"], row["last"] + 1)
        while wider != span:
            span = wider
            (found,) = scope.query(SQL.touching, host=row["host"], since=span[0], until=span[1])
            wider = found["low"], found["high"]
        store.pin(row["host"], *wider)


def _capture(scope: Scope, row: Row) -> Capture:
    when = {"since": scope.iso(row["first"]), "until": scope.iso(row["last"])}
    stall_time = None if row["stalled_at"] is None else scope.iso(row["stalled_at"])
    return shaped(
        Capture, row | when, name=row["name"] or None, stall_time=stall_time, pinned=bool(row["pinned"])
    )


REPORT = Report(CapturesRequest, captures, without=(*THREAD_FILTERS, "label", "live", "source"))
