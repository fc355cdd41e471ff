"""Usage: starved_job.py CPU. Prints the pid of an idle child, and then works for 3 s at nice 10 on CPU.

At the end it wakes the child, and prints the share of the CPU that it got.
"""

import multiprocessing
import os
import sys
import time

processes = multiprocessing.get_context("fork")
wake = processes.Semaphore(0)
idler = processes.Process(target=wake.acquire)
idler.start()
print(idler.pid)

os.sched_setaffinity(0, [int(sys.argv[1])])
os.nice(10)
started, used = time.monotonic(), time.process_time()
while time.monotonic() < started + 3:
    pass
share = (time.process_time() - used) / (time.monotonic() - started)
wake.release()
os.write(1, f"{share}\n".encode())
idler.join()
