"""What an item's pool was doing while it stalled.

A worker's time runnable comes from its longest wait in each window, so it is a lower bound. Its thief is
the one that took most from it in the windows that the stall touches, not only inside the stall.
"""

from collections.abc import Iterator, Sequence

from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.analysis.workqueues.selection import PARTS, SQL
from stallscope.common.text import counted
from stallscope.common.times import sql_time
from stallscope.common.units import duration

_STALLS_PER_QUERY = 100
_NOTABLE = 10  # a cause is named if it explains a tenth or more
_THIEVES = {
    "task": "{name} (pid {pid})",
    "irq": "the interrupt {name}",
    "softirq": "the softirq {name}",
    "wakeup": "an idle CPU's wake-up",
    "other": "many small thieves",
}


def explain(scope: Scope, stalls: Sequence[Row]) -> Iterator[Row]:
    """The fields `thief`, `thief_pid` and `meanwhile` for each row of stalls.sql."""
    for first in range(0, len(stalls), _STALLS_PER_QUERY):
        chosen = stalls[first : first + _STALLS_PER_QUERY]
        spans = [_span(number, stall) for number, stall in enumerate(chosen)]
        nearby = scope.binding(
            spans=[tuple(span.values()) for span in spans],
            stalled={stall["host"] for stall in chosen},
            from_time=sql_time(min(span["begins"] for span in spans) - LONGEST_WINDOW),
            to_time=sql_time(max(stall["at"] + (stall["duration_ns"] or 0) for stall in chosen) + 1),
            reported=PARTS["near_stalls"],
        )
        queries = (SQL.starved_workers, SQL.long_runs, SQL.pools_meanwhile)
        facts = [{row["n"]: row for row in nearby.query(query)} for query in queries]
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
    parts = [
        ("on a CPU", stall["on_cpu_ns"], ""),
        ("blocked", stall["blocked_ns"], ""),
        ("waiting for a CPU", stall["preempted_ns"], thief["behind"]),
    ]
    parts.append(("not observed", stall["duration_ns"] - sum(ns for _, ns, _ in parts), ""))
    parts.sort(key=lambda part: -part[1])
    clauses = [f"{state} for {duration(ns)}{behind}" for state, ns, behind in parts if ns > 0]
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
