"""Usage: validator.py TEXT. One thread validates TEXT twice, while another has work every 10 ms.

Prints the worker's tid, the validator's, and the worker's longest round in seconds.
"""

import re
import sys
import threading
import time

longest = 0


def validate():
    for _ in range(2):
        time.sleep(1)
        re.fullmatch(r"(\w+\s?)+", sys.argv[1])
    time.sleep(0.5)


def work():
    global longest
    while validator.is_alive():
        started = time.monotonic()
        time.sleep(0.01)
        sum(range(5000))
        longest = max(longest, time.monotonic() - started)


validator, worker = threading.Thread(target=validate), threading.Thread(target=work)
validator.start()
worker.start()
worker.join()
print(worker.native_id, validator.native_id, longest)
