"""Options declared as a dataclass's fields, apart from the command line or any other way to give them.

window: Annotated[int, duration_option("The length of a window.")] = duration("10s")
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any, get_args, get_origin, get_type_hints

from stallscope.common.errors import UsageError
from stallscope.common.times import parse_duration

LARGEST_ID = 2**32 - 1


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None = None
    parse: Callable[[str], int] | None = None  # by default, text is read as the field's type
    positional: bool = False
    reads_stdin: bool = False  # when it is given as `-`
    command_line_only: bool = False
    writes: bool = False  # to the store, so the web interface lacks it


INSPECT = Option("Whose memory a trace may read, for mutexes' owners: all, off, a cgroup or pid:N.", "WHO")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Any
    default: Any
    option: Option

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def repeatable(self) -> bool:
        return get_origin(self.type) is Sequence


def parameters_of(declared: type) -> Iterator[Parameter]:
    hints = get_type_hints(declared, include_extras=True)
    for field in fields(declared):
        match get_args(hints[field.name]):
            case kind, Option() as option:
                yield Parameter(field.name, kind, field.default, option)


def duration_option(help: str, allow_zero: bool = False, command_line_only: bool = False) -> Option:
    """Typed as in `30s`, and received in nanoseconds."""
    parse = parse_duration if allow_zero else _positive(parse_duration)
    return Option(help, "DURATION", parse, command_line_only=command_line_only)


def size_option(help: str) -> Option:
    """Typed as in `64MB`, and received in bytes."""
    return Option(help, "SIZE", _positive(parse_size))


def _positive(parse: Callable[[str], int]) -> Callable[[str], int]:
    def parsed(text: str) -> int:
        if not (value := parse(text)):
            raise UsageError("it must be more than zero")
        return value

    return parsed


class _Written(int):
    """A default that help shows as it was written."""

    text: str

    def __str__(self) -> str:
        return self.text


def _written(value: int, text: str) -> int:
    default = _Written(value)
    default.text = text
    return default


def duration(text: str) -> int:
    return _written(parse_duration(text), text)


def size(text: str) -> int:
    return _written(parse_size(text), text)


def parse_size(text: str) -> int:
    """Bytes from `4096`, `64MB` or `1.5GiB`. Every prefix is a power of 1024, as in systemd."""
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *(?:([kmgt])(?:i?b)?|b)?", text.strip().lower())
    if not found:
        raise UsageError(f"{text!r} is not a size", "Give a number and a unit, as in 512KB, 64MB or 2GB")
    return int(Fraction(found[1]) * (1 << 10 * " kmgt".index(found[2] or " ")))


def parse_labels(pairs: Iterable[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise UsageError(f"The label {pair!r} is not NAME=VALUE", "Write it as in --label rack=r4")
        if labels.setdefault(name, value) != value:
            raise UsageError(f"The label {name!r} is given two values", "Give each label once")
    return labels


def in_range(flag: str, number: int, least: int) -> int:
    if not least <= number <= LARGEST_ID:
        raise UsageError(f"{flag} {number} is out of range", f"Give a number from {least} to {LARGEST_ID}")
    return number
