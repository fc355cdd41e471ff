"""Written-out fleets. Each scene has its own prefix, so that one store holds them all."""

from stallscope.schemas.tables.stacks import StackState
from tests.analysis.synthetic import MS, Run, S, cpu, histogram, irq, probe, taken_by, thief, thread

WINDOWS = 6
PROBES = [probe(name) for name in ("sched", "irq", "stacks", "workqueues")]
POD = "/kubepods/burstable/pod0a1b2c3d-1111-2222-3333-444455556666"


def db(*thieves, comm="db", **columns):
    """Runnable all window. It always loses 1% to sshd."""
    thieves = [thief(9, "sshd", 100 * MS), *thieves]
    run_ns = 10 * S - sum(each["ns"] for each in thieves) - columns.get("blocked_ns", 0)
    defaults = {"run_ns": run_ns - columns.get("unknown_ns", 0), "waits": histogram(*[MS] * 9, 50 * MS)}
    return thread(1, comm, thieves, **defaults | {"migrations": 2} | columns)


def host(name, window=lambda number: {}, windows=range(WINDOWS), labels=None, probes=PROBES):
    """`window` gives the tables in which a window differs from a healthy host's."""
    run = Run(name, probes, labels)
    for number in windows:
        usual = {"thread_windows": [db()], "cpu_windows": [cpu(0, steal_ns=0)], "work_windows": [work(MS)]}
        run.window(number, **usual | {"health": {"events": 1000}} | window(number))
    return run


def healthy(prefix, count, **options):
    return [host(f"{prefix}{number}", **options) for number in range(1, count + 1)]


def robbed(*thieves, **columns):
    return lambda number: {"thread_windows": [db(*thieves, **columns)]}


def hogged(during=range(WINDOWS), ns=3 * S, name="backup.sh"):
    """The hog waits for the workload for longer than the workload for the hog."""

    def window(number):
        place = {"cgroup": "/system.slice/backup.service"}
        hog = thread(2, name, [thief(1, "db", 10 * S - ns)], run_ns=ns, **place)
        return {"thread_windows": [db(thief(2, name, ns, **place)), hog]} if number in during else {}

    return window


def work(wait_ns, queue="xfs-cil/sda1"):
    waits = histogram(*[wait_ns] * 10)
    return {"workqueue": queue, "function": "push", "started": 10, "wait_ns": 10 * wait_ns, "waits": waits}


def blocked(reason, ns):
    stack = {"thread": 1, "comm": "db", "state": StackState.BLOCKED, "reason": reason, "blocked_ns": ns}
    return {"thread_windows": [db(blocked_ns=ns)], "stack_windows": [stack]}


def _ora(instance, ns):
    lms = [thief(20 + n, f"ora_lms{n}_prod{instance}", ns) for n in (0, 1)]
    return host(f"ora{instance}", robbed(*lms))


def scenes():
    overflow = {"events": 1000, "losses": [{"probe": "sched", "name": "ring_full", "count": 500}]}
    flood = taken_by("softirq", 3 * S, "NET_RX")
    return [
        *healthy("hog", 4),
        host("hog5", hogged(range(2, 5))),
        *healthy("kind", 5),
        host("kind-own", robbed(thief(3, "db", 3 * S))),
        host("kind-quota", robbed(taken_by("throttled", 4 * S, POD))),
        host("kind-irq", robbed(flood, irqs=[irq("NET_RX", [3 * S], 3, "softirq")])),
        host("kind-steal", lambda n: {"cpu_windows": [cpu(0, steal_ns=3 * S if n >= 3 else 0)]}),
        *healthy("disk", 3, window=lambda n: blocked("block I/O", 3 * S)),
        host("disk4", lambda n: blocked("journal" if n >= 2 else "block I/O", 3 * S)),
        host("disk5", robbed(blocked_ns=8 * S), probes=[*PROBES[:2], probe("stacks", "off"), PROBES[3]]),
        *healthy("queue", 3),
        host("queue4", lambda n: {"work_windows": [work(200 * MS if n >= 4 else MS, "xfs-cil/sda2")]}),
        *healthy("poor", 3),
        host(
            "poor-idle", lambda n: {"thread_windows": [thread(1, "db", [thief(9, "x", 9 * MS)], run_ns=MS)]}
        ),
        host("poor-other", lambda n: {"thread_windows": [db(comm="web")]}),
        host("poor-unknown", robbed(thief(2, "x", 4 * S), unknown_ns=3 * S)),
        host("poor-overflow", lambda n: hogged()(n) | {"health": overflow}),
        host("poor-brief", lambda n: hogged()(n) | {"health": {"window_ns": S}}, windows=[0]),
        _ora(1, S),
        _ora(2, S),
        _ora(3, 5 * S // 2),
        *healthy("box", 2),
        host("box3", lambda n: {"health": {"kernel": "6.12.0", "cpus": 8}}),
        host("deploy1", lambda n: hogged(range(3, 6), name="agent")(n)),
        host("deploy2", lambda n: {"health": {"kernel": "6.12.0" if n >= 3 else "6.1.0"}}),
        host("deploy-new", hogged(), windows=range(3, 6)),
        *healthy("rack-a", 3, labels={"rack": "a"}),
        *healthy("rack-b", 3, labels={"rack": "b"}, window=hogged(ns=4 * S)),
        *healthy("rack-c", 2, labels={"rack": "c"}),
        host("rack-c3", hogged(ns=2 * S), labels={"rack": "c"}),
        *healthy("big", 40, windows=[0]),
        host("big-odd", hogged(), windows=[0]),
        *healthy("web", 2),
        host("web3", hogged(range(3, 6), name="</script><b>é\x1b")),
        host("web4", windows=[0, 1, 4, 5]),
    ]
