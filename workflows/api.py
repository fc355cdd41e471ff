"""The reports as methods of an open store. docs/python.md is its manual."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Self

from stallscope.analysis import help_of, load_report, report_names
from stallscope.analysis.shared.typed import parsed
from stallscope.common.config import configured_store
from stallscope.common.errors import UsageError
from stallscope.common.options import Parameter
from stallscope.common.text import nearest
from stallscope.store import open_store
from stallscope.workflows.answers import up_to_date


class Reports:
    """Each report is a method. A keyword is its command's flag, and the result is what its JSON holds."""

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        location = configured_store() if store is None else os.fspath(store)
        resources = ExitStack()
        # A notebook stays open for hours, so it answers other commands rather than locking them out.
        self._store = resources.enter_context(open_store(location, serve=True))
        self._close = weakref.finalize(self, resources.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    if TYPE_CHECKING:

        def __getattr__(self, report: str) -> Callable[..., dict[str, Any]]: ...


def _method(name: str) -> Callable[..., dict[str, Any]]:
    def method(self: Reports, /, *arguments: Any, **options: Any) -> dict[str, Any]:
        report = load_report(name)
        known = {each.name: each for each in report.parameters() if not each.option.command_line_only}
        positional = [each.name for each in known.values() if each.option.positional]
        if len(arguments) > len(positional):
            raise TypeError(f"{name}() takes its options as keywords")
        options |= zip(positional, arguments, strict=False)
        for key in options.keys() - known.keys():
            fix = nearest(key, known) or f"Use one of: {', '.join(sorted(known))}"
            raise UsageError(f"{name}() has no option {key!r}", fix)
        request = report.parse(
            {
                k: parsed(known[k], _words(known[k], value))
                for k, value in options.items()
                if value is not None
            }
        )
        return up_to_date(report, self._store, request, quiet=True).data(request.table)

    method.__name__, method.__qualname__, method.__doc__ = name, f"Reports.{name}", help_of(name)
    return method


for _name in report_names():
    setattr(Reports, _name, _method(_name))


def _words(parameter: Parameter, value: Any) -> list[str]:
    """As it would be typed."""
    if isinstance(value, Mapping):
        value = [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [_word(value)]
    words = [_word(item) for item in value]
    if parameter.repeatable and not words:  # it would select everything, where the caller means nothing
        raise UsageError(f"{parameter.name} is empty", "Give at least one value, or None for all")
    if parameter.repeatable:
        return words
    if parameter.name in ("since", "baseline") and len(words) == 2:
        return ["..".join(words)]
    raise UsageError(f"{parameter.name} takes one value", "Write it as you would after the flag")


def _word(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    return "" if value is None else str(value)
