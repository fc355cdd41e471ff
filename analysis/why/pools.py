"""What the thread pools of the selected threads' processes add to a verdict."""

from collections.abc import Sequence

from stallscope.analysis.shared.queries import parts_of
from stallscope.analysis.shared.result import Row, shaped
from stallscope.analysis.shared.saturations import saturations
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame, wording
from stallscope.analysis.why.queries import SQL
from stallscope.analysis.why.result import Verdict
from stallscope.common.units import duration
from stallscope.schemas.waits import Doing

_OF_PROCESSES = parts_of(__package__)["of_processes"]
_MOST_SPANS = 32


def _of(scope: Scope, threads: Sequence[Row]) -> Scope:
    processes = sorted({(row["host"], row["run"], row["pid"] or 0) for row in threads})
    return scope.binding(processes=processes, of_processes=_OF_PROCESSES)


def parked_ns(scope: Scope, threads: Sequence[Row]) -> dict[tuple[str, int, int], int]:
    return {blame.thread_of(row): row["ns"] for row in _of(scope, threads).query(SQL.parked)}


def with_saturation(scope: Scope, threads: Sequence[Row], judged: Verdict) -> Verdict:
    """Whether work was queued cannot be seen, so by itself a saturated pool is no stall for certain."""
    spans, _ = saturations(_of(scope, threads), pool_selected=_OF_PROCESSES, top=_MOST_SPANS)
    # A pool that computes flat out is doing its job, unless somebody is known to have queued for it.
    spans = [span for span in spans if judged["relation"] == "pool" or span.doing != Doing.COMPUTING]
    if not spans or (judged["status"] == "healthy" and wording.thread_count(threads) == 1):
        return judged
    span = spans[0]
    how_long = duration(span.ns) + " so far" * span.ongoing
    text = (
        f"pool {span.pool} of {span.comm} (pid {span.pid}) on {span.host} had no free worker for {how_long}"
    )
    if judged["status"] == "stalled" or judged["evidence"]:
        return shaped(Verdict, judged, steps=[*judged["steps"], f"The {text}: {span.meanwhile()}."])
    return shaped(
        Verdict,
        judged,
        text=f"The {text}: {span.meanwhile()}. Any further work had to wait, which does not show.",
        status="unclear",
        kind="pool",
        name=span.pool,
        relation="pool",
        ongoing=span.ongoing,
        **span.stack.fields("user"),
    )
