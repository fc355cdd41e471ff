import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tracing import WITH_TRACEFS, tracing

WORKLOAD = str(Path(__file__).with_name("workload.py"))
ITEMS = 20_000


@pytest.mark.kernel
@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
def test_counts_match_perf_stat(tmp_path):
    """Both count only the workload's function, since perf starts later and the host has its own work."""
    symbols = (line.split() for line in Path("/proc/kallsyms").read_text().splitlines())
    address = next(fields[0] for fields in symbols if fields[2] == "flush_to_ldisc")
    counted = " ".join(
        f"-e workqueue:workqueue_{name} --filter 'function == 0x{address}'"
        for name in ("queue_work", "execute_start", "execute_end")
    )
    perf = f"perf stat -a -x, -o {tmp_path}/perf {counted} -- {sys.executable} {WORKLOAD} churn {ITEMS}"
    with tracing(tmp_path) as recording:
        subprocess.run([*WITH_TRACEFS, "sh", "-c", perf], check=True)
    lines = (tmp_path / "perf").read_text().splitlines()
    queued, started, ended = (int(line.split(",")[0]) for line in lines if "workqueue:" in line)

    (ours,) = recording.sql(
        """SELECT sum(queued) AS all_queued, sum(started) AS all_started,
               sum(arraySum(`runs.count`)) AS ended, sum(arraySum(`waits.count`)) AS matched
           FROM work_windows WHERE function = 'flush_to_ldisc'"""
    )
    assert queued > ITEMS / 2
    expected = {"all_queued": queued, "all_started": started, "ended": ended, "matched": started}
    assert {name: ours[name] for name in expected} == pytest.approx(expected, rel=0.01)


@pytest.mark.guest
def test_a_real_stall_names_its_hog_and_a_cancelled_item_does_not_stay_pending(traced_guest):
    guest = traced_guest.guest
    traced_guest.wait_until_on_time()  # to find the item pending at the window's edge
    since = guest.run(["date", "+%s"]).stdout.strip()
    done = guest.run([sys.executable, WORKLOAD, "stall"])
    hog, cancelled_within_ns = int(done.stdout), int(done.stderr)
    traced_guest.wait_for_windows(2)  # a cancellation is believed at the second question, and shows after it
    recording = traced_guest.recording()

    stalls = recording.report("workqueues", "--stalls", "--since", since, "--top", "0")["stalls"]
    stall = next(row for row in stalls if (row["function"], row["pool"]) == ("refresh_vm_stats", "cpu1"))
    assert (stall["state"], stall["thief"], stall["thief_pid"]) == ("finished", "wq-hog", hog)
    # The item is truly pending until the terminal has closed, and no longer.
    for row in (row for row in stalls if row["function"] == "flush_to_ldisc"):
        assert row["state"] == "cancelled" and row["wait_ns"] <= cancelled_within_ns, row
    (found,) = recording.sql(
        """SELECT (SELECT count() FROM work_stalls WHERE function = 'refresh_vm_stats'
               AND outcome = 'pending') AS pending,
           (SELECT count() FROM work_items WHERE function = 'flush_to_ldisc' AND outcome = 'cancelled')
               AS cancelled"""
    )
    assert found["pending"] and found["cancelled"]
