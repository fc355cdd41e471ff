"""Other architectures, kernels and releases of Debian."""

import json
import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.deploy import hosts
from tests.guest import installed
from tests.guest.lab import Guest
from tests.tracing import TracedGuest, thorough

pytestmark = [pytest.mark.guest, pytest.mark.timeout(1500)]

# A kernel, the root if it is not the host's, and the probes that cannot run.
HOSTS = {
    "arm64-6.1": ("6.1", installed.arm64, {"requests"}),
    "arm64-6.12": ("6.12", installed.arm64, ()),
    "real-time-6.1": ("6.1-rt", None, ()),
    "real-time-6.12": ("6.12-rt", None, ()),
    "newest": ("newest", None, ()),
    "sched_ext": ("newest", None, ()),
    "trixie": ("6.12", installed.trixie, ()),
}


@contextmanager
def booted(name, folder):
    kernel, make_root, _ = HOSTS[name]
    root, arch = make_root and make_root(folder), "arm64" if name.startswith("arm64") else "amd64"
    (folder / "shared").mkdir()
    hardware = {"arch": arch, "root": root, "share": [folder / "shared"], "own_time": True}
    with Guest(kernel, compiles=name == "trixie", **hardware) as guest:
        if name == "sched_ext":
            guest.start(["python", Path(__file__).with_name("fifo_scheduler.py")]).wait_for_line("^enabled")
        yield guest, hosts.build_shop(folder / "shared", arch)
    if root:
        root.unlink()


@pytest.fixture(scope="module", params=["arm64-6.1", *thorough(*list(HOSTS)[1:])])
def traced(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    with booted(request.param, folder) as (guest, shop):
        collecting = TracedGuest(guest, folder / "shared", without=HOSTS[request.param][2])
        truth = hosts.play(guest, shop, collecting.wait_until_on_time)
        log, recording = collecting.collector.stderr, collecting.recording()
        if request.param == "sched_ext":  # the kernel takes over again from a scheduler that misbehaves
            assert guest.run("cat /sys/kernel/sched_ext/state").stdout == "enabled\n"
        return SimpleNamespace(name=request.param, recording=recording, truth=truth, log=log)


@pytest.mark.parametrize("check", hosts.CHECKS)
def test_a_supported_host(traced, check):
    if (traced.name, check) == (
        "sched_ext",
        hosts.quota,
    ):  # the scheduler is left to enforce one, and this does not
        causes = traced.recording.report("why", "--pid", traced.truth["throttle"]["pid"])["causes"]
        assert traced.truth["throttle"]["throttled_ns"] == 0 and "throttled" not in {
            row["kind"] for row in causes
        }
    else:
        check(traced.recording, traced.truth)


def test_interrupts_threads_run_only_on_a_real_time_kernel(traced):
    woken = "SELECT count() AS n FROM thread_intervals WHERE comm LIKE 'irq/%' AND began = 'wakeup'"
    assert (traced.recording.sql(woken)[0]["n"] > 0) == traced.name.startswith("real-time")


def test_only_arm64_before_linux_6_4_is_said_to_lack_fentry(traced):
    said = re.search("requests probe is unavailable: .*fentry.*arm64 has from Linux 6.4", traced.log)
    assert bool(said) == (traced.name == "arm64-6.1")


@pytest.mark.thorough
def test_doctor_says_why_linux_5_10_and_a_cpu_without_avx2_are_too_old():
    with Guest("5.10") as guest:
        done = guest.run(["stallscope", "doctor", "--format", "json"], check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    for row in json.loads(done.stdout)["probes"]:
        assert not row["available"] and "has no BPF atomics" in row["reason"] and "Linux 5.15" in row["fix"]
    assert "AVX2" in json.loads(done.stdout)["programs"][0]["reason"]
