from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.scope import Queryable, resolve
from stallscope.analysis.shared.selection import DEFAULT_TOP
from stallscope.analysis.shared.sources import HOURLY_NS, Needs
from stallscope.analysis.workqueues.events import DEFAULT_EVENTS, events
from stallscope.analysis.workqueues.result import Events, Stalls, Totals
from stallscope.analysis.workqueues.selection import with_names
from stallscope.analysis.workqueues.stalls import stalls
from stallscope.analysis.workqueues.totals import totals
from stallscope.common.errors import UsageError
from stallscope.common.options import Option, duration_option, in_range
from stallscope.common.units import duration
from stallscope.schemas.tables.workqueues import SLOW_NS

_TOP = Option(f"Rows in each table; 0 is all. Default: {DEFAULT_TOP}, or {DEFAULT_EVENTS} events.", "N")


@dataclass(frozen=True)
class WorkqueuesRequest(Request):
    stalls: Annotated[bool, Option("List the items that waited or ran too long, and why.")] = False
    longer_than: Annotated[int | None, duration_option("What --stalls calls too long. Default: 10ms.")] = None
    events: Annotated[bool, Option("Narrate every event. Needs detail.")] = False
    workqueue: Annotated[Sequence[str], Option("Only these queues.", "GLOB")] = ()
    function: Annotated[Sequence[str], Option("Only these functions.", "GLOB")] = ()
    top: Annotated[int | None, _TOP] = None

    def __post_init__(self) -> None:
        in_range("--top", self.top or 0, 0)
        if self.stalls and self.events:
            raise UsageError("--stalls and --events are separate reports", "Give one of them")
        if self.longer_than is not None and not self.stalls:
            raise UsageError("--longer-than applies only to stalls", "Add --stalls")
        if self.table and (self.stalls or self.events):
            raise UsageError("--stalls and --events have one table each", "Drop --table")
        if (self.longer_than or SLOW_NS) < SLOW_NS:
            raise UsageError(
                f"Collectors keep only stalls of {duration(SLOW_NS)} or more",
                "Raise --longer-than, or query the view work_items, which has every item that detail holds",
            )

    def needs_detail(self) -> bool:
        return self.events


def workqueues(store: Queryable, request: WorkqueuesRequest) -> Totals | Stalls | Events:
    usual = DEFAULT_EVENTS if request.events else DEFAULT_TOP
    selection = replace(request.selection, top=usual if request.top is None else request.top)
    # The rows of pools have no rollups, and their filters need threads' ids.
    is_total = not (request.stalls or request.events or selection.filters_threads)
    scope = resolve(store, selection, Needs(HOURLY_NS * is_total, threads=False))
    if scope.selection.filters_threads and (request.stalls or request.workqueue or request.function):
        raise UsageError(
            "--stalls, --workqueue and --function are for the kernel's pools, and take no thread filter",
            "Drop one or the other. The table `saturations` has an application's stalls",
        )
    scope = with_names(scope, request.workqueue, request.function)
    if request.stalls:
        return stalls(scope, request.longer_than or SLOW_NS)
    return events(scope) if request.events else totals(scope)


REPORT = Report(WorkqueuesRequest, workqueues, Totals.table_names(), without=("top",))
