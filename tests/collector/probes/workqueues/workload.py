"""Real work items. `churn` is safe anywhere; `stall` runs a real-time hog, so it is only for guests."""

import os
import sys
import time
from pathlib import Path

UNBOUND_CPUS = Path("/sys/devices/virtual/workqueue/cpumask")
HOG_SECONDS = 0.8


def churn(count):
    """Each byte written to a terminal queues flush_to_ldisc, which must run before it can be read."""
    master, terminal = os.openpty()
    for _ in range(count):
        os.write(terminal, b"x")
        os.read(master, 1)


def stall():
    """Hogs CPU 1 across a window's edge, over a bound item and over an unbound one that is then cancelled."""
    mask = UNBOUND_CPUS.read_text()
    master, terminal = os.openpty()
    os.sched_setaffinity(0, {0})
    # The collector has only this CPU left, and would hold us up until the window's edge had passed.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
    hogging, say_hogging = os.pipe()
    UNBOUND_CPUS.write_text("2")
    try:
        time.sleep((0.5 - time.time()) % 1)
        if not (hog := os.fork()):
            Path("/proc/self/comm").write_text("wq-hog")
            os.close(master)  # or the terminal would stay open, and its item pending
            os.close(terminal)
            os.sched_setaffinity(0, {1})
            os.write(say_hogging, b"x")
            until = time.monotonic() + HOG_SECONDS
            while time.monotonic() < until:
                pass
            os._exit(0)
        os.read(hogging, 1)
        queued = time.monotonic_ns()
        os.write(terminal, b"x")
        os.close(master)
        os.close(terminal)
        print(time.monotonic_ns() - queued, file=sys.stderr)  # the longest that the item can have waited
        Path("/proc/sys/vm/stat_refresh").write_text("1")  # queues an item on every CPU, and waits
        os.waitpid(hog, 0)
    finally:
        UNBOUND_CPUS.write_text(mask)
    print(hog)


if __name__ == "__main__":
    stall() if sys.argv[1] == "stall" else churn(int(sys.argv[2]))
