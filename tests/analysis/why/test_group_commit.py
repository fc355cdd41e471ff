"""Two backends take turns to write a log on a disk that a neighbour fills. Each queues for the other."""

import pytest

from stallscope.analysis.shared.selection import Selection
from tests.analysis.incidents.written import PROBES, stall, step
from tests.analysis.reports import answer
from tests.analysis.synthetic import Run, S, pick, probe, stored, thread

pytestmark = pytest.mark.slow


def queued(number, behind):
    lock = {"resource_kind": "futex", "resource": "0x1000"}
    steps = [
        step(number, "backend", "waiting", syscall="futex", **lock),
        step(behind, "backend", "blocked", reason="block I/O", resource_kind="disk", resource="vda"),
        step(3, "fio", "causing", percent=99),
    ]
    row = stall(1, 6, steps, "disk", evidence="request", **lock)
    row["began_offset_ns"] = row.pop("begins")
    return row


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    sleeps = [{"syscall": "fdatasync", "blocked_ns": 3 * S}, {"syscall": "futex", "sleep_ns": 6 * S}]
    backends = [thread(number, "backend", run_ns=S, blocked_ns=3 * S, sleeps=sleeps) for number in (1, 2)]
    block = {"state": 0, "syscall": "fdatasync", "stack": 1, "reason": "block I/O", "frames": "io_schedule"}
    run = Run("db", probes=[*PROBES, probe("stacks"), probe("disk")]).window(
        0,
        thread_windows=[*backends, thread(3, "fio", run_ns=S)],
        stack_windows=[
            block | {key: row[key] for key in ("thread", "pid", "tid", "comm", "cgroup", "blocked_ns")}
            for row in backends
        ],
        disk_windows=[
            {"device": "vda", "pid": pid, "comm": comm, "requests": requests, "flight_ns": flight * S}
            for pid, comm, requests, flight in [
                (101, "backend", 6, 3),
                (102, "backend", 6, 3),
                (103, "fio", 600, 600),
            ]
        ],
        stall_windows=[queued(1, behind=2), queued(2, behind=1)],
    )
    with stored(tmp_path_factory.mktemp("commit"), [run]) as opened:
        yield opened


@pytest.mark.parametrize(
    ("pids", "resource"), [([101, 102], ("disk", "vda")), ([101], ("futex", "0x1000"))], ids=["both", "one"]
)
def test_together_they_wait_for_the_disk_and_each_for_the_other(store, pids, resource):
    verdict = answer("why", store, Selection(pids=pids))["verdict"]
    assert pick(verdict, "status", "relation", "name") == [("stalled", "disk", "fio")]
    assert pick(verdict, "resource_kind", "resource") == [resource]
