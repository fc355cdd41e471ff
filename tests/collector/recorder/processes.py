"""A workload, and what /proc says about processes."""

import subprocess
import sys
from pathlib import Path

from tests.collector.workloads import counters_at_exit

SPIN = """import ctypes, os, sys, time
ctypes.CDLL(None).prctl(15, sys.argv[1].encode())
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end: pass"""


def contend(seconds):
    """The kernel's counters for two spinners that shared a CPU."""
    names = ("victim", "hog")
    spinners = [subprocess.Popen([sys.executable, "-Sc", SPIN, name, str(seconds)]) for name in names]
    found = [counters_at_exit(spinner.pid) for spinner in spinners]
    for spinner in spinners:
        spinner.wait()
    return found


def status(pid, task=None):
    lines = Path(f"/proc/{pid}/task/{task or pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def children(pid):
    found = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True)
    return [int(word) for word in found.stdout.split()]
