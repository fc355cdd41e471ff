"""Writes any report's result in one of its formats, to standard output or to a file."""

import importlib
import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from stallscope.analysis.shared.result import Result
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import warn
from stallscope.render.data import write_csv, write_json
from stallscope.render.page import Page, Renderer

EXTENSIONS = {
    **dict.fromkeys((".html", ".htm"), "html"),
    **dict.fromkeys((".pftrace", ".perfetto-trace", ".perfetto", ".pb"), "perfetto"),
    ".ktr": "ktr",
    ".json": "json",
    ".csv": "csv",
    ".txt": "table",
}


def renderer_of(report: str) -> Renderer:
    renderer: Renderer = importlib.import_module(f"stallscope.render.{report}").RENDERER
    return renderer


def write_as(result: Result, renderer: Renderer, format: str, page: Page) -> None:
    if format == "html" and renderer.document:
        from stallscope.render.html import write_html  # no other format needs templates

        write_html(page, renderer.document(result, page.asked))
    else:
        {"json": write_json, "csv": write_csv, **renderer.formats}[format](page, result)


def write(result: Result, renderer: Renderer, format: str, page: Page) -> None:
    write_as(result, renderer, format, page)
    page.stream.flush()  # so that the warnings come last, where they are seen
    if format != "json" or page.stream is not sys.stdout:
        warn(result.warnings)


def print_result(
    result: Result,
    renderer: Renderer,
    format: str,
    only: str | None = None,
    store: str = DEFAULT_STORE,
    top: int = 0,
) -> None:
    write(result, renderer, format, Page(result, sys.stdout, only, store, top))


def format_for(path: Path | None) -> str:
    if path and path.suffix.lower() not in EXTENSIONS:
        raise UsageError(
            f"The name {path.name!r} does not say which format to write",
            "End it in .html, .pftrace, .ktr, .json, .csv or .txt, or give --format",
        )
    return EXTENSIONS[path.suffix.lower()] if path else "table"


@contextmanager
def destination(path: Path | None) -> Iterator[TextIO]:
    """A file appears whole or not at all, and a failure leaves the one that was there."""
    if path is None:
        yield sys.stdout
        return
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with _text_file(path, "w") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".stallscope-{os.urandom(6).hex()}.partial")
    try:
        stream = _text_file(partial, "x")
    except OSError as error:
        raise StallscopeError(f"Cannot write {path}: {error.strerror}", "Give -o another place") from error
    try:
        with stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _text_file(path: Path, mode: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(path.open(f"{mode}b"), "utf-8", "backslashreplace")
