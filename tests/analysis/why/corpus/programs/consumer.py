"""Usage: consumer.py PAUSE. Reads lines, but stops for PAUSE seconds once. Prints its longest wait."""

import sys
import time

longest, last = 0, None
for number, _ in enumerate(sys.stdin.buffer):
    if last:
        longest = max(longest, time.monotonic() - last)
    if number == 150:
        time.sleep(float(sys.argv[1]))
    last = time.monotonic()
print(longest)
