"""The score: each injected fault must be blamed on its culprit, and no fault-free twin on anybody."""

import json
from pathlib import Path

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.store import open_store
from tests.analysis.reports import answer, side_by_side
from tests.collector.core.script import PARTS
from tests.tracing import thorough

pytestmark = pytest.mark.guest
on_one_kernel = pytest.mark.parametrize("traced_guest", thorough("6.12"), indirect=True)

WORKLOADS = ("/usr/bin/python3", "-I", "-S", Path(__file__).with_name("workloads.py"))
# The culprit's relation and name, and words of the verdict. All are known from how the fault is made.
FAULTS = {
    "cpu_hog": ("neighbour", "hog", "behind the neighbour hog"),
    "realtime_hog": ("neighbour", "rt-hog", "behind the real-time neighbour rt-hog"),
    "quota": ("quota", "/limited.service", "quota of limited.service"),
    "own_threads": ("own", "victim", "own threads"),
    "softirq_flood": ("interrupt", "NET_RX", "softirq NET_RX"),
    "direct_io": ("blocked", "block I/O", "blocked (block I/O)"),
    "starved_lock_holder": ("neighbour", "hog", "on a futex, fed by holder"),
    "throttled_lock_holder": ("quota", "/limited.service", "on a futex, fed by holder"),
    "wakeup_chain": ("neighbour", "hog", "through middle"),
    "stalled_workqueue": ("neighbour", "rt-hog", "the work item refresh_vm_stats"),
    "dead_rds_link": ("rds", "10.8.0.1 to 10.8.0.99 tos 0 (down)", "unable to send"),
}
# The collector's files are on an emulated device, whose interrupts are slow enough to be a fault.
# They get a CPU that no workload uses.
SPARE_CPU = """
    echo 1 >/sys/devices/system/cpu/cpu2/online
    trap 'echo 0 >/sys/devices/system/cpu/cpu2/online' EXIT
    for irq in /proc/irq/*/virtio*-requests; do echo 2 >"${irq%/*}/smp_affinity_list"; done
    "$@"
"""


def play(traced, *names):
    return json.loads(traced.guest.run(["sh", "-ec", SPARE_CPU, "sh", *WORKLOADS, *names]).stdout)


def selected(facts):
    return Selection(pids=[facts["pid"]], since=facts["since"], until=facts["until"], top=0)


@pytest.fixture(scope="module")
def explained(request, traced_guest):
    """Each workload's facts and report. The kernel with the whole set plays it once, for every test."""
    traced_guest.wait_until_on_time()
    if traced_guest.guest.kernel == "6.12":
        names = [fault + suffix for fault in FAULTS for suffix in ("", ":twin")]
        played = play(traced_guest, *names[:-2])
        traced_guest.guest.start_rds()
        traced_guest.collector.wait_for_line("attached to rds and rds_rdma")
        traced_guest.wait_until_on_time()  # attaching held it up, and a late one sees no sender blocked
        played |= play(traced_guest, *names[-2:])
    else:
        played = play(traced_guest, "quota")
    with open_store(str(traced_guest.recording().store)) as store:
        reports = side_by_side(lambda facts: answer("why", store, selected(facts)), played)
        for name, facts in played.items():
            facts["report"] = reports[name]
            print(facts["report"]["verdict"][0]["text"])
        for facts in (played[name] for name in ("quota", "wakeup_chain") if name in played):
            facts["threads"] = answer("thieves", store, selected(facts), table="threads")["threads"]
    return played


@on_one_kernel
@pytest.mark.parametrize("fault", FAULTS)
def test_the_culprit_is_ranked_first(explained, fault):
    report, (relation, name, words) = explained[fault]["report"], FAULTS[fault]
    (verdict,) = report["verdict"]
    assert (verdict["status"], verdict["relation"], verdict["name"]) == ("stalled", relation, name), verdict
    assert report["culprits"][0]["name"] == name
    assert words in verdict["text"]


@on_one_kernel
@pytest.mark.parametrize("fault", FAULTS)
def test_the_same_workload_without_the_fault_accuses_nobody(explained, fault):
    (verdict,) = explained[f"{fault}:twin"]["report"]["verdict"]
    assert (verdict["status"], verdict["kind"]) == ("healthy", None), verdict


def test_causes_sum_exactly_to_the_observed_time(explained):
    for facts in (facts for facts in explained.values() if "threads" in facts):
        observed = sum(row[f"{part}_ns"] for row in facts["threads"] for part in PARTS)
        assert sum(row["ns"] for row in facts["report"]["causes"]) == observed > 0


def test_a_limited_spinner_is_throttled_for_as_long_as_the_kernel_says(explained):
    facts = explained["quota"]
    first = facts["report"]["causes"][0]
    assert first["kind"] == facts["report"]["verdict"][0]["kind"] == "throttled"
    assert first["ns"] == pytest.approx(facts["throttled_ns"], rel=0.05)
    assert "neighbour" not in facts["report"]["verdict"][0]["text"]
