"""A priority inversion on a real priority-inheritance mutex. Prints the two threads' ids as JSON.

`owner` (nice 10) holds the mutex until `waiter` has lent it a priority: nice 0, or with --real-time FIFO 10.
"""

import ctypes
import json
import os
import sys
import threading
import time
from pathlib import Path

PTHREAD_PRIO_INHERIT = 1
libc = ctypes.CDLL(None)
mutex, attributes = (ctypes.c_long * 16)(), (ctypes.c_long * 16)()
locked, tids = threading.Event(), {}


def become(name):
    tids[name] = threading.get_native_id()
    Path("/proc/thread-self/comm").write_text(name)


def priority():
    return Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()[15]


def owner():
    become("owner")
    os.setpriority(os.PRIO_PROCESS, tids["owner"], 10)
    own = priority()
    assert libc.pthread_mutex_lock(mutex) == 0
    locked.set()
    while priority() == own:
        time.sleep(0.002)
    time.sleep(0.02)
    libc.pthread_mutex_unlock(mutex)


def waiter():
    become("waiter")
    os.setpriority(os.PRIO_PROCESS, tids["waiter"], 0)
    if "--real-time" in sys.argv:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(10))
    locked.wait()
    assert libc.pthread_mutex_lock(mutex) == 0
    libc.pthread_mutex_unlock(mutex)


if __name__ == "__main__":
    libc.pthread_mutexattr_init(attributes)
    assert libc.pthread_mutexattr_setprotocol(attributes, PTHREAD_PRIO_INHERIT) == 0
    assert libc.pthread_mutex_init(mutex, attributes) == 0
    threads = [threading.Thread(target=role) for role in (owner, waiter)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(json.dumps(tids))
