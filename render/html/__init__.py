"""Documents as HTML. Every value is escaped, and a page loads nothing that is not its own."""

import base64
import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from stallscope.analysis.shared.result import Question
from stallscope.common import units
from stallscope.common.text import counted, listed, plain
from stallscope.render.document import Document
from stallscope.render.links import address
from stallscope.render.page import Page, span

FOLDER = Path(__file__).parents[1]
BASE_STYLE = "html/base.css"


def _embedded_json(data: object) -> Markup:
    # With no `<` in it, no name can end the element that holds it.
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def _shown(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def templates(*more_folders: Path) -> Environment:
    found = Environment(
        loader=FileSystemLoader([FOLDER, *more_folders]),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    found.filters |= {"duration": units.duration, "clock": units.clock, "percent": units.percent}
    found.filters |= {"json": _embedded_json, "span": span, "counted": counted, "listed": listed}
    found.globals["address"] = address
    return found


def body(document: Document, served: bool, command: Callable[[Question], str]) -> Markup:
    """Only a page that is served has links."""
    template = templates().get_template(document.template)
    return Markup(template.render(document.context, served=served, command=command))


def write_html(page: Page, document: Document) -> None:
    """One file that needs no network."""
    style, script = (
        "\n".join((FOLDER / name).read_text("utf-8") for name in names)
        for names in ((BASE_STYLE, *document.styles), document.scripts)
    )
    text = (
        templates()
        .get_template("html/file.html")
        .render(
            document=document,
            body=body(document, False, page.command_of),
            style=Markup(style),
            script=Markup(script),
            style_hash=_digest(style),
            script_hash=_digest(script),
        )
    )
    page.stream.buffer.write(text.encode())


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
