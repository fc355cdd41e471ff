"""What commands share in declaring their options to typer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from stallscope.common import options
from stallscope.common.errors import UsageError
from stallscope.common.logs import LogLevel

Command = Callable[..., None]

_STORE_HELP = (
    "A directory (embedded ClickHouse) or the URL of a ClickHouse server. "
    "Default: ~/.local/share/stallscope/store."
)
StoreOption = Annotated[str, typer.Option("--store", metavar="DIR|URL", show_default=False, help=_STORE_HELP)]
LogLevelOption = Annotated[LogLevel, typer.Option("--log-level", help="The least severe messages to log.")]


def for_typer(option: options.Option, *flags: str) -> Any:
    if option.positional:
        return typer.Argument(metavar=option.metavar, help=option.help)
    parser = option.parse and functools.partial(_parsed, option.parse)
    return typer.Option(*flags, metavar=option.metavar, help=option.help, parser=parser)


def _parsed(parse: Callable[[str], int], given: str | int) -> int:
    try:
        return int(given) if isinstance(given, int) else parse(given)
    except UsageError as error:
        raise typer.BadParameter(str(error)) from error  # typer adds the option's name


def duration_option(help: str, allow_zero: bool = False) -> Any:
    return for_typer(options.duration_option(help, allow_zero))


def size_option(help: str) -> Any:
    return for_typer(options.size_option(help))


def with_signature(command: Command, parameters: Sequence[inspect.Parameter]) -> Command:
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def with_options(command: Command, parameter: str, make: Callable[..., Any]) -> Command:
    """Replaces one of the command's parameters with those of `make`, whose result it is then given."""
    own = inspect.signature(command, eval_str=True).parameters
    added = inspect.signature(make, eval_str=True).parameters

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        value = make(**{name: arguments.pop(name) for name in added})
        command(**{parameter: value}, **arguments)

    merged = (each for name in own for each in (added.values() if name == parameter else [own[name]]))
    return with_signature(wrapped, [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in merged])
