"""A page's address as a report's request."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from stallscope.analysis import load_report
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import Question
from stallscope.analysis.shared.typed import parsed
from stallscope.common.errors import UsageError
from stallscope.common.options import Parameter
from stallscope.common.text import nearest
from stallscope.schemas.limits import Limits

FORMAT = "format"
MOST_VALUES = 200
_THE_SERVERS = ("max_time", "max_memory")


@cache
def parameters(report: str) -> dict[str, Parameter]:
    return {
        each.name: each
        for each in load_report(report).parameters()
        if not (each.option.command_line_only or each.option.writes or each.name in _THE_SERVERS)
    }


def question_of(report: str, given: Iterable[tuple[str, str]], known: dict[str, Parameter]) -> Question:
    """A form sends its empty fields too."""
    options = []
    for name, value in ((name.replace("-", "_"), value.replace("\r\n", "\n")) for name, value in given):
        is_flag = name in known and known[name].type is bool
        if value.strip() and not (is_flag and value == "false"):
            options.append((name, "" if is_flag and value == "true" else value))
    return Question(report, tuple(options))


def check(asked: Question, known: dict[str, Parameter]) -> None:
    if len(asked.options) > MOST_VALUES:
        raise UsageError(f"The address has over {MOST_VALUES} parameters", "Use a pattern such as web*")
    for name, _ in asked.options:
        if name not in known and name != FORMAT:
            fix = nearest(name, known) or f"Use one of: {', '.join(sorted(known))}"
            raise UsageError(f"This page has no parameter {name!r}", fix)
        if len(asked.values(name)) > 1 and not (name in known and known[name].repeatable):
            raise UsageError(f"The parameter {name!r} is given twice", "Give it once")


def taken_by(report: str, asked: Question) -> Question:
    """The part of it that this report has options for."""
    return Question(report, tuple(option for option in asked.options if option[0] in parameters(report)))


@dataclass(frozen=True)
class Job:
    report: Report[Any]
    request: Request


def job_of(asked: Question, format: str, limits: Limits) -> Job:
    report, known = load_report(asked.report), parameters(asked.report)
    if format not in report.formats or format == "auto":
        formats = (each for each in report.formats if each != "auto")
        raise UsageError(f"This report has no format {format!r}", f"Use one of: {', '.join(formats)}")
    values = {
        name: parsed(parameter, [value or "true" for value in asked.values(name)])
        for name, parameter in known.items()
        if asked.values(name)
    }
    return Job(report, replace(report.parse(values, format), limits=limits))
