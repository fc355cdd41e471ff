"""Written-out stall records. Times are seconds after T0, and thread n has pid and tid 100 + n."""

import itertools
from collections import defaultdict

from stallscope.analysis.shared.relations import RELATION_OF
from tests.analysis.synthetic import T0, WINDOW, Run, S, probe, thread

PROBES = [probe(name) for name in ("sched", "irq", "waits", "requests")]
_numbers = itertools.count(1)


def step(number, comm, doing, cgroup="/", **more):
    ids = {"pid": 100 + number, "tid": 100 + number}
    return ids | {"comm": comm, "process": comm, "cgroup": cgroup, "doing": doing} | more


def stall(begins, seconds, steps, relation, culprit=-1, **columns):
    """It is in the window in which it ends. `culprit` is a place in `steps`."""
    first, blamed = steps[0], steps[culprit]
    row = {key: first[key] for key in ("pid", "tid", "comm", "cgroup")} | {"thread": first["tid"] - 100}
    row |= {"stall": next(_numbers), "span_ns": round(seconds * S), "lost_ns": round(seconds * S), "waits": 1}
    row |= {"kind": "task", "name": blamed["comm"], "relation": relation, "stalled": True, "steps": steps}
    row |= {f"culprit_{key}": blamed[key] for key in ("pid", "tid", "cgroup")}
    return row | {"begins": round(begins * S)} | columns


def starved(begins, seconds, victim, thief, number=1, cgroup="/", thief_cgroup="/", **columns):
    steps = [step(number, victim, "starved", cgroup), step(90, thief, "causing", thief_cgroup, percent=100)]
    return stall(begins, seconds, steps, "neighbour", **columns)


def locked(begins, seconds, victim, holder, number=1, cgroup="/", **columns):
    lock = {"resource_kind": "file_lock", "resource": "/run/state.lock"}
    steps = [
        step(number, victim, "locking", cgroup, syscall="flock", user_frames="flock;save_order;main", **lock),
        step(91, holder, "napping", user_frames="nanosleep;copy_everything;main"),
    ]
    for each in steps:
        each["user_locations"] = "libc.so.6+0x10;app+0x20;app+0x30"
    return stall(begins, seconds, steps, "lock", evidence="call", **lock | columns)


def throttled(begins, seconds, victim, cgroup, **columns):
    steps = [step(1, victim, "throttled", cgroup)]
    return stall(begins, seconds, steps, RELATION_OF["throttled"], kind="throttled", name=cgroup, **columns)


def host(name, stalls=(), windows=range(12), ended=True, shift_ns=0, **options):
    """A run with these windows and those of its stalls, `shift_ns` later."""
    run, rows = Run(name, probes=PROBES, **options), defaultdict(list)
    for row in stalls:
        number = (row["begins"] + row["span_ns"] - 1) // WINDOW
        own = {key: value for key, value in row.items() if key != "begins"}
        rows[number].append(own | {"began_offset_ns": row["begins"] - number * WINDOW})
    numbers = sorted({*windows, *rows})
    for number in numbers:
        victims = {row["thread"]: row for row in rows[number]} or {1: {"comm": "idler", "cgroup": "/"}}
        run.window(
            number + shift_ns // WINDOW,
            {"last": ended and number == numbers[-1]},
            stall_windows=rows[number],
            thread_windows=[
                thread(n, row["comm"], cgroup=row["cgroup"], run_ns=S) for n, row in victims.items()
            ],
        )
    return run


def shift_to(now_ns):
    """For `host`, so that its window 0 is the one that this time is in."""
    return now_ns // WINDOW * WINDOW - T0
