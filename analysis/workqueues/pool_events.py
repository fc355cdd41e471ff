"""Narrates applications' thread pools. Each sleep and wake-up of a worker is told only for chosen threads."""

from collections import defaultdict
from typing import NamedTuple

from stallscope.analysis.shared.result import Row, left_out
from stallscope.analysis.shared.saturations import saturations
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.workqueues.selection import SQL
from stallscope.common.units import duration

_PHASES = {"parked": "begin", "blocked": "begin", "saturated": "begin", "woken": "end", "freed": "end"}
_MOST_WORKERS = 200_000
PoolKey = tuple[str, int, int]


class _Told(NamedTuple):
    ns: int
    pool: PoolKey
    name: str
    event: str
    text: str
    worker: Row | None = None


def pool_events(scope: Scope, most: int) -> tuple[list[Row], int]:
    """In order, each with its time as `ns`; and how many there are in all."""
    workers = {
        (row["host"], row["run"], row["thread"]): row
        for row in scope.query(SQL.pool_workers, most=_MOST_WORKERS)
    }
    told = [each for worker in workers.values() for each in _life(worker)]
    spans, more = saturations(scope, top=most) if workers else ([], 0)
    for span in spans:
        pool, name = (span.host, span.run, span.pool_id), span.pool
        told.append(
            _Told(span.begins, pool, name, "saturated", f"{name} has no free worker: {span.meanwhile()}")
        )
        if not span.ongoing:
            told.append(
                _Told(
                    span.begins + span.ns,
                    pool,
                    name,
                    "freed",
                    f"{name} is no longer saturated, after {duration(span.ns)}",
                )
            )
    sleeps = (
        scope.query(SQL.pool_worker_events, top=most) if workers and scope.selection.filters_threads else []
    )
    told += [
        _sleep(row, workers[key])
        for row in sleeps
        if (key := (row["host"], row["run"], row["thread"])) in workers
    ]
    told = [each for each in told if max(scope.since, scope.start) <= each.ns < scope.until]
    told.sort(key=lambda each: each.ns)
    return _with_counts(told, list(workers.values()), bool(sleeps)), len(told) + 2 * more + left_out(sleeps)


def _pool_of(worker: Row) -> PoolKey:
    return worker["host"], worker["run"], worker["pool_id"]


def _life(worker: Row) -> list[_Told]:
    name = worker["of_pool"]
    edges = (
        ("created", "started_at", f"a new worker joins {name}"),
        ("exited", "ended_at", f"the worker leaves {name}"),
    )
    return [
        _Told(worker[at], _pool_of(worker), name, event, text, worker)
        for event, at, text in edges
        if worker[at]
    ]


def _sleep(row: Row, worker: Row) -> _Told:
    if row["is_wakeup"]:
        event, text = "woken", "the worker is woken" + f" by {row['waker_name']}" * bool(row["waker_name"])
    elif row["call"] == worker["call"] and worker["kinds"] >> row["kind"] & 1 and not row["is_block"]:
        event, text = "parked", f"the worker finds nothing to run in {worker['of_pool']}"
    else:
        event, text = (
            "blocked",
            "the worker sleeps" + f" in {row['call']}" * bool(row["call"]) + ", with work in hand",
        )
    return _Told(row["at"], _pool_of(worker), worker["of_pool"], event, text, worker)


def _with_counts(told: list[_Told], workers: list[Row], has_sleeps: bool) -> list[Row]:
    """A worker that has had no event yet counts as parked if it ever parks in its first window."""
    firsts: dict[int, str] = {}
    for each in told:
        firsts.setdefault(id(each.worker), each.event)
    parked: defaultdict[PoolKey, dict[int, bool]] = defaultdict(dict)
    for worker in workers:
        if firsts.get(id(worker)) != "created" and not (worker["ended_at"] and id(worker) not in firsts):
            parked[_pool_of(worker)][id(worker)] = (
                worker["has_parked"] and firsts.get(id(worker), "woken") == "woken"
            )
    rows = []
    for each in told:
        pool, worker = parked[each.pool], each.worker or {}
        if each.event == "exited":
            pool.pop(id(worker), None)
        elif worker:
            pool[id(worker)] = each.event == "parked"
        rows.append(
            {
                "ns": each.ns,
                "host": each.pool[0],
                "phase": _PHASES.get(each.event, "instant"),
                "comm": worker.get("of_comm"),
                "tid": worker.get("tid"),
                "event": each.event,
                "workqueue": None,
                "function": None,
                "pool": each.name,
                "workers": len(pool),
                "idle": 0 if each.event == "saturated" else sum(pool.values()) if has_sleeps else None,
                "backlog": None,
                "text": each.text,
            }
        )
    return rows
