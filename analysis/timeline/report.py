from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from stallscope.analysis.shared.report import Report, Request
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import listed

if TYPE_CHECKING:
    from stallscope.analysis.shared.scope import Queryable
    from stallscope.analysis.timeline.result.model import Switches

MAX_KTR_SPANS = 1_000_000  # its lines, several for each, are sorted in memory
MAX_DATA_ROWS = 250_000  # of JSON or CSV, which are built whole
_DRAWINGS = ("html", "perfetto", "ktr")
_DRAWN_PROBES = ("sched", "irq", "priorities", "stacks", "workqueues")


class TimelineRequest(Request):
    def needs_detail(self) -> bool:
        return True

    def stack_rules(self) -> str:
        return "default,user"


def timeline(store: Queryable, request: TimelineRequest) -> Switches:
    # Imported here, so that help does not wait for numpy.
    from stallscope.analysis.timeline.build import MAX_SPANS, read_timeline
    from stallscope.analysis.timeline.listing import Listing
    from stallscope.analysis.timeline.result.model import Switches

    format, selection = request.format, request.selection
    found = read_timeline(
        store,
        selection if format in _DRAWINGS else replace(selection, top=0),
        _DRAWN_PROBES if format in ("html", "perfetto") else ("sched",),
        MAX_KTR_SPANS if format == "ktr" else MAX_SPANS,
    )
    if format == "ktr" and len(found.hosts) > 1:
        names = listed(host.name for host in found.hosts)
        raise UsageError("A KTR file holds one host", f"Pick one with --host: {names}")
    if format == "perfetto" and found.filtered:
        found.warnings.append("A Perfetto trace holds every thread, since its CPUs would otherwise seem idle")
    result = Switches(None, range=found.range, warnings=found.warnings, timeline=found)
    if format in _DRAWINGS:
        return result
    listing = Listing(found, selection.zone)
    count = min(selection.top or len(listing), len(listing))
    result = replace(result, stream=islice(listing, count), omitted={"switches": len(listing) - count})
    if format != "table" and count > MAX_DATA_ROWS:
        raise StallscopeError(
            f"The range holds {count:,} switches, and the limit for {format} is {MAX_DATA_ROWS:,}",
            "Shorten the range, pick threads, or give --top",
        )
    return result if format == "table" else replace(result, switches=list(result.stream))


REPORT = Report(
    TimelineRequest,
    timeline,
    formats=("auto", "table", "json", "csv", *_DRAWINGS),
    without=("source",),
    top=0,
)
