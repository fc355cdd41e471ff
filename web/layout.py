"""What goes round every page: the navigation, the form, the command, and the files that it loads."""

import hashlib
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import Template

from stallscope.analysis import load_report, report_names
from stallscope.analysis.shared.report import FILTERS
from stallscope.analysis.shared.result import Question
from stallscope.common.errors import StallscopeError
from stallscope.common.options import Parameter
from stallscope.render import html
from stallscope.render.document import OVERVIEW
from stallscope.render.page import command_of
from stallscope.web.asking import parameters
from stallscope.web.forms import form_of
from stallscope.web.pages import View, overview_parameters

_HERE = Path(__file__).parent
_NAMES = {
    OVERVIEW: "Incidents",
    "hosts": "Hosts",
    "why": "Why",
    "thieves": "Thieves",
    "compare": "Compare",
    "stacks": "Stacks",
    "timeline": "Timeline",
    "workqueues": "Work queues",
    "irqs": "IRQs",
    "rds": "RDS",
    "captures": "Captures",
    "sql": "SQL",
}
_IN_OVERVIEW = ("incidents", "trend")
_CARRIED = (*FILTERS, "since", "until", "tz")
_RANGES = ("15m", "1h", "1d", "7d")


@cache
def assets() -> dict[str, bytes]:
    """All that is served as a file, by its name in the address."""
    folders = html.FOLDER, _HERE / "static"
    paths = (
        (folder, path) for folder in folders for kind in ("css", "js") for path in folder.rglob(f"*.{kind}")
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for folder, path in paths}


@cache
def _asset_address(name: str) -> str:
    return f"static/{name}?{hashlib.sha256(assets()[name]).hexdigest()[:10]}"


def known_to(page: str) -> dict[str, Parameter]:
    return overview_parameters() if page == OVERVIEW else parameters(page)


class Layout:
    def __init__(self, store: str) -> None:
        self._command = partial(command_of, store=store)

    def prepare(self) -> None:
        """Compiles every template."""
        for found in (html.templates(), html.templates(_HERE / "templates")):
            for name in found.list_templates(["html"]):
                found.get_template(name)

    def page(self, asked: Question, view: View) -> str:
        documents, (first, *_) = view.documents, view.documents
        return self._filled(
            "page.html",
            asked,
            title=first.title,
            bodies=[html.body(each, True, self._command) for each in documents],
            styles=[name for each in documents for name in each.styles],
            scripts=[name for each in documents for name in each.scripts],
            fills_window=first.fills_window,
            related=first.related,
            commands=[(self._command(each), _downloads(each)) for each in view.questions],
            own=asked.but(since=first.span, until=None) if first.span else asked,
        )

    def failure(self, asked: Question, error: StallscopeError) -> str:
        commands = [(self._command(asked), ())] * (asked.report != OVERVIEW)
        return self._filled("failure.html", asked, title=error.cause, error=error, commands=commands)

    def refusal(self, error: StallscopeError, carried: list[tuple[str, str]] | None, root: str) -> str:
        """It shows nothing of the server. With `carried`, it asks for the token and goes on to that page."""
        styles = [root + _asset_address(name) for name in (html.BASE_STYLE, "site.css")]
        return _template("refusal.html").render(error=error, carried=carried, styles=styles)

    def _filled(self, template: str, asked: Question, **given: Any) -> str:
        known = known_to(asked.report)
        names = _NAMES | {name: name for name in report_names() if name not in (*_NAMES, *_IN_OVERVIEW)}
        context = {
            "styles": [],
            "scripts": [],
            "fills_window": False,
            "related": [],
            "own": asked,
            "asked": asked,
            "current": OVERVIEW if asked.report in _IN_OVERVIEW else asked.report,
            "navigation": [(label, _carried_to(page, asked)) for page, label in names.items()],
            "ranges": [(each, asked.but(since=each, until=None)) for each in _RANGES if "since" in known],
            "form": form_of(asked, known),
            "asset": _asset_address,
            "base_style": html.BASE_STYLE,
            "home": Question(OVERVIEW),
        }
        return _template(template).render(context | given)


def _template(name: str) -> Template:
    return html.templates(_HERE / "templates").get_template(name)


def _carried_to(page: str, asked: Question) -> Question:
    known = known_to(page)
    return Question(page, tuple(each for each in asked.options if each[0] in _CARRIED and each[0] in known))


def _downloads(question: Question) -> list[tuple[str, Question]]:
    formats = load_report(question.report).formats
    offered = [each for each in formats if each not in ("auto", "table", "html", "json", "funccount")]
    return [
        ("JSON", question.but(f"api/{question.report}", format=None)),
        *(
            [("HTML file", question.but(f"api/{question.report}", format="html"))]
            if "html" in formats
            else []
        ),
        *(
            ("CSV" if each == "csv" else each, question.but(f"api/{question.report}", format=each))
            for each in offered
        ),
    ]
