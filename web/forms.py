"""The form above a page, made from its report's options."""

import enum
from dataclasses import dataclass
from typing import Literal, get_args, get_origin

from markupsafe import Markup, escape

from stallscope.analysis.shared.result import Question
from stallscope.common.options import Parameter
from stallscope.web.asking import FORMAT

_FIRST = ("query", "since", "host", "service", "comm", "cgroup", "peer")


@dataclass(frozen=True)
class Field:
    name: str
    help: str
    kind: str  # text, lines, flag or choice
    values: list[Markup]  # one input for each
    placeholder: str
    choices: list[str]


@dataclass(frozen=True)
class Form:
    first: list[Field]  # always in sight: the common ones, and any that is in use
    more: list[Field]
    format: list[str]


def form_of(asked: Question, known: dict[str, Parameter]) -> Form:
    names = sorted(known, key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST))
    first = [name for name in names if name in _FIRST or asked.values(name)]
    more = [name for name in names if name not in first]
    fields = {name: _field(known[name], asked) for name in names}
    return Form([fields[name] for name in first], [fields[name] for name in more], asked.values(FORMAT))


def _field(parameter: Parameter, asked: Question) -> Field:
    choices, given = _choices(parameter.type), asked.values(parameter.name)
    kind = "flag" if parameter.type is bool else "choice" if choices else "text"
    default = "" if parameter.default in (None, ()) else str(parameter.default)
    return Field(
        parameter.name,
        parameter.option.help,
        "lines" if parameter.option.reads_stdin else kind,
        # As markup they are exact, where a page would spell out their control characters.
        [escape(value or "true") for value in given] or [Markup()],
        "last hour" if parameter.name == "since" else default,
        choices,
    )


def _choices(kind: object) -> list[str]:
    if isinstance(kind, enum.EnumType):
        return [str(member) for member in kind]  # type: ignore[var-annotated]
    if get_origin(kind) is Literal:
        return list(dict.fromkeys(get_args(kind)))
    return [choice for each in get_args(kind) for choice in _choices(each)]
