"""What the selected threads' blocked time comes to, given who used the disks: a culprit, or ordinary I/O."""

from collections import Counter, defaultdict
from dataclasses import replace

from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.why.blame import Blame
from stallscope.analysis.why.causes import Split
from stallscope.analysis.why.queries import SQL
from stallscope.schemas import waits
from stallscope.schemas.waits import Resource

_MOST_WINDOWS = 2000  # those with the most blocked time; they stand for the rest


def refined(scope: Scope, split: Split) -> dict[Blame, Counter[Blame]]:
    """The parts of each blocked cause that is known better. What the parts leave out was not lost."""
    parts = {
        cause: Counter({_of_memory(cause, split): ns})
        for cause, ns in split.ns.items()
        if cause.kind == "blocked" and cause.name in waits.MEMORY_RESOURCES
    }
    blocks = {c: ns for c, ns in split.ns.items() if c.kind == "blocked" and c.name in waits.DISK_REASONS}
    if not blocks or not scope.bound["disk_hosts"]:
        return parts
    windows = scope.query(SQL.disk_blocks, reasons=waits.DISK_REASONS, most=_MOST_WINDOWS)
    users = defaultdict(list)
    for row in _users(scope, split, [(row["host"], row["opens"]) for row in windows]):
        users[row["host"], row["run"], row["opens"]].append(row)
    shares: Counter[Blame | str] = Counter()
    for window in windows:
        if window["host"] not in scope.bound["disk_hosts"]:
            shares[""] += window["ns"]
        elif scope.by_name and not users[window["host"], window["run"], window["opens"]]:
            continue
        elif (culprit := _culprit(window, users[window["host"], window["run"], window["opens"]])) is not None:
            shares[culprit] += window["ns"]
    whole = sum(window["ns"] for window in windows)
    for cause, ns in blocks.items():
        parts[cause] = Counter(
            {_named(cause, culprit): ns * part // whole for culprit, part in shares.items()}
        )
    return parts


def _users(scope: Scope, split: Split, blocked: list[tuple[str, int]]) -> list[Row]:
    if not scope.by_name:
        return scope.query(SQL.disk_users, blocked=blocked)
    # Over a whole period, another's requests need not have been in the way. Stall records name who was.
    names, processes = (
        {(row["host"], row["run"], row[key]) for row in split.threads} for key in ("comm", "pid")
    )
    return scope.query(SQL.own_disk_use, blocked=blocked, names=names, processes=processes)


def _named(cause: Blame, culprit: Blame | str) -> Blame:
    if isinstance(culprit, Blame):
        return culprit
    return replace(cause, resource_kind=Resource.DISK, resource=culprit) if culprit else cause


def _culprit(window: Row, users: list[Row]) -> Blame | str | None:
    """Who filled the disk; or its name if it was slow by itself, empty if that is not known; or nobody."""
    if not users:  # no request completed in all that time
        return "" if window["worst_ns"] >= 10 * waits.SLOW_DISK_NS else None
    device = max([row for row in users if row["is_own"]] or users, key=lambda row: row["flight_ns"])["device"]
    users = [row for row in users if row["device"] == device]
    own = [row for row in users if row["is_own"]]
    others = [row for row in users if row["pid"] and not row["is_own"] and not row["kernel_thread"]]
    if waits.is_filled(_flight_ns(own), _flight_ns(others), window["worst_ns"]):
        top = max(
            others, key=lambda row: _flight_ns([each for each in others if each["comm"] == row["comm"]])
        )
        alike = [row for row in others if row["comm"] == top["comm"]]
        top = max(alike, key=lambda row: row["flight_ns"])
        return Blame(
            "task",
            top["comm"],
            top["cgroup"] or None,
            pid=top["pid"],
            tid=None if top["has_threads"] else top["pid"],
            via="disk",
            host=window["host"],
            resource_kind=Resource.DISK,
            resource=device,
            percent=round(100 * _flight_ns(alike) / _flight_ns(users)),
        )
    slow = waits.is_slow(_flight_ns(own or users), sum(row["requests"] for row in own or users))
    return str(device) if slow else None


def _flight_ns(rows: list[Row]) -> int:
    return sum(row["flight_ns"] for row in rows)


def _of_memory(cause: Blame, split: Split) -> Blame:
    resource, name = waits.MEMORY_RESOURCES[cause.name], cause.name
    cgroups = {row["cgroup"] for row in split.threads if row["blocked"]}
    if len(cgroups) == 1 and waits.is_at_limit(cause.name, ";".join(split.stacks[cause]["frames"])):
        name = cgroups.pop()
        resource = waits.CGROUP_LIMIT + name
    return Blame("memory", name, via="memory", resource_kind=Resource.MEMORY, resource=resource)
