"""Reports agree on who is a thread's own, and on which threads are the kernel's."""

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.timeline.build import read_timeline
from stallscope.analysis.timeline.result.holders import Holder, holders_in_waits
from tests.analysis.reports import answer
from tests.analysis.synthetic import MS, pick
from tests.analysis.why.scenes import batches
from tests.store.servers import new_store

pytestmark = pytest.mark.slow

SCENES = ("forked_workers", "ksoftirqd", "ksoftirqd_of_timers", "false_ksoftirqd", "false_kworker")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("definitions")) as opened:
        opened.insert([batch for name in SCENES for batch in batches(name)])
        yield opened


@pytest.mark.parametrize(
    ("filters", "relation"),
    [
        ({"comms": ["victim"]}, "own"),
        ({"tids": [1, 2]}, "own"),
        ({"tids": [1]}, "neighbour"),
        ({}, "neighbour"),
    ],
)
def test_a_forked_worker_is_own_in_every_table_or_in_none(store, filters, relation):
    selection = Selection(hosts=["forked_workers"], **filters)
    why, thieves = answer("why", store, selection), answer("thieves", store, selection)
    tables = (why["verdict"], why["causes"], why["culprits"], why["stalls"], thieves["thieves"])
    assert [{row["relation"] for row in rows if row["name"] == "victim"} for rows in tables] == [
        {relation}
    ] * 5
    assert pick(answer("compare", store, selection)["hosts"], "top_thief_relation") == [(relation,)]


@pytest.mark.parametrize(
    ("host", "name"), [("false_ksoftirqd", "ksoftirqd/0"), ("false_kworker", "kworker/0:1")]
)
def test_a_process_with_a_kernel_threads_name_is_a_neighbour(store, host, name):
    for selection in (Selection(hosts=[host], tids=[1]), Selection(hosts=[host])):
        report = answer("why", store, selection)
        assert pick(report["verdict"], "relation", "name") == [("neighbour", name)]
        assert report["stalls"][0]["name"] == name


def test_each_hosts_ksoftirqd_stands_for_that_hosts_softirq(store):
    report = answer("why", store, Selection(hosts=["ksoftirqd*"], comms=["victim"]))
    assert pick(report["culprits"], "name", "ns") == [("NET_RX", 600 * MS), ("TIMER", 410 * MS)]
    assert pick(report["causes"][:1], "name", "ns", "pid") == [("running", 990 * MS, None)]
    assert ("ksoftirqd/0", 900 * MS, None) in pick(report["causes"], "name", "ns", "pid")


@pytest.mark.parametrize("host", ["ksoftirqd_of_timers", "false_ksoftirqd"])
def test_the_timeline_gives_a_wait_to_those_whom_the_collector_charged(store, host):
    (found,) = read_timeline(store, Selection(hosts=[host], top=0)).hosts
    held = holders_in_waits(found, 0)
    drawn = {kind: int((held["end"] - held["start"])[held["holder"] == kind].sum()) for kind in Holder}
    report = answer("thieves", store, Selection(hosts=[host], tids=[1]))
    charged = {row["kind"]: row["stolen_ns"] for row in report["thieves"]}
    while_running = sum(row["total_ns"] for row in report["irqs"])
    assert (drawn[Holder.TASK], drawn[Holder.SOFTIRQ]) == (
        charged["task"],
        charged["softirq"] - while_running,
    )
    assert bool(drawn[Holder.SOFTIRQ]) == (host == "false_ksoftirqd")
