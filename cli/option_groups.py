"""Lets several commands share a group of options that together make one value."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

Command = Callable[..., None]


def with_options(command: Command, parameter: str, make: Callable[..., Any]) -> Command:
    """Replaces one of the command's parameters with those of `make`, whose result it is then given."""
    own = inspect.signature(command, eval_str=True).parameters
    added = inspect.signature(make, eval_str=True).parameters

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        value = make(**{name: arguments.pop(name) for name in added})
        command(**{parameter: value}, **arguments)

    parameters = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for each in (added.values() if name == parameter else [own[name]])
    ]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapped
