"""Better names for culprits that are tasks: ksoftirqd and kworkers only work for something else."""

from dataclasses import replace

from stallscope.analysis.shared.impostors import KSOFTIRQD, KWORKER
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why import blame
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.queries import SQL


def better_names(scope: Scope, causes: list[Blame], detail: bool) -> dict[Blame, Blame]:
    tasks = [cause for cause in causes if cause.kind == "task" and not cause.own]
    in_detail = _real_time(scope, tasks) | _work_items(scope, tasks) if detail and tasks else {}
    return in_detail | _softirqs(scope, tasks)


def _softirqs(scope: Scope, tasks: list[Blame]) -> dict[Blame, Blame]:
    """ksoftirqd does what a flood of softirqs left over, so it stands for the largest on its CPU."""
    daemons = [task for task in tasks if task.kernel_of and task.name.startswith(KSOFTIRQD)]
    rows = scope.query(SQL.largest_softirqs) if daemons else []
    largest = {(row["host"], f"{KSOFTIRQD}{row['cpu']}"): Blame("softirq", row["name"]) for row in rows}
    return {task: found for task in daemons if (found := largest.get((task.kernel_of, task.name)))}


def _work_items(scope: Scope, tasks: list[Blame]) -> dict[Blame, Blame]:
    workers = [task for task in tasks if task.kernel_of and task.name.startswith(KWORKER)]
    rows = scope.query(SQL.main_functions, workers={task.name for task in workers}) if workers else []
    items = {(row["host"], row["comm"]): Blame("work", blame.item_name(row)) for row in rows}
    return {task: found for task in workers if (found := items.get((task.kernel_of, task.name)))}


def _real_time(scope: Scope, tasks: list[Blame]) -> dict[Blame, Blame]:
    rows = scope.query(SQL.real_time_tasks, names={task.name for task in tasks})
    urgent = {(row["comm"], row["cgroup"] or None) for row in rows}
    return {task: replace(task, real_time=True) for task in tasks if (task.name, task.cgroup) in urgent}
