from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from time import sleep, time_ns
from typing import Annotated

from stallscope.analysis.rds import counters, findings
from stallscope.analysis.rds.blocks import CLASSIC_NS, blocks, carried_on
from stallscope.analysis.rds.lanes import Lanes
from stallscope.analysis.rds.result import Blocks, By, Connections, Counts, Matrix, Series, Stalls
from stallscope.analysis.rds.rules import DEFAULT_SLOWER_THAN
from stallscope.analysis.shared.report import Report, Request
from stallscope.analysis.shared.result import THREAD_FILTERS, Result
from stallscope.analysis.shared.scope import Queryable, resolve
from stallscope.analysis.shared.sources import HOURLY_NS, Needs
from stallscope.common import times
from stallscope.common.errors import UsageError
from stallscope.common.options import Option, duration, duration_option

_RESULTS: dict[str, type[Result]] = {
    "": Connections,
    "--interval": Series,
    "--matrix": Matrix,
    "--stalls": Stalls,
}
_REFRESH_S = 2
_NETWORKS = "A network such as 10.8.0.0/24 will do too."
_SLOWER_THAN = duration_option("With --stalls, the least delay, or sum of gaps, that makes a finding.")


@dataclass(frozen=True)
class RdsRequest(Request):
    local: Annotated[
        Sequence[str], Option(f"Only connections from this address. {_NETWORKS}", "ADDRESS")
    ] = ()
    peer: Annotated[Sequence[str], Option(f"Only connections to this address. {_NETWORKS}", "ADDRESS")] = ()
    tos: Annotated[Sequence[str], Option("Only this type of service.", "N")] = ()
    by: Annotated[By, Option("Group by connection, host, peer or tos.", "WHAT")] = By.CONNECTION
    interval: Annotated[int | None, duration_option("Print a time series with this step.")] = None
    matrix: Annotated[bool, Option("Print each host's rate to each peer.")] = False
    stalls: Annotated[bool, Option("Find stalls, and say who caused them.")] = False
    slower_than: Annotated[int, _SLOWER_THAN] = duration(DEFAULT_SLOWER_THAN)

    def __post_init__(self) -> None:
        self.lanes()
        given = {"--interval": self.interval, "--matrix": self.matrix, "--stalls": self.stalls}
        view, *others = [flag for flag, value in given.items() if value] or [""]
        if others:
            raise UsageError(f"{view} and {others[0]} are different reports", "Choose one")
        classic, tables = self.format == "funccount", _RESULTS[view].table_names()
        if classic and (self.matrix or self.stalls or self.table):
            raise UsageError("--format funccount prints only the counters", "Choose another format")
        if self.by is not By.CONNECTION and (classic or self.matrix or self.stalls):
            raise UsageError(f"--by does not apply to {'--format funccount' if classic else view}", "Drop it")
        if self.table and self.table not in tables:
            raise UsageError(f"This report has no table {self.table}", f"Its tables are {', '.join(tables)}")

    def needs(self) -> Needs:
        if self.stalls or self.format == "funccount":
            return Needs(threads=False)
        return Needs.for_steps(self.interval or HOURLY_NS)

    def lanes(self) -> Lanes:
        return Lanes.parse(self.local, self.peer, self.tos)


def rds(store: Queryable, request: RdsRequest) -> Connections | Series | Matrix | Stalls | Blocks:
    scope = request.lanes().bind(resolve(store, request.selection, request.needs()))
    if request.format == "funccount":
        return blocks(scope, request.interval or CLASSIC_NS)
    if request.stalls:
        return findings.stalls(scope, request.slower_than)
    if request.matrix:
        return counters.matrix(scope)
    if request.interval:
        return counters.series(scope, request.interval, request.by)
    return counters.connections(
        scope, request.by, filtered=bool(request.local or request.peer or request.tos)
    )


def watch(request: RdsRequest, answer: Callable[[RdsRequest], Result | None]) -> Iterator[Result]:
    def since(ns: int) -> Result | None:
        return answer(replace(request, selection=replace(request.selection, since=ns)))

    first, zone = request.selection.since, request.selection.zone
    while request.format != "funccount":
        if result := since(time_ns() - times.MINUTE if first is None else first):
            yield result
        sleep(_REFRESH_S)
    length_ns = request.interval or CLASSIC_NS
    printed = time_ns() // length_ns * length_ns if first is None else first
    yield Blocks(start=printed, blocks=[], zone=zone)
    counted: Counts = {}
    while True:
        sleep(max(_REFRESH_S, (printed + length_ns - time_ns()) / times.SECOND))
        if isinstance(new := since(printed), Blocks):
            whole = carried_on(
                counted, [block for block in new.blocks if block.whole and block.end > printed]
            )
            if whole:
                yield replace(new, start=None, blocks=whole)
                printed, counted = whole[-1].end, whole[-1].counts


REPORT = Report(
    RdsRequest,
    rds,
    [name for result in _RESULTS.values() for name in result.table_names()],
    formats=("table", "json", "csv", "funccount"),
    without=THREAD_FILTERS,
    top=100,
    watch=watch,
)
