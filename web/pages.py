"""What each address answers with: a report's page, its download, or the overview."""

import io
from dataclasses import dataclass, field, replace
from typing import Any

from stallscope.analysis import help_of, load_report
from stallscope.analysis.incidents.overview import REPORT as OVERVIEW_REPORT
from stallscope.analysis.incidents.overview import Overview, OverviewRequest
from stallscope.analysis.incidents.past import Past
from stallscope.analysis.shared.result import NAME_FILTERS, Question, Result
from stallscope.analysis.trend.report import TrendRequest
from stallscope.common.errors import UsageError
from stallscope.common.options import Parameter
from stallscope.render.blocks import as_tables
from stallscope.render.document import Document
from stallscope.render.output import renderer_of, write_as
from stallscope.render.page import Page
from stallscope.schemas.limits import Limits
from stallscope.web.asking import FORMAT, job_of, parameters, taken_by
from stallscope.web.running import Visit

PAGES = (None, "html", "table")  # the values of `format` that are shown, and not downloaded
_OVERVIEW = ("since", "until", "host", "label", *NAME_FILTERS, "tz", "threshold", "by", "top")
_HOSTS_AT_FIRST = 100


@dataclass(frozen=True)
class View:
    """A page's content, and for each part of it the command that gives the same."""

    documents: list[Document]
    questions: list[Question] = field(default_factory=list)


def overview_parameters() -> dict[str, Parameter]:
    known = parameters("incidents") | parameters("trend")
    return {
        name: replace(known[name], default=_HOSTS_AT_FIRST) if name == "top" else known[name]
        for name in _OVERVIEW
    }


def overview(asked: Question, limits: Limits, past: Past, visit: Visit) -> View:
    """The incidents over the heat map: of the fleet, or of the host or service that the filters select."""
    of_incidents, of_trend = taken_by("incidents", asked.but(top=None)), taken_by("trend", asked)
    of_trend = of_trend if asked.values("top") else of_trend.but(top=_HOSTS_AT_FIRST)
    first, second = (job_of(each, "json", limits).request for each in (of_incidents, of_trend))
    assert isinstance(second, TrendRequest)
    both = replace(OverviewRequest(**vars(first)), past=past, by=second.by, rows=second.selection.top)
    result = visit.answer(OVERVIEW_REPORT, both)
    assert isinstance(result, Overview)
    found = _document(
        replace(result.incidents, warnings=result.warnings + result.incidents.warnings), of_incidents
    )
    if subject := ", ".join(asked.thread_names()):
        subject = f" of {subject}"
    if hosts := ", ".join([*asked.values("host"), *asked.values("label")]):
        subject += f" on {hosts}"
    heading = f"Incidents{subject}"
    documents = [replace(found, title=heading, context={**found.context, "heading": heading})]
    if not result.trend:
        return View(documents, [of_incidents])
    heat = _document(result.trend, of_trend)
    documents.append(replace(heat, context={**heat.context, "is_part": True, "all": asked.but(top=0)}))
    return View(documents, [of_incidents, of_trend])


def report_page(asked: Question, limits: Limits, visit: Visit) -> View:
    wanted = asked.value(FORMAT)
    asked, drawn = asked.but(format=None), "html" in load_report(asked.report).formats
    try:
        job = job_of(asked, wanted or ("html" if drawn else "table"), limits)
    except UsageError:
        if wanted or not drawn:
            raise
        job = job_of(asked, "table", limits)  # some options rule a picture out
    result = visit.answer(job.report, job.request)
    if drawn and job.request.format == "table":
        tables = _tables(result, asked, job.request.table)
        return View([replace(tables, related=[("As a picture", asked.but(table=None))])], [asked])
    is_picture = job.request.format == "html" and asked.report != "why"
    return View(
        [_document(result, asked, job.request.table)], [asked.but(format="html") if is_picture else asked]
    )


def _document(result: Result, asked: Question, only: str | None = None) -> Document:
    draw = renderer_of(asked.report).document
    return draw(result, asked) if draw else _tables(result, asked, only)


def _tables(result: Result, asked: Question, only: str | None) -> Document:
    heading = help_of(asked.report).partition("\n")[0].rstrip(".").removeprefix("Show ")
    show: Any = renderer_of(asked.report).formats["table"]
    return as_tables(heading[:1].upper() + heading[1:], show, result, asked, only)


def download(asked: Question, format: str, limits: Limits, visit: Visit) -> bytes:
    job, renderer = job_of(asked, format, limits), renderer_of(asked.report)
    renderer.check(format)
    result, written = visit.answer(job.report, job.request), io.BytesIO()
    stream = io.TextIOWrapper(written, "utf-8", "backslashreplace")
    write_as(result, renderer, format, Page(result, stream, job.request.table, asked=asked))
    stream.flush()
    return written.getvalue()
