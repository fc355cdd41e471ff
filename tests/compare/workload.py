"""A service that works a little every few milliseconds on one CPU, and a hog that may join it there.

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


def start(name, work, end):
    if pid := os.fork():
        return pid
    ctypes.CDLL(None).prctl(15, name.encode())
    work(end)
    os._exit(0)


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.nice(-20)  # so that whatever else the machine is doing takes little from either
    end = time.monotonic() + float(sys.argv[1])
    pids = [start("ledger", serve, end), *(start("backup.sh", hog, end) for _ in sys.argv[2:] * 2)]
    for pid in pids:
        os.waitpid(pid, 0)
