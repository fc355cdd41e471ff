"""What every supported kind of host must get right. Each function plays a scene, or checks its recording."""

import json
import subprocess

import pytest

from stallscope.store import open_store
from tests.collector import ground_truth
from tests.collector.probes.user_stacks import answers
from tests.collector.probes.user_stacks.builds import OPTIMIZED, PROGRAMS

COMPILERS = {"amd64": "gcc", "arm64": "aarch64-linux-gnu-gcc"}


def build_shop(folder, arch="amd64"):
    command = [COMPILERS[arch], *OPTIMIZED.split(), PROGRAMS / "shop.c", "-o", folder / "shop"]
    subprocess.run(command, check=True)
    return folder / "shop"


def play(guest, shop, wait_until_on_time):
    truth = {}
    for name in ("contend_apart", "lifecycle", "starve", "throttle"):
        wait_until_on_time()
        truth[name] = json.loads(guest.run(["python3", "-I", "-S", ground_truth.WORKLOADS[1], name]).stdout)
    # Another user's, and in a folder that a hardened unit does not see.
    guest.run(["install", "-D", shop, "/home/shop/shop"])
    for how in ("nap", "compute"):
        wait_until_on_time()
        said = guest.run(["setpriv", "--reuid", 4321, "/home/shop/shop", how, 1000, 1]).stdout
        truth[how] = tuple(map(int, said.split()))
    return truth


def kernels_counters(recording, truth):
    ground_truth.check_contention(recording, truth["contend_apart"])
    ground_truth.check_lifecycle(recording, truth["lifecycle"])
    ground_truth.check_invariants(recording)


def hog(recording, truth):
    (verdict,) = recording.report("why", "--pid", truth["starve"]["victim"])["verdict"]
    assert (verdict["name"], verdict["culprit_pid"]) == ("glutton", truth["starve"]["hog"]), verdict["text"]


def quota(recording, truth):
    first = recording.report("why", "--pid", truth["throttle"]["pid"])["causes"][0]
    assert first["kind"] == "throttled"
    assert first["ns"] == pytest.approx(truth["throttle"]["throttled_ns"], rel=0.05)


def lock_holder(recording, truth):
    with open_store(str(recording.store)) as store:
        for how, doing in (("nap", "sleeping on a timer"), ("compute", "computing")):
            waiter, holder = truth[how]
            answers.check_shop(answers.verdict(store, tids=[waiter]), holder, doing)


CHECKS = (kernels_counters, hog, quota, lock_holder)
