"""A service of two processes that share one CPU, and a hog of two that may join it there.

`python workload.py SECONDS [hog]`. Standard library only.
"""

import ctypes
import os
import sys
import time


def serve(end):
    while time.monotonic() < end:
        done = time.thread_time() + 0.02
        while time.thread_time() < done:
            pass
        time.sleep(0.01)


def hog(end):
    while time.monotonic() < end:
        pass


def outweigh_the_machine():
    """The hosts are alike only if whatever else runs here takes little from the workload."""
    os.nice(-20)
    if os.path.exists("/proc/self/autogroup"):  # then a nice value counts only within its session
        os.setsid()
        with open("/proc/self/autogroup", "w") as own_session:
            own_session.write("-20")


def start(name, work, end):
    if pid := os.fork():
        return pid
    ctypes.CDLL(None).prctl(15, name.encode())
    work(end)
    os._exit(0)


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    outweigh_the_machine()
    end = time.monotonic() + float(sys.argv[1])
    programs = [("ledger", serve), *(("backup.sh", hog) for _ in sys.argv[2:])]
    pids = [start(name, work, end) for name, work in programs * 2]
    for pid in pids:
        os.waitpid(pid, 0)
