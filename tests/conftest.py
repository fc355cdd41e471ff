import os
import sys

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.disks import NoSmallDisk, small_disk
from tests.guest.lab import KERNELS, Guest
from tests.tracing import TracedGuest, can_trace, thorough

settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Tests may read the memory of the processes that they start, and of no others. Guests do not inherit this.
os.environ["STALLSCOPE_INSPECT"] = f"pid:{os.getpid()}"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or numpy starts spinning threads in each helper
os.environ["STALLSCOPE_PROBE_CACHE"] = os.path.join(sys.prefix, "probes")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Each kernel's shared guest boots once, after all other tests, and one that spoils it is its last."""

    def turn(item):
        kernel = getattr(item, "callspec", None) and item.callspec.params.get("traced_guest")
        return kernel or "", item.get_closest_marker("spoils_guest") is not None

    yield
    items.sort(key=turn)


def pytest_runtest_setup(item):
    if item.get_closest_marker("kernel") and not can_trace():
        pytest.skip("needs root and a kernel with BTF")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    needs_the_real_thing = any(map(item.get_closest_marker, ("kernel", "guest", "browser")))
    if report.skipped and needs_the_real_thing and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI may not skip this test: {report.longrepr[2]}"
    return report


@pytest.fixture
def disk(tmp_path):
    try:
        with small_disk(tmp_path / "disk", 2**20) as path:
            yield path
    except NoSmallDisk as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session", params=[KERNELS[0], *thorough(*KERNELS[1:])])
def traced_guest(request, tmp_path_factory):
    """One boot and one collector for each kernel, shared by every test that can share them."""
    directory = tmp_path_factory.mktemp("guest")
    cpus = int(os.environ.get("GUEST_CPUS", "2"))
    hardware = {"disk_mb": 128, "cpus": cpus, "maxcpus": cpus + 1}
    with Guest(kernel=request.param, share=[directory], own_time=True, **hardware) as guest:
        yield TracedGuest(guest, directory)
