import json
import textwrap

import pytest

from tests.collector.ground_truth import WORKLOADS, check_contention, check_invariants, check_lifecycle

pytestmark = pytest.mark.guest

SPIN = "timeout {} sh -c 'printf {} >/proc/$$/comm; while :; do :; done' || true"


def test_times_counts_and_lifecycles_match_the_kernels_own(traced_guest):
    truth = {
        name: json.loads(traced_guest.guest.run([*WORKLOADS, name]).stdout)
        for name in ("contend_apart", "lifecycle")
    }
    recording = traced_guest.recording()
    check_contention(recording, truth["contend_apart"])
    check_lifecycle(recording, truth["lifecycle"])
    check_invariants(recording)


def test_a_cpu_plugged_in_later_and_a_cgroup_that_is_gone(traced_guest):
    script = f"""
        echo 1 >/sys/devices/system/cpu/cpu2/online
        mkdir /sys/fs/cgroup/brief.scope
        (echo 0 >/sys/fs/cgroup/brief.scope/cgroup.procs; taskset -c 2 {SPIN.format(0.5, "plugged")})
        rmdir /sys/fs/cgroup/brief.scope
        echo 0 >/sys/devices/system/cpu/cpu2/online
    """
    traced_guest.guest.run("set -e" + textwrap.dedent(script))
    rows = traced_guest.recording().sql(
        """SELECT cpu, cgroup, sum(duration_ns) > 100e6 AS ran, countIf(state = 'unknown') AS unknown
        FROM thread_intervals WHERE comm = 'plugged' GROUP BY ALL"""
    )
    assert rows == [{"cpu": 2, "cgroup": "/brief.scope", "ran": 1, "unknown": 0}]
