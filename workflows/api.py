"""The reports as Python data. Each method runs the command itself, so the two cannot drift apart."""

from __future__ import annotations

import io
import json
import os
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Self

import typer

from stallscope.analysis.shared.result import Report
from stallscope.cli.embedding import Caller, caller
from stallscope.cli.invoke import build_command, read_config
from stallscope.common import config
from stallscope.common.errors import UsageError
from stallscope.common.text import nearest
from stallscope.store import open_store

# These choose another store or another output, or never return.
_COMMAND_LINE_ONLY = {"store", "live", "format", "output", "watch"}


class Reports:
    """An open store. A keyword is the command's flag, and the result is its JSON: see docs/python.md."""

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        location = _configured_store() if store is None else os.fspath(store)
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

    def hosts(self, **options: Any) -> Report:
        """Which hosts report, their probes, and what they lost."""
        return self._run("hosts", options)

    def thieves(self, **options: Any) -> Report:
        """Who took the CPU from which threads."""
        return self._run("thieves", options)

    def irqs(self, **options: Any) -> Report:
        """The time spent in each interrupt and softirq."""
        return self._run("irqs", options)

    def why(self, **options: Any) -> Report:
        """Where a thread's time went, or the fleet's worst stalls."""
        return self._run("why", options)

    def compare(self, **options: Any) -> Report:
        """One workload across hosts, or against an earlier time."""
        return self._run("compare", options)

    def stacks(self, **options: Any) -> Report:
        """The kernel stacks in which threads blocked."""
        return self._run("stacks", options)

    def workqueues(self, **options: Any) -> Report:
        """How long the kernel's work items waited and ran."""
        return self._run("workqueues", options)

    def rds(self, **options: Any) -> Report:
        """How each RDS connection's send path moves."""
        return self._run("rds", options)

    def timeline(self, **options: Any) -> Report:
        """Every context switch. It needs detail."""
        return self._run("timeline", options)

    def sql(self, query: str | None = None, **options: Any) -> Report:
        """The rows of a read-only query, or with `schema=True` the views."""
        return self._run("sql", {"query": query, **options})

    def _run(self, name: str, options: Mapping[str, Any]) -> Report:
        command = build_command(name)
        values = _values(name, command, options) | {"format": "json"}
        output = io.StringIO()
        token = caller.set(Caller(self._store, output))
        try:
            with command.make_context(name, [], default_map=values) as context:
                command.invoke(context)
        except typer.TyperException as error:
            raise UsageError(error.format_message().rstrip("."), f"See `stallscope {name} --help`") from error
        finally:
            caller.reset(token)
        report: Report = json.loads(output.getvalue())
        return report


def _configured_store() -> str | None:
    if location := os.environ.get(config.variable((), "store")):
        return location
    named = os.environ.get("STALLSCOPE_CONFIG")
    file = config.find(Path(named) if named else None)
    configured = read_config(file).shared.get("store") if file else None
    return None if configured is None else str(configured)


def _values(name: str, command: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as they would be typed, by the names of the command's parameters."""
    known = {max(each.opts, key=len).lstrip("-").replace("-", "_").lower(): each for each in command.params}
    known = {key: each for key, each in known.items() if key not in _COMMAND_LINE_ONLY}
    values = {}
    for key, value in options.items():
        if key not in known:
            fix = nearest(key, known) or f"Use one of: {', '.join(sorted(known))}"
            raise UsageError(f"{name}() has no option {key!r}", fix)
        if value is not None:
            values[known[key].name] = _typed(key, value, known[key].multiple)
    return values


def _typed(key: str, value: Any, repeatable: bool) -> str | list[str]:
    if isinstance(value, Mapping):
        value = [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [_word(value)] if repeatable else _word(value)
    words = [_word(item) for item in value]
    if repeatable and not words:  # it would select everything, where the caller means nothing
        raise UsageError(f"{key} is empty", "Give at least one value, or None for all")
    if repeatable:
        return words
    if key in ("since", "baseline") and len(words) == 2:
        return "..".join(words)
    raise UsageError(f"{key} takes one value", "Write it as you would after the flag")


def _word(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    return "" if value is None else str(value)
