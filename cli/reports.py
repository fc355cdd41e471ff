"""A report's command, made from its declaration."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from stallscope.analysis import load_report
from stallscope.analysis.shared.report import choice
from stallscope.cli import alert_options
from stallscope.cli.options import StoreOption, for_typer, with_signature
from stallscope.common.options import Parameter
from stallscope.common.paths import DEFAULT_STORE

_OUTPUT_HELP = "Write it here: .html, .pftrace, .ktr, .json or .csv."
_OutputOption = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)]


def report_command(name: str) -> Callable[..., None]:
    report = load_report(name)
    parameters = report.parameters()

    alerts = alert_options.PARAMETERS if name == "incidents" else []

    def command(
        context: typer.Context, store: str, format: str, output: Path | None = None, **given: Any
    ) -> None:
        from stallscope.workflows.reports import print_report  # help need not wait for renderers

        typed = [
            key for key in given if getattr(context.get_parameter_source(key), "name", "") == "COMMANDLINE"
        ]
        if alerts and alert_options.alert_if_asked(given, store, typed):
            return
        given = {each.name: given[each.name] for each in parameters}
        for each in parameters:
            if each.option.reads_stdin and given[each.name] == "-":
                given[each.name] = sys.stdin.buffer.read().decode("utf-8-sig", "backslashreplace")
        print_report(name, given, store, format, None if output == Path("-") else output)

    output = [_keyword("output", _OutputOption, None)] if "auto" in report.formats else []
    format = _declared(choice("format", report.formats, report.formats[0], "How to print it."))
    store = _keyword("store", StoreOption, DEFAULT_STORE)
    context = _keyword("context", typer.Context, None)
    return with_signature(command, [context, *output, *map(_declared, [*parameters, *alerts]), store, format])


def _declared(parameter: Parameter) -> inspect.Parameter:
    if parameter.repeatable:
        (item,) = get_args(parameter.type)
        parameter = replace(parameter, type=list[item] | None, default=None)  # type: ignore[valid-type]
    flags = [parameter.flag] if parameter.type is bool else []  # or typer would add --no-NAME
    annotation = Annotated[parameter.type, for_typer(parameter.option, *flags)]  # type: ignore[name-defined]
    return _keyword(parameter.name, annotation, parameter.default)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
