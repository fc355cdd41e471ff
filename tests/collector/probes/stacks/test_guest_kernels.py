import json
import shlex

import pytest

from tests.collector.probes.stacks import ground_truth
from tests.collector.probes.stacks.ground_truth import WORKLOADS
from tests.guest.lab import DISK
from tests.tracing import on_oldest_kernel

pytestmark = [pytest.mark.guest, on_oldest_kernel]

MOUNTED = "/tmp/stacks"
SCRIPT = f"""
    before=$(cat /proc/sys/kernel/kptr_restrict)
    trap 'echo $before >/proc/sys/kernel/kptr_restrict; umount {MOUNTED}' EXIT
    echo 2 >/proc/sys/kernel/kptr_restrict
    modprobe -a crc32c_generic ext4
    mkfs.ext4 -qF -E nodiscard,lazy_journal_init=1 {DISK} 16M >/dev/null
    mkdir -p {MOUNTED}
    mount -t ext4 {DISK} {MOUNTED}
    {shlex.join(WORKLOADS)} {MOUNTED} appender once syncer
"""


def test_stacks_in_a_module_loaded_late_with_addresses_hidden(traced_guest):
    voluntary = json.loads(traced_guest.guest.run(SCRIPT).stdout)
    recording = traced_guest.recording()
    ground_truth.check_counts(recording, voluntary)
    ground_truth.check_sleeps_after_io_submit(recording)
    ground_truth.check_all_blocked_time_is_there(recording)
    report = recording.report("stacks", "--comm", "syncer", "--syscall", "fsync", "--offsets")
    journal = next(row for row in report["stacks"] if row["reason"] == "journal")
    modules = {frame.partition("+0x")[0]: frame.partition(" ")[2] for frame in journal["frames"]}
    assert (modules["__schedule"], modules["ext4_sync_file"]) == ("", "[ext4]")
    assert "[unknown]" not in modules
