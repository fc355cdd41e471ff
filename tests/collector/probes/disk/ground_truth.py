"""What must hold of the workloads on every kernel."""

import sys

from tests.collector.probes.disk import workloads
from tests.collector.probes.disk.workloads import FILE_BYTES

WORKLOADS = [sys.executable, "-IS", workloads.__file__]
WRITERS = ("flushed", "synced", "mapped")
WRITEBACK = (*WRITERS, "bystander", "flusher")


def totals(recording, condition):
    (row,) = recording.sql(
        "SELECT groupUniqArray(comm) AS comms, groupUniqArray(cgroup) AS cgroups, "
        "groupUniqArray(device) AS devices, max(kernel_thread) AS kernel, sum(requests) AS count, "
        "sum(bytes - written_bytes) AS read, sum(written_bytes) AS written, sum(flight_ns) AS flight, "
        f"max(longest_ns) AS longest FROM disk_time WHERE {condition}"
    )
    return row


def check_writeback(recording, pids):
    for name in WRITERS:
        writer = totals(recording, f"pid = {pids[name]}")
        assert (writer["comms"], writer["kernel"], writer["written"]) == ([name], False, FILE_BYTES)
    assert totals(recording, f"pid = {pids['bystander']}")["written"] < FILE_BYTES / 4
