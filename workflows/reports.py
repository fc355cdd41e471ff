"""A report from its options to its output: the store or a live trace, the analysis, and the renderer."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from stallscope import store as stores
from stallscope.analysis import load_report
from stallscope.analysis.shared.report import FILTERS, Request
from stallscope.analysis.shared.result import Question, Result
from stallscope.common import progress
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import say, warn
from stallscope.render.output import destination, format_for, print_result, renderer_of, write
from stallscope.render.page import Page
from stallscope.workflows.answers import up_to_date

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def print_report(
    name: str, options: Mapping[str, Any], location: str, format: str = "table", path: Path | None = None
) -> None:
    report, renderer = load_report(name), renderer_of(name)
    format = format_for(path) if format == "auto" else format
    request = report.parse(options, format)
    if format in renderer.not_for_terminals and path is None and sys.stdout.isatty():
        fix = "Name a file with -o" if "auto" in report.formats else f"Send it to a file: > {name}.{format}"
        raise UsageError(f"--format {format} is not for a terminal", fix)
    renderer.check(format)

    def answer(asked: Request) -> Result:
        progress.doing("Opening the store")
        with _open(location, asked) as store:  # free again before anything is printed
            return up_to_date(report, store, asked)

    def answer_if_any(asked: Request) -> Result | None:
        """A watch outlasts a collector's outage."""
        try:
            with progress.shown():
                return answer(asked)
        except UsageError:
            raise
        except StallscopeError as error:
            warn([str(error)])
            return None

    if report.watch and request.watch:
        with suppress(KeyboardInterrupt):
            for result in report.watch(request, answer_if_any):
                if format == "table":
                    sys.stdout.write(_CLEAR_SCREEN if sys.stdout.isatty() else "\n")
                print_result(result, renderer, format, request.table, location, request.selection.top)
        return
    # The file comes first, so that a trace is not made only to find that it cannot be kept.
    with destination(path) as stream, progress.shown(preload=request.live_ns is not None):
        result = answer(request)
        progress.doing("Writing the report")
        # A pipe may end on the terminal too.
        if progress.is_on() and not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            progress.erase()
        asked = Question.of(name, **{key: options.get(key) for key in FILTERS})
        page = Page(result, stream, request.table, location, request.selection.top, asked)
        write(result, renderer, format, page)
    if path:
        say(f"Wrote {path}: {renderer.summary(result)}")


def _open(location: str, request: Request) -> AbstractContextManager[stores.Store]:
    if request.live_ns is None:
        return stores.open_store(location)
    from stallscope.workflows.live import live_store  # it loads the collector

    return live_store(request.live_ns, request.needs_detail(), request.stack_rules(), request.inspect)
