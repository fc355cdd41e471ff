"""Gives a report command the options that all reports share.

@report_command(tables=("irqs",))
def command(request: Request, per_cpu: bool = False) -> None:
    request.answer(lambda store: irqs(store, request.selection, per_cpu), show)
"""

from __future__ import annotations

import inspect
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

import typer

from stallscope.analysis.shared.result import Report
from stallscope.analysis.shared.selection import DEFAULT_TOP, Selection
from stallscope.cli.embedding import caller, json_stream
from stallscope.cli.options import StoreOption, duration, duration_option, parse_labels, size, size_option
from stallscope.common import times
from stallscope.common.errors import UsageError
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import plain
from stallscope.render.data import write_csv, write_json
from stallscope.render.page import Page
from stallscope.schemas.limits import Limits

if TYPE_CHECKING:
    from stallscope.store import Store

THREAD_FILTERS = ("comm", "cgroup", "pid", "tid")
_LARGEST_ID = 2**32 - 1
_LEAST_LIMITS, _MOST_LIMITS = Limits(2**20, 0.001), Limits(2**50, 7 * 86_400)


@dataclass(frozen=True)
class Request:
    """The shared options, parsed."""

    selection: Selection
    store: str
    format: str
    table: str | None
    live_ns: int | None
    limits: Limits

    def answer(self, build: Callable[[Store], Report], show: Callable[[Page], None]) -> None:
        """Opens the store, builds the report, and prints it once the store is free again."""
        with self.open() as store:
            report = build(store)
        print_report(report, show, self.format, self.table)

    @contextmanager
    def open(self, detail: bool = False, stacks: str = "default") -> Iterator[Store]:
        """`detail` and `stacks` say what --live must collect."""
        with self._store(detail, stacks) as store, store.limited(self.limits) as limited:
            yield limited

    def _store(self, detail: bool, stacks: str) -> AbstractContextManager[Store]:
        if lent := caller.get():
            return nullcontext(lent.store)
        # Imported here, so that help and wrong usage don't wait for ClickHouse.
        if self.live_ns is not None:
            from stallscope.workflows.live import live_store

            return live_store(self.live_ns, detail, stacks)
        from stallscope.store import open_store

        return open_store(self.store)


def print_report(
    report: Report, show: Callable[[Page], None], format: str = "table", table: str | None = None
) -> None:
    if format == "json":
        write_json(report, json_stream(), table)
        return
    if format == "csv":
        write_csv(report, sys.stdout, table)
    else:
        show(Page(report, sys.stdout, table))
    print_warnings(report)


def print_warnings(report: Report) -> None:
    sys.stdout.flush()  # so that the warnings come last, where they are seen
    for warning in report["warnings"]:
        print(f"warning: {plain(warning)}", file=sys.stderr)


def _shared_options(
    host: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these hosts.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only collectors with this label.")
    ] = None,
    comm: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only threads of this name.")] = None,
    cgroup: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only threads in or below this cgroup or unit.")
    ] = None,
    pid: Annotated[list[int] | None, typer.Option(metavar="ID", help="Only this process's threads.")] = None,
    tid: Annotated[list[int] | None, typer.Option(metavar="ID", help="Only this thread.")] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="15m, 03:00, tuesday, ISO 8601, epoch seconds, or a range A..B. "
            "Default: the last hour with data.",
        ),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The end of the range.")] = None,
    tz: Annotated[str, typer.Option(metavar="ZONE", help="The zone of times, typed and shown.")] = "local",
    live: Annotated[
        int | None, duration_option("Trace this host for so long, or until Ctrl-C, and report on that.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="Rows in each table; 0 is all.")] = DEFAULT_TOP,
    max_time: Annotated[int, duration_option("Fail if a query runs for longer.")] = duration(
        f"{Limits.seconds}s"
    ),
    max_memory: Annotated[int, size_option("Fail if a query needs more.")] = size(
        f"{Limits.memory_bytes >> 30}GB"
    ),
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Only a signature, which `report_command` copies."""


def report_command(
    tables: Sequence[str] = (),
    formats: Sequence[str] = ("table", "json", "csv"),
    without: Sequence[str] = (),
    top: int = DEFAULT_TOP,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Wraps a function of a `Request` and its own options. `without` names shared ones that don't apply."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        shared = {p.name: p for p in _parameters(_shared_options) if p.name not in without}
        if "top" in shared:
            shared["top"] = shared["top"].replace(default=top)
        shared["format"] = _choice("format", formats, formats[0], "How to print it.")
        if len(tables) > 1:
            shared["table"] = _choice("table", tables, None, "Print only this table.")

        def command(**given: Any) -> None:
            request = _request({name: given.pop(name) for name in shared})
            function(request, **given)

        parameters = [*_parameters(function)[1:], *shared.values()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__doc__ = function.__doc__
        return command

    return decorate


def _parameters(function: Callable[..., None]) -> list[inspect.Parameter]:
    hints = get_type_hints(function, include_extras=True)
    return [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hints[name])
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def _choice(name: str, choices: Sequence[str], default: str | None, help: str) -> inspect.Parameter:
    option = typer.Option(metavar="NAME", help=f"{help} One of {', '.join(choices)}.")
    annotation = Annotated[Literal[tuple(choices)] | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _request(given: dict[str, Any]) -> Request:
    zone = times.parse_zone(given.get("tz"))
    first, last, live = given.get("since"), given.get("until"), given.get("live")
    since: int | None
    if live is not None:
        if first or last:
            raise UsageError(
                "--live reports on what it traces, so it takes no range", "Drop --since and --until"
            )
        since, until = 0, None
    elif first and ".." in first:
        if last:
            raise UsageError(f"--since {first} has an end already", "Drop --until")
        since, until = times.parse_range(first, zone, time.time_ns())
    else:
        since, until = times.parse_bounds(first, last, zone, time.time_ns())
    if "" in (given.get("cgroup") or ()):
        raise UsageError("--cgroup is empty", "Give a cgroup or a unit, or / for all")
    selection = Selection(
        hosts=_names(given.get("host")),
        labels=parse_labels(_names(given.get("label"))),
        comms=_names(given.get("comm")),
        cgroups=_names(given.get("cgroup")),
        pids=[_checked("--pid", pid, 1) for pid in given.get("pid") or ()],
        tids=[_checked("--tid", tid, 1) for tid in given.get("tid") or ()],
        since=since,
        until=until,
        zone=zone,
        top=_checked("--top", given.get("top", 0), 0),
        warnings=[
            each for text in (first, last) for each in times.epoch_warnings(text or "", time.time_ns())
        ],
    )
    limits = Limits(given["max_memory"], given["max_time"] / times.SECOND)
    if not _LEAST_LIMITS.memory_bytes <= limits.memory_bytes <= _MOST_LIMITS.memory_bytes:
        raise UsageError("--max-memory is out of range", "Give from 1MB to 1024TB")
    if not _LEAST_LIMITS.seconds <= limits.seconds <= _MOST_LIMITS.seconds:
        raise UsageError("--max-time is out of range", "Give from 1ms to 7d")
    return Request(selection, given["store"], given["format"], given.get("table"), live, limits)


def _names(typed: Sequence[str] | None) -> list[str]:
    """Bytes that are not UTF-8 become \\xNN, as they do when a name is stored."""
    return [os.fsencode(name).decode("utf-8", "backslashreplace") for name in typed or ()]


def _checked(flag: str, number: int, least: int) -> int:
    if not least <= number <= _LARGEST_ID:
        raise UsageError(f"{flag} {number} is out of range", f"Give a number from {least} to {_LARGEST_ID}")
    return number
