"""Gives each event of the log its actor, its pool's counts and a plain sentence."""

from collections.abc import Iterator, Sequence

from stallscope.analysis.shared.result import Row
from stallscope.common.units import duration
from stallscope.schemas.pools import pool_name, pool_of_worker
from stallscope.schemas.tables.workqueues import POOL_COUNTS

_PHASES = {
    **dict.fromkeys(("held", "started", "rescued", "preempted", "blocked", "parked"), "begin"),
    **dict.fromkeys(("activated", "finished", "resumed", "woken"), "end"),
}
_QUEUERS = {"timer": "a timer", "irq": "an interrupt", "softirq": "a softirq"}
_SENTENCES = {
    "held": "{item} is held back by the max_active of {queue}",
    "cancelled": "{item} is taken off {queue} at some time after this",
    "lost": "events were lost, so the rest of {item} is not known",
    "preempted": "{item} loses the CPU",
    "resumed": "{item} has the CPU again",
    "created": "a new worker joins {pool}",
    "parked": "the worker finds nothing to run in {pool}",
    "exited": "the worker leaves {pool}",
}


def narrate(rows: Sequence[Row]) -> Iterator[Row]:
    """An event that has no counts of its own repeats its pool's latest."""
    latest: dict[tuple[str, int, str], Row] = {}
    pools: dict[tuple[str, int, int], str] = {}
    for row in rows:
        event, worker = row["event"], (row["host"], row["run"], row["tid"])
        # Some kernels rename a worker as it exits.
        pool = pools[worker] = row["pool"] or pool_name(pool_of_worker(row["comm"])) or pools.get(worker, "")
        counts = latest.setdefault((row["host"], row["run"], pool), dict.fromkeys(POOL_COUNTS))
        counts |= {name: row[name] for name in POOL_COUNTS if row.get(name) is not None}
        comm, tid = _actor(row)
        yield {
            "host": row["host"],
            "ns": row["ns"],
            "phase": "instant" if event == "woken" and row["function"] else _PHASES.get(event, "instant"),
            "comm": comm or None,
            "tid": tid or None,
            "event": event,
            "workqueue": row["workqueue"] or None,
            "function": row["function"] or None,
            "pool": pool or None,
            **counts,
            "text": _sentence(row, pool or "its pool"),
        }


def _actor(row: Row) -> tuple[str, int]:
    if row["event"] in ("queued", "held"):
        by_interrupt = row["queued_by"] in _QUEUERS
        return (f"<{row['queued_by']}>", 0) if by_interrupt else (row["queuer_comm"], row["queuer_tid"])
    if row["event"] in ("activated", "cancelled"):
        return "", 0
    return row["comm"], row["tid"]


def _sentence(row: Row, pool: str) -> str:
    item, queue = row["function"] or "an item", row["workqueue"] or "its queue"
    match row["event"]:
        case "queued":
            by = f" by {_QUEUERS[row['queued_by']]}" if row["queued_by"] in _QUEUERS else ""
            priority = "high" if row["high_priority"] else "normal"
            where = f" for {pool}, at {priority} priority" if row["pool"] else ""
            return f"{item} is queued{by} on {queue}{where}"
        case "activated":
            return f"{item} may run, after {duration(row['held_ns'])} held back"
        case "started" | "rescued":
            waited = "" if row["wait_ns"] is None else f" after waiting {duration(row['wait_ns'])}"
            rescuer = f" on the rescuer, as {pool} could not create a worker" * (row["event"] == "rescued")
            return f"{item} starts{waited}{rescuer}"
        case "finished":
            away = [f", {duration(row[f'{p}_ns'])} {p}" for p in ("blocked", "preempted") if row[f"{p}_ns"]]
            return f"{item} is done in {duration(row['duration_ns'])}{''.join(away)}"
        case "blocked":
            return f"{item} sleeps" if row["function"] else "the worker sleeps, in no known item"
        case "woken":
            return f"{row['function'] or 'the worker'} is woken" + f" by {row['waker_name']}" * bool(
                row["waker_name"]
            )
    return _SENTENCES[row["event"]].format(item=item, queue=queue, pool=pool)
