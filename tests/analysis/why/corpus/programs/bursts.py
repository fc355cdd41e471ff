"""Usage: bursts.py LENGTH PERIOD. Computes for LENGTH seconds in every PERIOD."""

import sys
import time

length, period = map(float, sys.argv[1:])
while True:
    end = time.monotonic() + length
    while time.monotonic() < end:
        pass
    time.sleep(period - length)
