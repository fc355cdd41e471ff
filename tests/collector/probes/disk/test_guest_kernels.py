import json
import shlex
import shutil
from pathlib import Path

import pytest

from tests.collector.probes.disk.ground_truth import WORKLOADS, WRITEBACK, check_writeback, totals
from tests.collector.probes.disk.workloads import BLOCK, BLOCKS, FILE_BYTES
from tests.guest.lab import DISK
from tests.tracing import on_oldest_kernel

pytestmark = [pytest.mark.guest, on_oldest_kernel]

NAME = Path(DISK).name
MOUNTED = "/tmp/disk"
RAW = ("durable", "backwards", "gaps")
SCRIPT = f"""
    set -e
    scheduler=/sys/block/{NAME}/queue/scheduler
    before=$(sed 's/.*\\[\\(.*\\)].*/\\1/' $scheduler)
    trap 'echo $before >$scheduler' EXIT
    echo mq-deadline >$scheduler
    {shlex.join([*WORKLOADS, DISK, *RAW])}
    modprobe -a crc32c_generic ext4
    mkfs.ext4 -qF -b 4096 -E nodiscard,lazy_itable_init=0,lazy_journal_init=1 {DISK} 32M >/dev/null
    mkdir -p {MOUNTED}
    mount -t ext4 {DISK} {MOUNTED}
    trap 'echo $before >$scheduler; umount {MOUNTED}' EXIT
    {shlex.join([*WORKLOADS, MOUNTED, *WRITEBACK])}
"""
# The shell's counters take in those of the child that it has waited for.
FIO = f"""
    fio --name=job --thread --filename={DISK} --size=1M --bs=4k --direct=1 --output-format=json "$@" &
    wait $! && echo "pid: $!" >&2 && cat /proc/$$/io >&2
"""
JOBS = {"write": ["--rw=write"], "read": ["--rw=randread", "--ioengine=libaio", "--iodepth=16"]}


def kernels_counters(guest):
    lines = map(str.split, guest.run(["cat", "/proc/diskstats"]).stdout.splitlines())
    fields = next([int(field) for field in line[3:]] for line in lines if line[2] == NAME)
    return {
        "count": fields[0] + fields[4] + fields[11],
        "read": fields[2] * 512,
        "written": fields[6] * 512,
        "flight": (fields[3] + fields[7] + fields[14]) * 10**6,
    }


def test_every_request_is_counted_once_and_for_its_owner(traced_guest):
    guest, on_disk = traced_guest.guest, f"device = '{NAME}'"
    traced_guest.wait_until_on_time()
    earlier, before = totals(traced_guest.recording(), on_disk), kernels_counters(guest)
    raw, pids = map(json.loads, guest.run(SCRIPT).stdout.splitlines())
    counted = {name: value - before[name] for name, value in kernels_counters(guest).items()}
    recording = traced_guest.recording()
    found = {
        name: value - earlier[name] for name, value in totals(recording, on_disk).items() if name in counted
    }
    # The kernel starts a merged request's clock with the oldest of its parts.
    assert found.pop("flight") == pytest.approx(counted.pop("flight"), rel=0.3)
    assert found == counted
    assert totals(recording, f"{on_disk} AND pid IS NULL")["count"] == 0
    for name in RAW:
        writer = totals(recording, f"pid = {raw[name]}")
        assert (writer["comms"], writer["written"]) == ([name], BLOCKS * BLOCK)
        assert writer["count"] >= BLOCKS if name == "durable" else writer["count"] < BLOCKS / 2
    check_writeback(recording, pids)
    journal = totals(recording, f"comm LIKE 'jbd2/{NAME}%'")
    assert journal["kernel"] and journal["written"] > 0
    assert totals(recording, f"pid = {pids['flusher']}")["written"] < FILE_BYTES / 4


def test_direct_io_is_what_fio_and_the_kernel_count(traced_guest):
    if not shutil.which("fio"):
        pytest.skip("needs fio")
    runs = {way: traced_guest.guest.run(["sh", "-c", FIO, "sh", *options]) for way, options in JOBS.items()}
    recording = traced_guest.recording()
    for way, run in runs.items():
        job = json.loads(run.stdout)["jobs"][0][way]
        counters = {
            name: int(value) for name, value in (line.split(": ") for line in run.stderr.splitlines())
        }
        found = totals(recording, f"pid = {counters['pid']}")
        assert [found[name] for name in ("comms", "cgroups", "devices", "kernel")] == [
            ["fio"],
            ["/"],
            [NAME],
            False,
        ]
        assert found["written"] == counters["write_bytes"] == (job["io_bytes"] if way == "write" else 0)
        # The kernel also counts the reading of fio's own files, which are on no disk.
        assert found["read"] == (job["io_bytes"] if way == "read" else 0) <= counters["read_bytes"]
        merged = 0.2 if way == "read" else 0
        assert found["count"] == pytest.approx(job["total_ios"], rel=merged)
        assert 0 < found["longest"] < found["flight"] < job["lat_ns"]["mean"] * job["total_ios"]
