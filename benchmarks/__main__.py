"""Runs the benchmarks one after another. They need root, and a machine that is doing nothing else."""

import argparse
import subprocess
import sys
from pathlib import Path

QUICK = [
    "overhead",
    "services",
    "quiet_record",
    "extremes",
    "probe_costs",
    "wait_probes",
    "sizes",
    "large_host",
    "ingest detail",
    "import_speed",
    "runaway",
    "timeline",
]
LONG = [
    "ingest fleet",
    "churn",
    "faults",
    "false_stalls",
    "user_stacks",
    "rds",
    "history --keep /var/tmp/stallscope-history",
    "web",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="leave out the eight that take 10 minutes or more")
arguments = parser.parse_args()
here = Path(__file__).parent
subprocess.run(
    [here.parent / "deploy/install", "test", *(here / "packages.txt").read_text().split()], check=True
)
failed = []
for benchmark in QUICK if arguments.quick else QUICK + LONG:
    print(f"\n$ python -m benchmarks.{benchmark}", flush=True)
    if subprocess.run([sys.executable, "-m", *f"benchmarks.{benchmark}".split()]).returncode:
        failed.append(benchmark)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
