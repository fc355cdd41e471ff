"""What an item's pool was doing while it stalled.

A worker's time runnable comes from its longest wait in each window, so it is a lower bound. Its thief is
the one that took most from it in the windows that the stall touches, not only inside the stall.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import END_NS, LONGEST_WINDOW, START_NS, Scope, moment
from stallscope.analysis.workqueues.selection import IS_WORKER, WORKER_POOL, slow_items
from stallscope.common.text import counted
from stallscope.common.units import duration

_STALLS_PER_QUERY = 100
_NOTABLE = 10  # a cause is named if it explains a tenth or more
_SPAN = "Tuple(n UInt32, host String, run UInt64, item UInt64, pool String, held_on String, thread UInt64, \
begins Int64, ends Int64)"
_NEARBY = f"host IN {{stalled:Array(String)}} AND time >= {moment('first')} AND time < {moment('last')}"
_THIEVES = {
    "task": "{name} (pid {pid})",
    "irq": "the interrupt {name}",
    "softirq": "the softirq {name}",
    "wakeup": "an idle CPU's wake-up",
    "other": "many small thieves",
}


def explain(scope: Scope, stalls: Sequence[Row]) -> Iterator[Row]:
    """The fields `thief`, `thief_pid` and `meanwhile` for each row of `slow_items`."""
    for first in range(0, len(stalls), _STALLS_PER_QUERY):
        chosen = stalls[first : first + _STALLS_PER_QUERY]
        spans = [_span(number, stall) for number, stall in enumerate(chosen)]
        bound = {
            "spans": [tuple(span.values()) for span in spans],
            "stalled": sorted({stall["host"] for stall in chosen}),
            "first": max(0, min(span["begins"] for span in spans) - LONGEST_WINDOW),
            "last": max(stall["at"] + (stall["duration_ns"] or 0) for stall in chosen) + 1,
        }
        nearby = replace(scope, bound=bound)
        facts = [{row["n"]: row for row in nearby.query(sql())} for sql in (_workers, _long_runs, _pools)]
        for number, stall in enumerate(chosen):
            worker, long_run, pool = (found.get(number) for found in facts)
            yield _waited(stall, worker, long_run, pool) if _mostly_waited(stall) else _ran(stall, worker)


def _mostly_waited(stall: Row) -> bool:
    return bool((stall["wait_ns"] or 0) >= (stall["duration_ns"] or 0))


def _span(number: int, stall: Row) -> Row:
    """The longer of its wait and its run. For a run, only its own worker matters."""
    waited = _mostly_waited(stall)
    return {
        "n": number,
        **{key: stall[key] for key in ("host", "run", "item")},
        "pool": stall["pool"] if waited else "",
        "held_on": stall["workqueue"] if waited and stall["held_ns"] else "",
        "thread": stall["thread"],
        "begins": stall["at"] - (stall["wait_ns"] if waited else 0),
        "ends": stall["at"] + (0 if waited else stall["duration_ns"]),
    }


def _joined(condition: str, begins: str = START_NS, ends: str = END_NS) -> str:
    """Gives a row once for each span `s` that it overlaps and meets the condition for."""
    return f"""ARRAY JOIN arrayFilter(x -> x.host = host AND x.run = run AND x.begins < {ends}
        AND x.ends > {begins} AND ({condition}), {{spans:Array({_SPAN})}}) AS s"""


def _workers() -> str:
    """The worker that was runnable for longest in each span, and its thieves."""
    waits_from = f"{START_NS} + longest_wait_offset_ns"
    return f"""SELECT s.n AS n, any(comm) AS name,
            sum(greatest(0, least(s.ends, {END_NS}, {waits_from} + toInt64(longest_wait_ns))
                - greatest(s.begins, {START_NS}, {waits_from}))) AS runnable_ns,
            sumMap(arrayMap((kind, pid, name) -> concat(toString(kind), ' ', toString(pid), ' ', name),
                `thieves.kind`, `thieves.pid`, `thieves.name`), `thieves.ns`) AS stolen
        FROM (SELECT * FROM thread_windows WHERE {_NEARBY} AND wait_ns > 0 AND (kernel_thread OR {IS_WORKER}))
        {_joined(f"x.thread = thread OR x.pool = {WORKER_POOL}")}
        GROUP BY n, thread ORDER BY runnable_ns DESC, thread LIMIT 1 BY n"""


def _long_runs() -> str:
    """The other slow item that ran for longest in each span, in its pool or on the queue that held it."""
    ends = "at + toInt64(assumeNotNull(duration_ns))"
    near = (
        "x.item != item AND ((pool != '' AND x.pool = pool) OR (workqueue != '' AND x.held_on = workqueue))"
    )
    return f"""SELECT s.n AS n, function, comm, least(s.ends, {ends}) - greatest(s.begins, at) AS ns
        FROM ({slow_items(f"{_NEARBY} AND duration_ns IS NOT NULL")}) {_joined(near, "at", ends)}
        ORDER BY ns DESC, item LIMIT 1 BY n"""


def _pools() -> str:
    return f"""SELECT s.n AS n, sum(started) AS items, max(max_backlog) AS backlog,
            sum(created) AS new_workers
        FROM (SELECT * FROM pool_windows WHERE {_NEARBY} AND pool != '')
        {_joined("x.pool = pool")} GROUP BY n"""


def _waited(stall: Row, worker: Row | None, long_run: Row | None, pool: Row | None) -> Row:
    least = stall["wait_ns"] / _NOTABLE
    thief, clauses = _thief(None), []
    if (stall["held_ns"] or 0) >= least:
        clauses.append(f"max_active held it back for {duration(stall['held_ns'])}")
    if worker and worker["runnable_ns"] >= least:
        thief = _thief(worker)
        clauses.append(
            f"{worker['name']} waited {duration(worker['runnable_ns'])} for a CPU{thief['behind']}"
        )
    if long_run and long_run["ns"] >= least:
        running = f"{long_run['comm'] or 'a softirq'} was in {long_run['function'] or 'another item'}"
        clauses.append(f"{running} for {duration(long_run['ns'])}")
    if stall["rescuer"]:
        clauses.append("the pool could not create a worker, so the rescuer ran it")
    if pool:
        created = f" and created {counted(pool['new_workers'], 'worker')}" if pool["new_workers"] else ""
        clauses.append(
            f"around then {stall['pool']} started {counted(pool['items'], 'item')}{created}, "
            f"with up to {pool['backlog']:,} pending"
        )
    return _story(thief, "; ".join(clauses) or "nothing that was recorded explains it")


def _ran(stall: Row, worker: Row | None) -> Row:
    thief = _thief(worker if stall["preempted_ns"] >= stall["duration_ns"] / _NOTABLE else None)
    parts = {
        "on a CPU for {}": stall["on_cpu_ns"],
        "blocked for {}": stall["blocked_ns"],
        "waiting for a CPU for {}": stall["preempted_ns"],
    }
    parts["not observed for {}"] = stall["duration_ns"] - sum(parts.values())
    clauses = [
        text.format(duration(ns)) + (thief["behind"] if text.startswith("waiting") else "")
        for text, ns in sorted(parts.items(), key=lambda part: -part[1])
        if ns > 0
    ]
    return _story(thief, f"{stall['comm'] or 'a softirq'} was {', '.join(clauses)}")


def _thief(worker: Row | None) -> Row:
    stolen = dict(zip(*worker["stolen"], strict=True)) if worker else {}
    kind, pid, name = max(stolen, key=stolen.__getitem__, default="unknown 0 ").split(" ", 2)
    if kind not in _THIEVES:
        return {"name": None, "pid": None, "behind": ""}
    described = name if kind == "task" and pid == "0" else _THIEVES[kind].format(name=name, pid=pid)
    return {"name": name or kind, "pid": int(pid) or None, "behind": f", mostly behind {described}"}


def _story(thief: Row, meanwhile: str) -> Row:
    return {"thief": thief["name"], "thief_pid": thief["pid"], "meanwhile": meanwhile}
