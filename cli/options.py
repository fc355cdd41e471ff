"""Option types that commands share.

    def command(
        store: StoreOption = DEFAULT_STORE,
        window: Annotated[int, duration_option("The length of a summary window.")] = duration("10s"),
        spool_size: Annotated[int, size_option("The most that the spool holds.")] = size("64MB"),
    ) -> None:

Reports get theirs from `stallscope.cli.report_command`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Annotated, Any

import typer

from stallscope.common.errors import UsageError
from stallscope.common.logs import LogLevel
from stallscope.common.times import parse_duration

StoreOption = Annotated[
    str,
    typer.Option(
        "--store",
        metavar="DIR|URL",
        show_default=False,
        help="A directory (embedded ClickHouse) or the URL of a ClickHouse server. "
        "Default: ~/.local/share/stallscope/store.",
    ),
]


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
    """The default of a `duration_option`."""
    return _written(parse_duration(text), text)


def size(text: str) -> int:
    """The default of a `size_option`."""
    return _written(parse_size(text), text)


def duration_option(help: str, *flags: str, allow_zero: bool = False) -> Any:
    """An option such as `30s`, which the command receives in nanoseconds."""
    return typer.Option(*flags, metavar="DURATION", help=help, parser=_parser(parse_duration, allow_zero))


def size_option(help: str, *flags: str, allow_zero: bool = False) -> Any:
    """An option such as `64MB`, which the command receives in bytes."""
    return typer.Option(*flags, metavar="SIZE", help=help, parser=_parser(parse_size, allow_zero))


def _parser(parse: Callable[[str], int], allow_zero: bool) -> Callable[[str | int], int]:
    def parsed(given: str | int) -> int:
        if isinstance(given, int):
            return int(given)
        try:
            value = parse(given)
        except UsageError as error:
            raise typer.BadParameter(str(error)) from error  # typer adds the option's name
        if value == 0 and not allow_zero:
            raise typer.BadParameter("it must be more than zero")
        return value

    return parsed


LogLevelOption = Annotated[LogLevel, typer.Option("--log-level", help="The least severe messages to log.")]
