"""Applications' thread pools: their totals, their sizes over time, and their saturations."""

from typing import NamedTuple

from stallscope.analysis.shared.result import Row, left_out, shaped, share
from stallscope.analysis.shared.saturations import Saturation, saturations
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.workqueues.result import Pool, PoolSize, SaturationRow
from stallscope.analysis.workqueues.selection import SQL
from stallscope.common.text import listed
from stallscope.common.units import duration


class ThreadPools(NamedTuple):
    pools: list[Pool]
    sizes: list[PoolSize]
    saturations: list[SaturationRow]
    omitted: dict[str, int]
    warnings: list[str]


def thread_pools(scope: Scope) -> ThreadPools:
    pools, sizes = scope.query(SQL.thread_pools), scope.query(SQL.pool_sizes)
    spans, more = saturations(scope) if pools else ([], 0)
    omitted = {"pools": left_out(pools), "sizes": left_out(sizes), "saturations": more}
    sizes.sort(key=lambda row: (row["host"], row["pid"], row["pool"], row["begins"]))
    unknown = [
        f"{row['of_pool']} of pid {row['of_pid']} for {duration(row['unknown'])}"
        for row in pools
        if row["unknown"]
    ]
    return ThreadPools(
        [_pool(scope, row) for row in pools],
        [_size(scope, row) for row in sizes],
        [_saturation(scope, span) for span in spans],
        omitted,
        [f"Saturation is not known where workers were not all observed: {listed(unknown)}"]
        if unknown
        else [],
    )


def _pool(scope: Scope, row: Row) -> Pool:
    whole = row["running"] + row["blocked"] + row["parked"]
    return Pool(
        host=row["host"],
        time=scope.iso(row["begins"]),
        window_ns=row["ends"] - row["begins"],
        pool=row["of_pool"],
        started=row["started"],
        max_backlog=0,  # it has always been a number, but an application's queue cannot be seen
        max_held=None,
        max_busy=row["busiest"],
        max_workers=row["most"],
        min_idle=None,
        created=row["started"],
        exited=row["ended"],
        pid=row["of_pid"],
        comm=row["of_comm"],
        threads=row["most"],
        ended=row["ended"],
        busy_share=share(row["running"] + row["blocked"], whole),
        blocked_share=share(row["blocked"], whole),
        saturated_ns=row["saturated"] if row["known_windows"] else None,
        wakeups=row["woken"],
        avg_wakeup_ns=row["waking"] // row["woken"] if row["woken"] else None,
        max_wakeup_ns=row["slowest"] if row["woken"] else None,
    )


def _size(scope: Scope, row: Row) -> PoolSize:
    averages = {state: row[f"{state}_ns"] / row["window_ns"] for state in ("running", "blocked", "parked")}
    return shaped(PoolSize, row, time=scope.iso(row["begins"]), **averages)


def _saturation(scope: Scope, span: Saturation) -> SaturationRow:
    known = {
        name: getattr(span, name) or None for name in ("doing", "syscall", "resource", "holder", "holder_pid")
    }
    return shaped(
        SaturationRow,
        span._asdict() | known,
        time=scope.iso(span.begins),
        duration_ns=span.ns,
        **span.stack.fields("user"),
        meanwhile=span.meanwhile(),
    )
