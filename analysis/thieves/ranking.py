"""The top victims and the top thieves, in groups."""

from collections import Counter

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.queries import Queries, flag, parts_of
from stallscope.analysis.shared.relations import RELATION_OF, relation
from stallscope.analysis.shared.result import Row, left_out, shaped, share
from stallscope.analysis.shared.scope import Scope
from stallscope.analysis.thieves.result import By, Relation, Thief, Victim
from stallscope.schemas.services import unit_of
from stallscope.schemas.tables.sched import ThiefKind

SQL, PARTS = Queries(__package__), parts_of(__package__)
_FEWEST_HOSTS_PER_ROW = 2  # with fewer, a first pass would spare the second too little
# Which of a thread's attributes a whole group shares.
_SHARED = {
    By.THREAD: ("pid", "tid", "comm", "cgroup"),
    By.PROCESS: ("pid", "comm", "cgroup"),
    By.COMM: ("comm",),
    By.CGROUP: ("cgroup",),
    By.HOST: (),
}


def _grouping(scope: Scope, by: By) -> str:
    return "name" if scope.by_name and by is By.THREAD else by.value


def _is_fleet(scope: Scope) -> bool:
    return 0 < scope.selection.top * _FEWEST_HOSTS_PER_ROW < len(scope.host_names) < 2**20


def top_victims(scope: Scope, by: By) -> tuple[list[Victim], int]:
    leading = scope.query(SQL.leading_victims) if _grouping(scope, by) == "name" and _is_fleet(scope) else []
    among = scope.on_hosts({row["of_host"] for row in leading}) if leading else scope
    rows = among.query(SQL.victims, group=PARTS[f"victims_by_{_grouping(scope, by)}"])
    if not rows:
        raise victims.no_thread(scope)
    shown = {host for row in rows for host in row["hosts"]}
    cpus = {row["host"]: row for row in scope.query(SQL.steal, shown=shown)}
    ranked = [_victim(row, by, [cpus[h] for h in row["hosts"] if h in cpus]) for row in rows]
    return ranked, left_out(leading or rows)


def _victim(row: Row, by: By, cpus: list[Row]) -> Victim:
    if not row["woke"]:
        # With no row there is no null either: a thread that never ran had no interrupt and no move.
        row |= {"irq_ns": 0, "migrations": 0}
    stolen = row["wait_ns"] + (row["irq_ns"] or 0)
    who = {key: row[f"a_{key}"] if key in _SHARED[by] else None for key in _SHARED[By.THREAD]}
    return shaped(
        Victim,
        row | who,
        host=row["hosts"][0] if len(row["hosts"]) == 1 else None,
        pid=who["pid"] or None,
        tid=who["tid"] or None,
        unit=None if who["cgroup"] is None else unit_of(who["cgroup"]),
        unit_name=None if who["cgroup"] is None else unit_name(who["cgroup"]),
        hosts=len(row["hosts"]),
        stolen_share=share(stolen, stolen + row["run_ns"]),
        host_steal_share=share(sum(cpu["steal"] or 0 for cpu in cpus), sum(cpu["measured"] for cpu in cpus)),
    )


def top_thieves(scope: Scope, by: By) -> tuple[list[Thief], list[Relation], int]:
    scope, hosts, across_hosts = scope.binding(**PARTS), scope.host_names, by in (By.COMM, By.CGROUP)
    leading = []
    if not across_hosts and _is_fleet(scope):
        hashed = PARTS[f"hash_by_{_grouping(scope, by)}"]
        leading = scope.query(SQL.leading_hosts, hash=hashed, ranked_hosts=hosts, places=range(len(hosts)))
    if leading:
        scope = scope.on_hosts({hosts[row["place"]] for row in leading})
    group, by_process = PARTS[f"thieves_by_{_grouping(scope, by)}"], flag(by is By.PROCESS)
    rows = scope.query(SQL.thieves, group=group, by_process=by_process, across_hosts=flag(across_hosts))
    if not rows:
        return [], [], 0
    overall = (leading or rows)[0]
    stolen = Counter(dict.fromkeys(("neighbour", "own", *RELATION_OF.values()), 0))
    stolen.update(own=overall["all_own_ns"], neighbour=-overall["all_own_ns"])
    for kind, ns in zip(*overall["all_ns"], strict=True):
        stolen[relation(ThiefKind(kind).name.lower(), own=False)] += ns
    whole = stolen.total()
    relations = [
        Relation(relation=name, stolen_ns=ns, share=ns / whole) for name, ns in (+stolen).most_common()
    ]
    return [_thief(row, by, whole) for row in rows], relations, overall["found"] - len(rows)


def _thief(row: Row, by: By, whole: int) -> Thief:
    is_task = row["kind"] == "task"
    cgroup = row["a_name"] if row["kind"] == "throttled" else None
    if is_task and "cgroup" in _SHARED[by]:
        cgroup = row["a_cgroup"]
    both = is_task and 0 < row["own_ns"] < row["stolen_ns"]
    return shaped(
        Thief,
        row | {key: (row[f"a_{key}"] or None) if key in _SHARED[by] else None for key in ("pid", "tid")},
        host=row["first_host"] if row["hosts"] == 1 else None,
        relation="both" if both else relation(row["kind"], row["own_ns"] > 0),
        name=unit_name(row["a_cgroup"]) if is_task and by is By.CGROUP else row["a_name"],
        cgroup=cgroup,
        unit=None if cgroup is None else unit_of(cgroup),
        unit_name=None if cgroup is None else unit_name(cgroup),
        share=share(row["stolen_ns"], whole),
    )
