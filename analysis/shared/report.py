"""How a report is declared. Its command and its Python method are both made from that."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar

from stallscope.analysis.shared import containers
from stallscope.analysis.shared.result import THREAD_FILTERS, Result
from stallscope.analysis.shared.selection import DEFAULT_TOP, Selection, Source
from stallscope.common import times
from stallscope.common.errors import UsageError
from stallscope.common.options import (
    INSPECT,
    Option,
    Parameter,
    duration,
    duration_option,
    in_range,
    parameters_of,
    parse_labels,
    size,
    size_option,
)
from stallscope.schemas.limits import Limits

if TYPE_CHECKING:
    from stallscope.store import Store

FILTERS = ("host", "label", *THREAD_FILTERS)
_LIVE = "Trace this host for so long, or until Ctrl-C, and report on that."
_WATCH = Parameter("watch", bool, False, Option("Follow it until Ctrl-C.", command_line_only=True))
_SINCE = "15m, 03:00, tuesday, ISO 8601, epoch seconds, or a range A..B. Default: the last hour with data."


@dataclass(frozen=True)
class Request:
    """A report's own options are the fields that its subclass annotates with an `Option`."""

    selection: Selection = field(default_factory=Selection)
    # What the result is for, which decides how much is read.
    format: str = "json"
    table: str | None = None
    limits: Limits = field(default_factory=Limits)
    live_ns: int | None = None
    watch: bool = False
    inspect: str = "all"  # for the collector that --live runs

    def needs_detail(self) -> bool:
        return False

    def stack_rules(self) -> str:
        """The --stacks of the collector that --live runs."""
        return "default"


@dataclass(frozen=True)
class _SharedOptions:
    host: Annotated[Sequence[str], Option("Only these hosts.", "GLOB")] = ()
    label: Annotated[Sequence[str], Option("Only collectors with this label.", "NAME=VALUE")] = ()
    comm: Annotated[Sequence[str], Option("Only threads of this name.", "GLOB")] = ()
    cgroup: Annotated[Sequence[str], Option("Only threads in or below this cgroup or unit.", "GLOB")] = ()
    namespace: Annotated[Sequence[str], Option("Only threads in this Kubernetes namespace.", "GLOB")] = ()
    pod: Annotated[Sequence[str], Option("Only threads in this pod, as POD or NAMESPACE/POD.", "GLOB")] = ()
    container: Annotated[Sequence[str], Option("Only threads in a container of this name.", "GLOB")] = ()
    pid: Annotated[Sequence[int], Option("Only this process's threads.", "ID")] = ()
    tid: Annotated[Sequence[int], Option("Only this thread.", "ID")] = ()
    since: Annotated[str | None, Option(_SINCE, "TIME")] = None
    until: Annotated[str | None, Option("The end of the range.", "TIME")] = None
    tz: Annotated[str, Option("The zone of times, typed and shown.", "ZONE")] = "local"
    source: Annotated[Source, Option("Read rows, rollups, or by auto whichever suits.", "WHAT")] = Source.AUTO
    live: Annotated[int | None, duration_option(_LIVE, command_line_only=True)] = None
    inspect: Annotated[str, replace(INSPECT, command_line_only=True)] = "all"
    top: Annotated[int, Option("Rows in each table; 0 is all.", "N")] = DEFAULT_TOP
    max_time: Annotated[int, duration_option("Fail if a query runs for longer.")] = duration(
        f"{Limits.seconds}s"
    )
    max_memory: Annotated[int, size_option("Fail if a query needs more.")] = size(
        f"{Limits.memory_bytes >> 30}GB"
    )

    def selection(self) -> Selection:
        zone, now = times.parse_zone(self.tz), time.time_ns()
        since: int | None
        if self.live is not None:
            if self.since or self.until:
                raise UsageError(
                    "--live reports on what it traces, so it takes no range", "Drop --since and --until"
                )
            since, until = 0, None
        elif self.since and ".." in self.since:
            if self.until:
                raise UsageError(f"--since {self.since} has an end already", "Drop --until")
            since, until = times.parse_range(self.since, zone, now)
        else:
            since, until = times.parse_bounds(self.since, self.until, zone, now)
        if "" in self.cgroup:
            raise UsageError("--cgroup is empty", "Give a cgroup or a unit, or / for all")
        return Selection(
            hosts=_as_stored(self.host),
            labels=parse_labels(_as_stored(self.label)),
            comms=_as_stored(self.comm),
            cgroups=_as_stored(self.cgroup),
            namespaces=_as_stored(self.namespace),
            pods=_as_stored(self.pod),
            containers=_as_stored(self.container),
            pids=[in_range("--pid", pid, 1) for pid in self.pid],
            tids=[in_range("--tid", tid, 1) for tid in self.tid],
            since=since,
            until=until,
            zone=zone,
            top=in_range("--top", self.top, 0),
            warnings=[w for text in (self.since, self.until) for w in times.epoch_warnings(text or "", now)],
            source=self.source,
            is_rough=times.is_ago(self.since or ""),
        )


def limits_of(max_time: int, max_memory: int) -> Limits:
    if not 2**20 <= max_memory <= 2**50:
        raise UsageError("--max-memory is out of range", "Give from 1MB to 1024TB")
    if not 10**6 <= max_time <= 7 * times.DAY:
        raise UsageError("--max-time is out of range", "Give from 1ms to 7d")
    return Limits(int(max_memory), max_time / times.SECOND)


def _as_stored(typed: Sequence[str]) -> list[str]:
    """Bytes that are not UTF-8 become \\xNN."""
    return [os.fsencode(name).decode("utf-8", "backslashreplace") for name in typed]


Asked = TypeVar("Asked", bound=Request)


@dataclass(frozen=True)
class Report(Generic[Asked]):
    request: type[Asked]
    function: Callable[[Store, Asked], Result]
    tables: Sequence[str] = ()  # what --table may name
    formats: Sequence[str] = ("table", "json", "csv")  # with `auto` first, -o FILE chooses
    without: Collection[str] = ()  # the shared options that don't apply
    top: int = DEFAULT_TOP
    # For --watch: results until interrupted, given a way to get one. None is no data yet.
    watch: Callable[[Asked, Callable[[Asked], Result | None]], Iterator[Result]] | None = None

    def parameters(self) -> list[Parameter]:
        shared = [
            replace(each, default=self.top) if each.name == "top" else each
            for each in parameters_of(_SharedOptions)
            if ("live" if each.name == "inspect" else each.name) not in self.without
        ]
        table = choice("table", self.tables, None, "Print only this table.")
        return [
            *parameters_of(self.request),
            *([_WATCH] if self.watch else []),
            *shared,
            *([table] if self.tables else []),
        ]

    def parse(self, values: Mapping[str, Any], format: str = "json") -> Asked:
        """`values` are of its parameters, by name. One that is None or missing has its default."""
        given = {each.name: each.default for each in self.parameters()}
        given |= {name: value for name, value in values.items() if value is not None}
        own = {each.name: given.pop(each.name) for each in parameters_of(self.request)}
        table, watch = given.pop("table", None), given.pop("watch", False)
        shared = _SharedOptions(**given)
        selection = shared.selection()
        if watch and (shared.live is not None or selection.until is not None):
            raise UsageError("--watch follows a store with no end", "Drop --live and --until")
        limits = limits_of(shared.max_time, shared.max_memory)
        return self.request(selection, format, table, limits, shared.live, watch, shared.inspect, **own)

    def run(self, store: Store, request: Asked) -> Result:
        with store.limited(request.limits) as limited, containers.named_from(limited.query):
            return self.function(limited, request)


def choice(name: str, choices: Sequence[str], default: str | None, help: str) -> Parameter:
    kind = Literal[tuple(choices)] | None  # type: ignore[valid-type]
    return Parameter(name, kind, default, Option(f"{help} One of {', '.join(choices)}.", "NAME"))
