"""Better names for culprits that are tasks: a kernel thread only runs errands for something else."""

from __future__ import annotations

import re
from dataclasses import replace

from stallscope.analysis.shared.scope import Scope, moment
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame

_KSOFTIRQD = re.compile(r"ksoftirqd/(\d+)")
_FIRST_FAIR_PRIO = 100
_THEIR_HOSTS = "host IN {victim_hosts:Array(String)}"
_IN_RANGE = f"{_THEIR_HOSTS} AND time >= {moment('start')} AND time < {moment('end')}"


def better_names(scope: Scope, causes: list[Blame], detail: bool) -> dict[Blame, Blame]:
    tasks = [cause for cause in causes if cause.kind == "task" and not cause.own]
    in_detail = _real_time(scope, tasks) | _work_items(scope, tasks) if detail and tasks else {}
    return in_detail | _softirqs(scope, tasks)


def _softirqs(scope: Scope, tasks: list[Blame]) -> dict[Blame, Blame]:
    """ksoftirqd does what a flood of softirqs left over, so it stands for the largest on its CPU."""
    daemons = {task: int(named[1]) for task in tasks if (named := _KSOFTIRQD.fullmatch(task.name))}
    if not daemons:
        return {}
    rows = scope.query(
        f"""SELECT cpu, name FROM cpu_windows
            ARRAY JOIN `irqs.kind` AS kind, `irqs.name` AS name, `irqs.total_ns` AS ns
            WHERE {scope.windows} AND {_THEIR_HOSTS} AND kind = 'softirq'
            GROUP BY cpu, name ORDER BY sum(ns) DESC LIMIT 1 BY cpu"""
    )
    largest = {row["cpu"]: row["name"] for row in rows}
    return {task: Blame("softirq", largest[cpu]) for task, cpu in daemons.items() if cpu in largest}


def _work_items(scope: Scope, tasks: list[Blame]) -> dict[Blame, Blame]:
    """A worker stands for a function that had most of its time on the CPU."""
    workers = [task for task in tasks if task.name.startswith("kworker/")]
    if not workers:
        return {}
    rows = scope.query(
        f"""SELECT comm, function, workqueue FROM (
                SELECT comm, function, workqueue, sum(on_cpu_ns) AS ns,
                    sum(ns) OVER (PARTITION BY comm) AS whole
                FROM work_spans WHERE {_IN_RANGE} AND comm IN {{workers:Array(String)}}
                GROUP BY comm, function, workqueue)
            WHERE 2 * ns > whole""",
        workers={task.name for task in workers},
    )
    items = {row["comm"]: Blame("work", blame.item_name(row)) for row in rows}
    return {task: items[task.name] for task in workers if task.name in items}


def _real_time(scope: Scope, tasks: list[Blame]) -> dict[Blame, Blame]:
    rows = scope.query(
        f"""SELECT comm, cgroup FROM thread_intervals
            WHERE {_IN_RANGE} AND state = 'run' AND comm IN {{names:Array(String)}} GROUP BY comm, cgroup
            HAVING 2 * sumIf(duration_ns, prio < {_FIRST_FAIR_PRIO}) > sum(duration_ns)""",
        names={task.name for task in tasks},
    )
    urgent = {(row["comm"], row["cgroup"] or None) for row in rows}
    return {task: replace(task, real_time=True) for task in tasks if (task.name, task.cgroup) in urgent}
