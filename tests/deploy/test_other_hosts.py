"""Other architectures, kernels and releases of Debian."""

import json
from contextlib import contextmanager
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
}


@contextmanager
def booted(name, folder):
    kernel, make_root, _ = HOSTS[name]
    root, arch = make_root and make_root(folder), "arm64" if name.startswith("arm64") else "amd64"
    (folder / "shared").mkdir()
    with Guest(kernel, arch=arch, root=root, share=[folder / "shared"], own_time=True) as guest:
        yield guest, hosts.build_shop(folder / "shared", arch)
    if root:
        root.unlink()


@pytest.fixture(scope="module", params=["arm64-6.1", *thorough(*list(HOSTS)[1:])])
def traced(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    with booted(request.param, folder) as (guest, shop):
        collecting = TracedGuest(guest, folder / "shared", without=HOSTS[request.param][2])
        truth = hosts.play(guest, shop, collecting.wait_until_on_time)
        return SimpleNamespace(recording=collecting.recording(), truth=truth, log=collecting.collector.stderr)


@pytest.mark.parametrize("check", hosts.CHECKS)
def test_a_supported_host(traced, check):
    check(traced.recording, traced.truth)


@pytest.mark.parametrize("traced", ["arm64-6.1"], indirect=True)
def test_arm64_before_fentry_says_that_this_is_what_it_lacks(traced):
    assert (
        "requests probe is unavailable: The kernel cannot attach BPF to its functions (fentry)" in traced.log
    )
    assert "arm64 has from Linux 6.4" in traced.log


@pytest.mark.thorough
def test_doctor_says_why_linux_5_10_is_too_old():
    with Guest("5.10") as guest:
        done = guest.run(["stallscope", "doctor", "--format", "json"], check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    for row in json.loads(done.stdout)["probes"]:
        assert not row["available"] and "has no BPF atomics" in row["reason"] and "Linux 5.15" in row["fix"]
