"""One workload under stallscope and `perf sched record` at once."""

import json
import re
import shutil
import subprocess

import pytest

from tests.collector.ground_truth import WORKLOADS
from tests.tracing import WITH_TRACEFS, stallscope, tracing

pytestmark = pytest.mark.kernel


def perfs_own(timehist, tid):
    """The thread's ns on a CPU and waiting for one. It never sleeps, so all its absences are waits."""
    stays = re.findall(rf"^ *[\d.]+ \[\d+\] +.*\[{tid}\] +([\d.]+) +([\d.]+) +([\d.]+)", timehist, re.M)
    absent, delay, run = ([float(ms) * 1e6 for ms in column] for column in zip(*stays, strict=True))
    return sum(run), sum(absent[1:]) + delay[0]


def test_live_and_imported_times_are_perfs_within_one_percent(tmp_path):
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    data, text = tmp_path / "perf.data", tmp_path / "perf.txt"
    with tracing(tmp_path, "--host", "live", "--probes", "sched,irq") as recording:
        record = ["perf", "sched", "record", "-q", "-m", "4096", "-o", data, "--", *WORKLOADS, "contend"]
        truth = json.loads(subprocess.check_output([*WITH_TRACEFS, *record]))
    text.write_bytes(subprocess.check_output(["perf", "script", "--ns", "--show-lost-events", "-i", data]))
    stallscope("import", text, "--host", "imported", "--store", recording.store)
    timehist = subprocess.check_output(["perf", "sched", "timehist", "-i", data], text=True, errors="replace")

    pids = tuple(truth[name]["pid"] for name in ("victim", "hog"))
    rows = recording.sql(
        f"""SELECT host, tid, sum(run_ns + ifNull(irq_ns, 0)) AS run, sum(wait_ns) AS wait
            FROM thread_time WHERE tid IN {pids} GROUP BY host, tid"""
    )
    assert len(rows) == 4
    for row in rows:
        run, wait = perfs_own(timehist, row["tid"])
        assert row["run"] == pytest.approx(run, rel=0.01)
        assert row["wait"] == pytest.approx(wait, rel=0.01)
