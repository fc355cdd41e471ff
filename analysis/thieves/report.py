"""Who took the selected threads' time. docs/thieves.md defines every field."""

from __future__ import annotations

import enum
from collections.abc import Collection
from typing import TYPE_CHECKING

from stallscope.analysis.irqs.report import thread_irqs
from stallscope.analysis.shared import histograms, victims
from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.result import Report, Row, share
from stallscope.analysis.shared.scope import Scope, resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.thieves import leading_hosts
from stallscope.common.background import alongside
from stallscope.schemas.services import cgroup_name
from stallscope.schemas.tables.sched import ThiefKind

if TYPE_CHECKING:
    from stallscope.store import Store

TABLES = ("threads", "thieves", "relations", "irqs", "histograms", "percentiles")


class By(enum.StrEnum):
    THREAD = "thread"
    PROCESS = "process"
    COMM = "comm"
    CGROUP = "cgroup"
    HOST = "host"


_VICTIM_KEYS = {
    By.THREAD: "host, run, thread",
    # A trace that has no pids has no processes either.
    By.PROCESS: "host, run, pid, if(pid = 0, thread, 0)",
    By.COMM: "comm",
    By.CGROUP: "cgroup",
    By.HOST: "host",
}
# What is not one thread or process (an interrupt, a fold of small thieves) is known by its name.
_THIEF_KEYS = {
    By.THREAD: "host, if(t_thread + t_pid > 0, run, 0), t_thread,"
    " if(t_thread > 0, 0, cityHash64(t_pid, t_name, t_cgroup))",
    By.PROCESS: "host, if(t_thread + t_pid > 0, run, 0), t_pid,"
    " multiIf(t_pid > 0, 0, t_thread > 0, t_thread, cityHash64(t_name, t_cgroup))",
    By.COMM: "t_name",
    By.CGROUP: "t_cgroup, if(t_kind = 'task', 0, cityHash64(t_name))",
    By.HOST: "host, t_name",
}
# The groups that lie within one host, as a hash. The large odd factor spreads an id over the high bits.
_NAMED = "cityHash64(t_name) + 3 * cityHash64(t_cgroup)"
_THIEF_HASHES = {
    By.THREAD: f"""((t_thread + t_pid > 0) * run + t_thread
        + (t_thread = 0) * (bitShiftLeft(toUInt64(t_pid), 32) + {_NAMED})) * 0x9e3779b97f4a7c15""",
    By.PROCESS: f"""((t_thread + t_pid > 0) * run + bitShiftLeft(toUInt64(t_pid), 32)
        + (t_pid = 0) * (t_thread + (t_thread = 0) * ({_NAMED}))) * 0x9e3779b97f4a7c15""",
    By.HOST: "cityHash64(t_name)",
}
# Which of a thread's attributes a whole group shares.
_SHARED = {
    By.THREAD: ("pid", "tid", "comm", "cgroup"),
    By.PROCESS: ("pid", "comm", "cgroup"),
    By.COMM: ("comm",),
    By.CGROUP: ("cgroup",),
    By.HOST: (),
}
# A task is the victim's own or a neighbour; every other kind of thief has one relation.
RELATION_OF = {
    "throttled": "quota",
    "irq": "interrupt",
    "softirq": "interrupt",
    "wakeup": "wakeup",
    "other": "other",
    "unknown": "unknown",
}
_RELATIONS = ("neighbour", "own", *dict.fromkeys(RELATION_OF.values()))
_OWN = "t_pid != 0 AND t_pid = pid"
_HISTOGRAMS = {"on_cpu": "on_cpu", "off_cpu": "off_cpu", "wait": "waits"}


def thieves(
    store: Store, selection: Selection, by: By = By.THREAD, tables: Collection[str] = TABLES
) -> Report:
    """Leaving out `irqs`, or both `histograms` and `percentiles`, from `tables` saves a scan."""
    scope = victims.with_renames_found(victims.with_threads_found(resolve(store, selection)))
    warnings = alongside(lambda: loss_warnings(scope, ("sched", "irq")))
    report: Report = {"range": scope.range()}
    omitted = {}
    report["threads"], omitted["threads"] = _threads(scope, by)
    report["thieves"], report["relations"], omitted["thieves"] = _thieves(scope, by)
    if "irqs" in tables:
        report["irqs"], omitted["irqs"] = thread_irqs(scope)
    if "histograms" in tables or "percentiles" in tables:
        report["histograms"], report["percentiles"] = _distributions(scope)
    return report | {"omitted": omitted, "warnings": warnings.result()}


def _threads(scope: Scope, by: By) -> tuple[list[Row], int]:
    leader = "(tid = pid, ran)"  # a process goes by its leader's name
    rows = scope.query(
        f"""SELECT groupUniqArray(host) AS hosts, count() AS threads, min(pid) AS a_pid, min(tid) AS a_tid,
                argMax(comm, {leader}) AS a_comm, argMax(cgroup, {leader}) AS a_cgroup,
                sum(ran) AS run_ns, sum(interrupted) AS irq_ns, sum(waited) AS wait_ns,
                sum(blocked) AS blocked_ns, sum(all_sleep) AS sleep_ns, sum(lost) AS unknown_ns,
                sum(switched) AS switches, sum(preempted) AS preemptions, sum(migrated) AS migrations,
                max(longest) AS longest_wait_ns, max(has_windows) AS woke, count() OVER () AS found
            FROM ({victims.thread_totals(scope)}) GROUP BY {_VICTIM_KEYS[by]}
            ORDER BY wait_ns + ifNull(irq_ns, 0) DESC, run_ns DESC, min(host), a_tid, a_comm {scope.limit}"""
    )
    if not rows:
        raise victims.no_thread(scope)
    cpus = {
        row["host"]: row
        for row in scope.query(
            f"""SELECT host, sum(steal_ns) AS steal, sumIf(window_ns, steal_ns IS NOT NULL) AS measured
                FROM cpu_windows WHERE host IN {{shown:Array(String)}} AND {scope.windows} GROUP BY host""",
            shown={host for row in rows for host in row["hosts"]},
        )
    }
    shaped = [_thread_row(row, by, [cpus[host] for host in row["hosts"] if host in cpus]) for row in rows]
    return shaped, rows[0]["found"] - len(rows)


def _thread_row(row: Row, by: By, cpus: list[Row]) -> Row:
    if not row["woke"]:
        # With no row there is no null either: a thread that never ran had no interrupt and no move.
        row |= {"irq_ns": 0, "migrations": 0}
    stolen = row["wait_ns"] + (row["irq_ns"] or 0)
    times = ("run_ns", "irq_ns", "wait_ns", "blocked_ns", "sleep_ns", "unknown_ns")
    return {
        "host": row["hosts"][0] if len(row["hosts"]) == 1 else None,
        **{key: row[f"a_{key}"] if key in _SHARED[by] else None for key in ("pid", "tid", "comm", "cgroup")},
        "pid": (row["a_pid"] or None) if "pid" in _SHARED[by] else None,
        "unit": cgroup_name(row["a_cgroup"]) if "cgroup" in _SHARED[by] else None,
        "hosts": len(row["hosts"]),
        **{key: row[key] for key in ("threads", *times, "switches", "preemptions", "migrations")},
        "longest_wait_ns": row["longest_wait_ns"],
        "stolen_share": share(stolen, stolen + row["run_ns"]),
        "host_steal_share": share(
            sum(cpu["steal"] or 0 for cpu in cpus), sum(cpu["measured"] for cpu in cpus)
        ),
    }


def _joined(*fields: str) -> str:
    return "ARRAY JOIN " + ", ".join(f"`thieves.{field}` AS t_{field}" for field in fields)


def _leading_thieves(scope: Scope, by: By) -> list[Row]:
    """The top thieves' hosts, each with the whole fleet's totals."""
    key = leading_hosts.group_key("place", "t_kind", _THIEF_HASHES[by])
    kinds = ", ".join(f"'{kind.name.lower()}'" for kind in sorted(ThiefKind))
    return leading_hosts.with_places(scope).query(
        f"""SELECT {leading_hosts.KEY_HOST} AS host_place, [{kinds}][{leading_hosts.KEY_KIND} + 1] AS kind,
                count() OVER () AS found, {_totals()}
            FROM (
                SELECT {key} AS key, sum(t_ns) AS stolen_ns, sum(t_ns * ({_OWN})) AS own_ns
                FROM (SELECT *, {leading_hosts.HOST_PLACE} AS place FROM thread_windows
                      WHERE {victims.victim_windows(scope)})
                {_joined("kind", "thread", "pid", "name", "cgroup", "ns")} GROUP BY key)
            ORDER BY stolen_ns DESC, host_place {scope.limit}"""
    )


def _thieves(scope: Scope, by: By) -> tuple[list[Row], list[Row], int]:
    leading = []
    if by in _THIEF_HASHES and leading_hosts.is_worthwhile(scope):
        leading = _leading_thieves(scope, by)
    if leading:
        scope = leading_hosts.only(scope, (scope.host_names[row["host_place"]] for row in leading))
    hosts = "uniqExact(host)" if by in (By.COMM, By.CGROUP) else "1"
    latest = "(t_tid = t_pid, time)" if by is By.PROCESS else "time"
    rows = scope.query(
        f"""WITH {_OWN} AS own
            SELECT min(host) AS first_host, {hosts} AS hosts,
                toString(t_kind) AS kind, any(t_pid) AS a_pid, argMax(t_tid, time) AS a_tid,
                argMax(t_name, {latest}) AS a_name, argMax(t_cgroup, {latest}) AS a_cgroup,
                sum(t_ns) AS stolen_ns, sumIf(t_ns, own) AS own_ns, sum(t_count) AS count,
                count() OVER () AS found, {_totals()}
            FROM thread_windows {_joined("kind", "thread", "pid", "tid", "name", "cgroup", "ns", "count")}
            WHERE {victims.victim_windows(scope)} GROUP BY t_kind, {_THIEF_KEYS[by]}
            ORDER BY stolen_ns DESC, first_host, a_name, a_tid {scope.limit}"""
    )
    if not rows:
        return [], [], 0
    overall = (leading or rows)[0]
    stolen = {relation: overall[f"all_{relation}"] for relation in _RELATIONS}
    whole = sum(stolen.values())
    relations = [
        {"relation": relation, "stolen_ns": ns, "share": share(ns, whole)}
        for relation, ns in sorted(stolen.items(), key=lambda item: -item[1])
        if ns
    ]
    return [_thief_row(row, by, whole) for row in rows], relations, overall["found"] - len(rows)


def _totals() -> str:
    return ", ".join(f"sum({_total(relation)}) OVER () AS all_{relation}" for relation in _RELATIONS)


def _total(relation: str) -> str:
    tasks = {"own": "own_ns", "neighbour": "toUInt64(stolen_ns - own_ns)"}
    kinds = ", ".join(f"'{kind}'" for kind, known in RELATION_OF.items() if known == relation) or "'task'"
    return f"if(kind IN ({kinds}), {tasks.get(relation, 'stolen_ns')}, 0)"


def _thief_row(row: Row, by: By, whole: int) -> Row:
    is_task = row["kind"] == "task"
    cgroup = row["a_cgroup"] if is_task else row["a_name"] if row["kind"] == "throttled" else None
    if is_task and "cgroup" not in _SHARED[by]:
        cgroup = None
    if is_task:
        relation = (
            "neighbour" if not row["own_ns"] else "own" if row["own_ns"] == row["stolen_ns"] else "both"
        )
    else:
        relation = RELATION_OF[row["kind"]]
    return {
        "host": row["first_host"] if row["hosts"] == 1 else None,
        "kind": row["kind"],
        "relation": relation,
        **{key: (row[f"a_{key}"] or None) if key in _SHARED[by] else None for key in ("pid", "tid")},
        "name": cgroup_name(row["a_cgroup"]) if is_task and by is By.CGROUP else row["a_name"],
        "cgroup": cgroup,
        "unit": None if cgroup is None else cgroup_name(cgroup),
        "hosts": row["hosts"],
        "stolen_ns": row["stolen_ns"],
        "share": share(row["stolen_ns"], whole),
        "count": row["count"],
    }


def _distributions(scope: Scope) -> tuple[list[Row], list[Row]]:
    merged = ", ".join(f"{histograms.merged(group)} AS merged_{name}" for name, group in _HISTOGRAMS.items())
    (row,) = scope.query(f"SELECT {merged} FROM thread_windows WHERE {victims.victim_windows(scope)}")
    buckets: list[Row] = []
    percentiles = []
    for name in _HISTOGRAMS:
        histogram = histograms.from_merged(row[f"merged_{name}"])
        buckets += [{"name": name, **bucket} for bucket in histograms.log2_rows(histogram)]
        points = {f"p{percent}_ns": histograms.percentile(histogram, percent) for percent in (50, 90, 99)}
        percentiles.append({"name": name, "count": sum(histogram.values()), **points})
    return buckets, percentiles
