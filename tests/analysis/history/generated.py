"""Seeded runs with rows in every table that is rolled up."""

import random

from stallscope.schemas.tables.stacks import StackState
from tests.analysis.synthetic import MS, WINDOW, Run, cpu, histogram, irq, probe, taken_by, thief, thread

PROBES = [probe(name) for name in ("sched", "irq", "stacks", "workqueues", "rds")]
NAMES = ("db", "db", "db", "web", "cron")
HOUR = 360  # windows


def generated_run(host, seed, numbers, thieves=4, also=()):
    """With over 16 `thieves`, rollups fold some. Every window has the threads' rows in `also`."""
    chance, run = random.Random(seed), Run(host, PROBES, {"rack": f"r{seed % 2}"})
    for number in sorted(numbers):
        lost = [{"probe": "sched", "name": "ring_full", "count": chance.randrange(1, 9)}]
        health = {"events": chance.randrange(10**6), "losses": lost * (chance.random() < 0.2)}
        tables = _tables(chance, thieves)
        tables["thread_windows"] += also
        run.window(number, health, **tables)
    return run


def _tables(chance, thieves):
    def ns(most_ms=200):
        return chance.randrange(1, most_ms * MS)

    def lengths():
        return [ns(3) for _ in range(chance.randrange(1, 5))]

    def row(number, comm):
        tasks = [thief(50 + n, f"job{n}", ns(1 + 200 // (n + 1)), n + 1) for n in range(thieves)]
        taken = [*chance.sample(tasks, thieves * 3 // 4), taken_by("irq", ns(5), "timer")]
        taken += [thief(9, comm, ns(), pid=100 + number)] * chance.randrange(2)
        ran, blocked = ns(3000), ns()
        made = thread(number, comm, taken, run_ns=ran, blocked_ns=blocked, switches=chance.randrange(2**28))
        return made | {
            "cgroup": f"/{comm}.service",
            "longest_wait_ns": ns(),
            "longest_wait_offset_ns": chance.randrange(-WINDOW, WINDOW),
            "longest_block_ns": blocked,
            "irqs": [irq("timer", lengths()), irq("eth0", lengths() * chance.randrange(2), 24)],
            "sleeps": [{"syscall": "read", "sleep_ns": made["sleep_ns"], "blocked_ns": blocked}],
            **{name: histogram(*lengths()) for name in ("on_cpu", "off_cpu", "waits")},
        }

    threads = [
        row(number, comm) for number, comm in enumerate(NAMES, 1) if number == 1 or chance.random() < 0.7
    ]
    stack = {"state": StackState.BLOCKED, "syscall": "read", "stack": 7, "variant": 7, "reason": "page lock"}
    stacks = [
        {key: each[key] for key in ("thread", "pid", "tid", "comm", "cgroup", "blocked_ns")}
        | stack
        | {"frames": "a;b", "count": 2, "longest_ns": ns()}
        for each in threads
    ]
    sent = chance.randrange(1, 1000)
    lane = {"local": "10.0.0.1", "peer": "10.0.0.2", "transport": "ib", "send_msg": sent, "bytes": 64 * sent}
    lane |= {
        "send_xmit": sent,
        "ib_xmit": sent,
        "send_cqe": sent,
        "queued": chance.randrange(4),
        "send_errors": 1,
    }
    lane |= {"errors": [{"name": "EAGAIN", "count": 1}], "send_times": histogram(*lengths())}
    lane |= {"senders": [{"pid": 101, "comm": "db", "count": sent, "bytes": 64 * sent}]}
    gaps = lengths()
    lane |= {"recv_msg": sent, "arrived_msg": sent, "longest_unread_ns": ns(), "rdma_reads": 2, "drops": 3}
    lane |= {"gaps": histogram(*gaps), "gap_ns": sum(gaps), "rdma_times": histogram(*lengths())}
    lane |= {
        "longest_gap_ns": ns(),
        "longest_gap_offset_ns": ns(),
        "drop_reasons": [{"reason": 3, "count": 3}],
    }
    lane |= {"receivers": [{"pid": 102, "comm": "db", "count": sent, "bytes": 9}]}
    lane |= {
        "handlers": [
            {"side": "send", "cpu": n, "irq": 40, "name": "mlx", "samples": sent + n} for n in (0, 1)
        ]
    }
    work = {"workqueue": "events", "function": "f", "started": 3, "wait_ns": ns(), "max_wait_ns": ns()}
    asked = {"service": 1, "comm": "db", "role": "server", "count": 4, "total_ns": ns(), "longest_ns": ns()}
    return {
        "thread_windows": threads,
        "stack_windows": stacks,
        "cpu_windows": [cpu(n, [irq("timer", lengths())], steal_ns=ns(20), switches=9) for n in range(2)],
        "rds_windows": [lane | {"tos": tos} for tos in (0, 4)],
        "work_windows": [work | {"waits": histogram(*lengths()), "runs": histogram(*lengths())}],
        "disk_windows": [
            {"device": "vda", "pid": pid, "comm": "db", "requests": 5, "flight_ns": ns(), "longest_ns": ns()}
            for pid in (101, 102)
        ],
        "request_windows": [asked | {"lengths": histogram(*lengths())}],
    }


def scattered(seed, count, hours=2):
    """Window numbers in short unbroken series."""
    starts = random.Random(seed).sample(range(0, hours * HOUR, 3), count // 3)
    return [start + step for start in starts for step in range(3)]
