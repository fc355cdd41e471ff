import json
import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from stallscope.collector.daemon import Collector, start_keeper
from stallscope.collector.probes.stacks import catalog
from stallscope.collector.settings import Settings
from stallscope.collector.stop import stop_on_signals
from tests.collector.core.script import Collected
from tests.collector.probes.stacks import ground_truth
from tests.collector.probes.stacks.ground_truth import WORKLOADS, has_frame
from tests.tracing import stallscope, tracing

pytestmark = pytest.mark.kernel


@pytest.fixture(scope="module")
def disk():
    """/tmp may be in memory, where nothing blocks."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        yield Path(directory)


def fio(disk, name, options):
    """Under a name of its own, since others may run fio too."""
    if not shutil.which("fio"):
        pytest.skip("needs fio")
    (disk / name).symlink_to(shutil.which("fio"))
    command = [disk / name, f"--name={name}", f"--filename={disk / name}.data", *options.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def started(disk, name):
    with subprocess.Popen([*WORKLOADS, disk, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        yield
        process.communicate()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, disk):
    cpu = min(os.sched_getaffinity(0))
    # A rate that others on this machine cannot use up.
    with (
        started(disk, "hung"),
        tracing(tmp_path_factory.mktemp("stacks"), "--stacks=rate=1000000") as recording,
    ):
        voluntary = json.loads(subprocess.check_output([*WORKLOADS, disk, "appender", "once"]))
        fio(
            disk,
            "fio-aio",
            "--ioengine=libaio --direct=1 --fallocate=none --rw=randwrite --size=4m --iodepth=8",
        )
        fio(disk, "fio-waits", "--ioengine=io_uring --direct=1 --rw=randwrite --size=1m")
        copying = "--bs=16m --size=16m --invalidate=0 --pre_read=1 --numjobs=2 --loops=30"
        fio(disk, "fio-copies", f"--ioengine=io_uring {copying} --cpus_allowed={cpu}")
    return recording, voluntary


def test_fio_blocks_inside_io_submit(recorded):
    report = partial(recorded[0].report, "stacks", "--comm", "fio-aio", "--top", 0)
    rows = report("--syscall", "io_submit")["stacks"]
    assert any(row["state"] == "blocked" and has_frame(row, "_dio_") and row["off_cpu_ns"] for row in rows)
    assert [row for row in rows if not has_frame(row, "sys_io_submit")] == []
    assert {row["syscall"] for row in report()["stacks"] if has_frame(row, "io_submit")} == {"io_submit"}


def test_blocking_switches_agree_with_proc(recorded):
    ground_truth.check_counts(*recorded)


def test_sleeps_after_one_io_submit_are_not_put_down_to_it(recorded):
    ground_truth.check_sleeps_after_io_submit(recorded[0])


def test_every_threads_blocked_time_is_in_some_row(recorded):
    ground_truth.check_all_blocked_time_is_there(recorded[0])


def test_io_uring_enter_counts_while_it_submits_and_not_while_it_waits(recorded):
    recording = recorded[0]
    rows = recording.report("stacks", "--syscall", "io_uring_enter", "--comm", "fio-*", "--top", 0)["stacks"]
    assert any(row["state"] == "preempted" and has_frame(row, "io_submit_sqes") for row in rows)
    assert not [row for row in rows if row["state"] == "sleep"]
    assert recording.sql(
        """SELECT 1 FROM sched_intervals
        WHERE comm = 'fio-waits' AND syscall = 'io_uring_enter' AND state = 'sleep'"""
    )


def test_a_thread_that_hung_before_the_start_has_its_stack(recorded):
    (event,) = recorded[0].report("stacks", "--comm", "hung", "--events")["events"]
    assert (event["reason"], event["syscall"], event["ended"]) == ("child process", "clone", False)
    assert has_frame(event, "kernel_clone")


def test_live_collects_what_is_asked_for():
    with subprocess.Popen(["sh", "-c", "while sleep 0.01; do :; done"]) as napper:
        try:
            asked = ["--syscall", "wait4", "--state", "sleep", "--pid", napper.pid, "--events"]
            done = stallscope("stacks", *asked, "--live", "1s", "--format", "json")
        finally:
            napper.kill()
    assert "child process" in {event["reason"] for event in json.loads(done.stdout)["events"]}


@contextmanager
def collecting(stacks):
    """Yields what it has collected so far, and a function that collects until a condition holds."""
    collected = Collected()
    settings = Settings("test", window_ns=10**8, probes=["stacks"], stacks=stacks)

    def run_until(condition):
        put = collected.put
        with stop_on_signals() as stop:
            collected.put = lambda encoded: (put(encoded), condition() and stop.request())
            collector.run(stop, 120 * 10**9)

    with (
        closing(start_keeper(settings)) as keeper,
        closing(Collector(settings, keeper, collected)) as collector,
    ):
        yield collected, run_until


def blocked_ns(collected, name, table):
    return sum(row["blocked_ns"] for row in collected.rows(name, table))


def test_past_the_rate_cap_time_is_kept_and_a_long_block_still_gets_its_stack(disk):
    def found():
        return any(row["reason"] == "child process" for row in collected.rows("starved", "stack_windows"))

    with collecting("default,rate=1") as (collected, run_until), started(disk, "starved"):
        run_until(found)
    rows = collected.rows("starved", "stack_windows")
    capped = sum(row["count"] for row in rows if row["reason"] == "no stack: rate cap")
    assert found() and 10 < capped <= collected.losses()["stack_rate"]
    assert blocked_ns(collected, "starved", "stack_windows") == blocked_ns(
        collected, "starved", "thread_windows"
    )


def test_a_full_store_loses_stacks_and_never_swaps_them(disk, monkeypatch):
    def with_stacks(*names):
        return [row for name in names for row in collected.rows(name, "stack_windows") if row["stack"]]

    monkeypatch.setattr(catalog, "KEPT_STACKS", 4)
    with collecting("blocked,rate=1000000") as (collected, run_until):
        # Nothing reads the store meanwhile, so all but the last few ids are overwritten.
        subprocess.run([*WORKLOADS, disk, "once", "syncer"], check=True, stdout=subprocess.DEVNULL)
        with started(disk, "slow_syncer"):
            run_until(lambda: with_stacks("slow_syncer"))
    assert "no stack: not stored" in {row["reason"] for row in collected.rows("once", "stack_windows")}
    assert collected.losses()["stack_store"] > 0
    for name in ("syncer", "once"):
        assert (
            blocked_ns(collected, name, "stack_windows") == blocked_ns(collected, name, "thread_windows") > 0
        )
    assert with_stacks("slow_syncer")
    for row in with_stacks("once", "syncer", "slow_syncer"):
        assert (row["syscall"] == "fsync") == ("fsync" in row["frames"]), row
