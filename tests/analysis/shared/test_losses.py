"""Stray losses are warned of only where they could change the answer."""

from types import SimpleNamespace

import pytest

from stallscope.analysis.shared.losses import loss_warnings
from stallscope.analysis.shared.scope import resolve
from stallscope.analysis.shared.selection import Selection
from tests.analysis.reports import answer
from tests.analysis.synthetic import MS, WINDOW, Run, S, cpu, irq, probe, stored, taken_by, thread

PROBES = ("sched", "irq", "workqueues", "stacks", "rds")
BUSY = thread(1, "busy", run_ns=9 * S, unknown_ns=MS)


def host(name, *losses, threads=(), cpu_unknown_ns=MS, windows=1):
    health = {
        "events": 100_000,
        "losses": [dict(zip(("probe", "name", "count"), e, strict=True)) for e in losses],
    }
    cpus = [cpu(0, [irq("timer", [1000] * 1000)], unknown_ns=cpu_unknown_ns), cpu(1)]
    work = [{"workqueue": "events", "function": "f", "started": 200}]
    run = Run(name, probes=[probe(each) for each in PROBES])
    run.window(0, health, thread_windows=[BUSY, *threads], cpu_windows=cpus, work_windows=work)
    for number in range(1, windows):
        run.window(number, thread_windows=[thread(2, "stalled", run_ns=WINDOW)])
    return run


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    stray = ("sched", "unreported", 5)
    few = [stray, ("sched", "late", 5), ("irq", "recursion", 9), ("workqueues", "unreported", 1)]
    threads = [
        thread(2, "small", run_ns=90 * MS, unknown_ns=MS, pid=101),
        thread(3, "robbed", [taken_by("unknown", 2 * MS)], run_ns=90 * MS),
        thread(4, "", unknown_ns=WINDOW),
    ]
    runs = [
        host("clean"),
        host("few", *few, ("stacks", "recursion", 5), threads=threads),
        host("cpu", stray, cpu_unknown_ns=100 * MS),
        host("threads", stray, threads=[thread(2, "other", unknown_ns=S)]),
        host("long", stray, threads=[thread(2, "stalled", unknown_ns=S)], windows=20),
        host("many", ("sched", "late", 1000), ("irq", "recursion", 10), ("workqueues", "unreported", 2)),
        host("always", ("sched", "ring_full", 1), ("rds", "recursion", 1)),
    ]
    with stored(tmp_path_factory.mktemp("losses"), runs) as store:
        yield store


@pytest.mark.parametrize(
    ("name", "filters", "warned"),
    [
        ("few", {}, []),
        ("few", {"comms": ["busy"]}, []),
        ("few", {"pids": [101]}, ["sched, late", "sched, unreported"]),  # a busy sibling hides nothing
        ("few", {"comms": ["robbed"]}, ["sched, late", "sched, unreported"]),
        ("few", {"tids": [104]}, ["sched, late", "sched, unreported"]),
        ("cpu", {}, ["sched, unreported"]),
        ("cpu", {"comms": ["busy"]}, []),
        ("threads", {}, ["sched, unreported"]),
        ("long", {"comms": ["stalled"]}, ["sched, unreported"]),
        ("many", {}, ["irq, recursion", "sched, late", "workqueues, unreported"]),
        ("always", {"comms": ["busy"]}, ["rds, recursion", "sched, ring_full"]),
    ],
)
def test_a_loss_is_judged_by_its_effect(store, name, filters, warned):
    warnings = loss_warnings(resolve(store, Selection(hosts=[name], **filters)), PROBES)
    assert [warning.rpartition("(")[2].rstrip(")") for warning in warnings] == warned


def test_only_hosts_where_it_matters_are_named_and_counted(store):
    (warning,) = answer("thieves", store, Selection(hosts=["few", "cpu"]))["warnings"]
    assert warning.startswith("On cpu: 5 events")


def test_hosts_still_lists_every_loss(store):
    assert len(answer("hosts", store, Selection(hosts=["few"]))["losses"]) == 5


def test_nothing_is_judged_without_a_stray_loss(store):
    asked = []
    watched = SimpleNamespace(query=lambda sql, given: asked.append(sql) or store.query(sql, given))
    loss_warnings(resolve(watched, Selection(hosts=["clean"])), PROBES)
    assert not [sql for sql in asked if "unknown_ns" in sql or "sum(events)" in sql]
