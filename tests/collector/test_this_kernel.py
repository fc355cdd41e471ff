import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.collector.ground_truth import WORKLOADS, check_contention, check_invariants, check_lifecycle
from tests.tracing import Daemon, Recording, running, stallscope, tracing, wait_until

pytestmark = pytest.mark.kernel


@contextmanager
def spinning(name, *wrapper):
    cpu = max(os.sched_getaffinity(0))
    script = f"printf {name} >/proc/$$/comm; echo; while :; do :; done"
    with subprocess.Popen(
        [*wrapper, "taskset", "-c", str(cpu), "sh", "-c", script], stdout=subprocess.PIPE
    ) as spinner:
        try:
            spinner.stdout.readline()
            yield spinner
        finally:
            spinner.kill()


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        found
        for task in tasks
        for child in task.read_text().split()
        for found in (int(child), *descendants(child))
    ]


@pytest.fixture(scope="module")
def workloads(tmp_path_factory):
    with tracing(tmp_path_factory.mktemp("truth")) as recording:
        truth = {
            name: json.loads(subprocess.check_output([*WORKLOADS, name])) for name in ("contend", "lifecycle")
        }
    return recording, truth


def test_times_and_counts_match_the_kernels_own(workloads):
    recording, truth = workloads
    check_contention(recording, truth["contend"])


def test_stops_execs_and_hostile_names(workloads):
    recording, truth = workloads
    check_lifecycle(recording, truth["lifecycle"])


def test_every_row_adds_up(workloads):
    check_invariants(workloads[0])


def test_threads_that_spin_before_the_start_count_from_the_first_window_even_in_a_pid_namespace(tmp_path):
    isolated = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
    with spinning("early-one", *isolated), spinning("early-two", *isolated):
        stallscope("record", "--store", tmp_path / "store", "--duration", "1500ms")
    report = Recording(tmp_path / "store").report("thieves", "--comm", "early-*")
    # Each is pid 1 in its own namespace.
    assert len({row["pid"] for row in report["threads"]} - {1}) == 2
    for row in report["threads"]:
        assert row["run_ns"] + row["irq_ns"] + row["wait_ns"] + row["unknown_ns"] == 1_500_000_000
        assert row["unknown_ns"] < 150_000_000


def test_a_ring_that_overflows_is_counted_and_its_time_is_unknown(tmp_path):
    store = tmp_path / "store"
    with spinning("steady") as steady, running("record", "--store", store, "--ring-bytes", "64KB") as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        pipe = ["perf", "bench", "sched", "pipe", "-l", "20000"]
        subprocess.run(
            ["taskset", "-c", str(max(os.sched_getaffinity(0))), *pipe], check=True, capture_output=True
        )
        daemon.process.send_signal(signal.SIGCONT)
    report = Recording(store).report("thieves", "--pid", steady.pid)
    (host,) = Recording(store).report("hosts")["hosts"]
    assert host["lost_events"] > 50_000
    assert report["threads"][0]["unknown_ns"] > 20_000_000
    assert any("ring" in warning for warning in report["warnings"])
    check_invariants(Recording(store))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_flushes_the_last_window_and_leaves_no_process(tmp_path, number):
    with running("record", "--store", tmp_path / "store", "--window", "10m", "--", "sleep", "600") as daemon:
        children = wait_until(lambda: len(found := descendants(daemon.process.pid)) == 2 and found, "sleep")
        assert "chdb" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
        daemon.stop(number)
    assert not [pid for pid in children if Path(f"/proc/{pid}").exists()]
    assert Recording(tmp_path / "store").sql("SELECT countIf(last) AS last FROM health") == [{"last": 1}]


def test_a_recording_that_is_killed_leaves_its_batches_and_no_probe(tmp_path):
    with running("record", "--store", tmp_path, "--window", "100ms") as daemon:
        wait_until(lambda: list(tmp_path.glob("pending-batches/*summary*.batch")), "a window")
        keeper, *unwinder = descendants(daemon.process.pid)
        assert sum("bpf" in os.path.realpath(link) for link in Path(f"/proc/{keeper}/fd").iterdir()) > 20
        daemon.stop(signal.SIGKILL, status=-signal.SIGKILL)
    for pid in (keeper, *unwinder):
        wait_until(lambda pid=pid: not list(Path(f"/proc/{pid}").glob("fd/*")), "its processes to exit")
    windows = len(list(tmp_path.glob("pending-batches/*summary*.batch")))
    assert Recording(tmp_path).sql("SELECT count() AS windows FROM health") == [{"windows": windows}]


def test_record_sees_its_command_from_birth_and_reports_its_failure(tmp_path):
    script = 'echo $$; exit "${OPENBLAS_NUM_THREADS-3}"'  # `record` sets that for itself only
    unset = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    done = stallscope("record", "--store", tmp_path / "store", "--", "sh", "-c", script, status=1, env=unset)
    assert "exited with status 3; the recording is kept" in done.stderr
    causes = Recording(tmp_path / "store").sql(
        f"""SELECT argMin(began, time) AS first, argMax(ended, time) AS last
        FROM thread_intervals WHERE tid = {int(done.stdout)}"""
    )
    assert causes == [{"first": "fork", "last": "exit"}]


def test_record_refuses_a_bad_store_before_it_runs_its_command(tmp_path):
    (tmp_path / "file").touch()
    done = stallscope("record", "--store", tmp_path / "file", "--", "echo", "ran", status=1)
    assert "is not a directory" in done.stderr and not done.stdout


def test_live_prints_its_report_at_ctrl_c():
    with spinning("victim") as victim, spinning("hog") as hog:
        daemon = Daemon(
            "thieves", "--pid", victim.pid, "--live", "10m", "--format", "json", stdout=subprocess.PIPE
        )
        daemon.wait_for("Tracing")
        switches = lambda: int(Path(f"/proc/{hog.pid}/schedstat").read_text().split()[2])  # noqa: E731
        enough = switches() + 50
        wait_until(lambda: switches() > enough, "the hog to take its turns")
        assert "chdb" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
        daemon.stop(signal.SIGINT)
    with daemon.process.stdout as output:
        assert json.load(output)["thieves"][0]["pid"] == hog.pid


def test_doctor_tries_every_probe():
    probes = {
        row["name"]: row for row in json.loads(stallscope("doctor", "--format", "json").stdout)["probes"]
    }
    assert all(probes[name]["available"] for name in probes.keys() - {"rds"})
    assert probes["rds"]["available"] or "modprobe rds" in probes["rds"]["fix"]


@pytest.mark.parametrize(
    ("wrapper", "cause", "fix"),
    [
        ("setpriv --bounding-set=-sys_admin,-bpf,-perfmon", "Tracing needs root", "CAP_BPF"),
        (f"env STALLSCOPE_BCC_PYTHON={sys.executable}", "No Python here can import bcc", "python3-bpfcc"),
        (
            "unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf && exec \"$@\"' sh",
            "has no BTF",
            "CONFIG_DEBUG_INFO_BTF",
        ),
    ],
)
def test_what_is_missing_is_named_with_its_fix(tmp_path, wrapper, cause, fix):
    for command in (f"collect --output {tmp_path} --duration 1s", "doctor --format json"):
        done = subprocess.run(
            f"{wrapper} {sys.executable} -m stallscope {command}", shell=True, capture_output=True, text=True
        )
        assert done.returncode == 1 and "Traceback" not in done.stderr
        assert cause in done.stdout + done.stderr and fix in done.stdout + done.stderr
