"""Pools of Java, Python, C and io_uring, whose sizes and saturations are known by construction."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from stallscope.analysis.shared.selection import Selection
from stallscope.store import open_store
from tests.analysis.reports import answer
from tests.collector.probes.user_stacks.answers import JAVA
from tests.tracing import Recording, on_oldest_kernel, running, stallscope

HERE = Path(__file__).parent
SIZES = {"java": [5, 3], "python": [5, 3], "c": [4]}  # the first is the one that is filled
FULL_NS = 1.2e9
FIO = "fio --name=ring --ioengine=io_uring --force_async=1 --thread --time_based --output=/dev/null"


def io_workers(pid):
    found = set()
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            if (task / "comm").read_text().startswith("iou-wrk-"):
                found.add(int(task.name))
    return found


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("pools"), SimpleNamespace()
    subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", folder, HERE / "Kitchen.java"], check=True)
    subprocess.run(["gcc", "-O2", "-pthread", HERE / "kitchen.c", "-o", folder / "kitchen"], check=True)
    commands = {
        "java": [*JAVA, "-cp", folder, "Kitchen"],
        "python": ["/usr/bin/python3", "-I", HERE / "kitchen.py"],
        "c": [folder / "kitchen"],
    }
    with (
        ExitStack() as stack,
        running("collect", "--output", folder / "batches", "--window", "1s", "--detail", "always"),
    ):

        def start(command):
            process = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return process

        def order(line):
            for process in processes.values():
                print(line, file=process.stdin, flush=True)
            assert {process.stdout.readline() for process in processes.values()} == {f"{line}\n"}

        processes = {name: start(command) for name, command in commands.items()}
        disk = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        load = "--direct=1 --rw=randread --size=8m --iodepth=8 --rate_iops=400 --runtime=60 --numjobs=2"
        fio = start([*FIO.split(), f"--directory={disk}", *load.split()])
        order("light")
        order("light")
        found.light_until = time.time_ns() // 10**9 * 10**9
        order("full")
        processes["python"].communicate()
        found.io_workers = io_workers(fio.pid)
        found.pids = {name: process.pid for name, process in processes.items()} | {"fio": fio.pid}
        found.cook = next(
            int(t) for t in os.listdir(f"/proc/{found.pids['java']}/task") if _comm(t) == "pool-2-thread-1"
        )
    stallscope("import", folder / "batches", "--store", folder / "store")
    found.recording = Recording(folder / "store")
    return found


def _comm(tid):
    with suppress(OSError):
        return Path(f"/proc/{tid}/comm").read_text().strip()


def report(seen, name, program, options=None, **selection):
    with open_store(str(seen.recording.store)) as store:
        return answer(name, store, Selection(pids=[seen.pids[program]], top=0, **selection), **options or {})


def own(pools):
    """A JVM's compilers are a pool too."""
    return [pool for pool in pools if "Compiler" not in pool["pool"]]


@pytest.mark.kernel
@pytest.mark.parametrize("program", SIZES)
def test_a_pool_has_its_true_size_and_is_saturated_only_while_it_was_filled(seen, program):
    whole = report(seen, "workqueues", program)
    filled, *others = pools = own(whole["pools"])
    assert [pool["threads"] for pool in pools] == [pool["started"] for pool in pools] == SIZES[program]
    assert [pool["ended"] for pool in pools] == [size * (program == "python") for size in SIZES[program]]
    (span,) = own(whole["saturations"])
    assert (span["pool"], span["duration_ns"]) == (filled["pool"], filled["saturated_ns"])
    assert span["duration_ns"] == pytest.approx(FULL_NS, rel=0.08) and not span["ongoing"]
    assert [pool["saturated_ns"] for pool in others] == [0] * len(others)
    assert all(pool["busy_share"] < 0.15 and pool["wakeups"] >= 55 for pool in others)
    blocked_ns = filled["blocked_share"] * filled["window_ns"]
    assert FULL_NS < blocked_ns < 1.6 * FULL_NS and 0 < filled["avg_wakeup_ns"] <= filled["max_wakeup_ns"]
    assert span["syscall"] == "futex"
    assert {"java": "Kitchen.bake", "c": "bake", "python": "PyThread_acquire_lock_timed"}[program] in span[
        "user_frames"
    ]
    before = report(seen, "workqueues", program, until=seen.light_until)
    assert own(before["saturations"]) == [] and len(own(before["pools"])) == len(pools)


@pytest.mark.kernel
def test_io_urings_workers_are_those_that_the_kernel_lists(seen):
    pools = report(seen, "workqueues", "fio")["pools"]
    rings = [pool for pool in pools if pool["pool"].startswith("iou-wrk-")]
    assert len(rings) == 2 and sum(pool["started"] - pool["ended"] for pool in rings) == len(seen.io_workers)
    assert [pool["saturated_ns"] for pool in rings] == [0, 0] and all(pool["wakeups"] > 100 for pool in rings)
    listed = seen.recording.sql(
        f"SELECT arrayJoin(`workers.tid`) AS tid FROM thread_pool_windows WHERE pid = {seen.pids['fio']}"
    )
    assert seen.io_workers <= {row["tid"] for row in listed}


@pytest.mark.kernel
def test_a_pools_times_are_its_workers_own(seen):
    pools, threads = (
        seen.recording.sql(query.format(pid=seen.pids["c"]))[0]
        for query in (
            "SELECT sum(running_ns) AS ns FROM thread_pools WHERE pid = {pid} AND pool = 'cook'",
            "SELECT sum(run_ns+irq_ns+wait_ns) AS ns FROM thread_time WHERE (pid, comm) = ({pid}, 'cook')",
        )
    )
    assert pools == threads


@pytest.mark.kernel
def test_events_narrate_the_workers_and_the_saturation(seen):
    events = [
        each for each in report(seen, "workqueues", "c", {"events": True})["events"] if each["pool"] == "cook"
    ]
    names = [event["event"] for event in events]
    assert names.count("created") == 4 and names.count("saturated") == names.count("freed") == 1
    full = names.index("saturated")
    assert (events[full]["workers"], events[full]["idle"]) == (4, 0) and "in `bake`" in events[full]["text"]
    during = events[full : names.index("freed")]
    assert "parked" not in {event["event"] for event in during} and {event["idle"] for event in during} == {0}
    assert max(event["idle"] for event in events[:full]) == 4


@pytest.mark.kernel
def test_why_names_the_pool_and_takes_a_wait_for_work_as_idleness(seen):
    (said,) = report(seen, "why", "java")["verdict"]
    assert (said["relation"], said["name"]) == ("pool", "pool-1-thread"), said["text"]
    assert "had no free worker" in said["text"] and "`Kitchen.bake`" in said["text"]
    (idle,) = report(seen, "why", "java", tids=[seen.cook])["verdict"]
    assert idle["status"] == "healthy", idle["text"]


@pytest.mark.kernel
def test_the_table_shows_both_sorts_of_pool(seen):
    text = stallscope("workqueues", "--store", seen.recording.store, "--top", 0).stdout
    assert all(
        title in text
        for title in ("Pools in each window", "Applications' thread pools", "With no free worker")
    )
    rows = seen.recording.report("workqueues", "--top", 0)["pools"]
    assert len({tuple(row) for row in rows}) == 1 and {row["pid"] is None for row in rows} == {True, False}


@pytest.mark.guest
@on_oldest_kernel
def test_io_urings_workers_are_saturated_while_their_filesystem_is_frozen(traced_guest):
    guest = traced_guest.guest
    guest.run("cd /tmp; modprobe -a loop ext4; mkfs.ext4 -q ring.img 16M; mkdir ring; mount ring.img ring")
    # The depth bounds the workers. With more, one that an earlier write left over may really be free.
    load = "--filename=/tmp/ring/data --rw=randwrite --size=1m --iodepth=1 --rate_iops=40 --runtime=600"
    with guest.start(f"exec {FIO} {load}") as fio:
        guest.run(f"until grep -q iou-wrk /proc/{fio.pid}/task/*/comm; do sleep 0.2; done; sleep 1")
        since, *places, until = guest.run(
            f"fsfreeze -f /tmp/ring; date +%s%N; sleep 1.5; grep . /proc/{fio.pid}/task/*/wchan;"
            "fsfreeze -u /tmp/ring; date +%s%N"
        ).stdout.split()
        recording = traced_guest.recording()
    guest.run("umount --lazy /tmp/ring")
    assert not any("io_wq" in place for place in places), "The kernel had a free worker."
    spans = recording.report("workqueues", "--pid", fio.pid)["saturations"]
    longest = spans[0]
    assert longest["pool"].startswith("iou-wrk-") and longest["resource"] == "filesystem frozen", spans
    assert 1.3e9 < longest["duration_ns"] < 1.5 * (int(until) - int(since))
