"""Usage: producer.py SECONDS. Computes and writes a record every 10 ms. Logs its longest write."""

import os
import sys
import time

longest, end = 0, time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    record = os.urandom(1024).hex().encode()
    computed = time.thread_time() + 0.0005
    while time.thread_time() < computed:
        pass
    started = time.monotonic()
    os.write(1, record + b"\n")
    longest = max(longest, time.monotonic() - started)
    time.sleep(0.01)
print(longest, file=sys.stderr)
