"""As Kitchen.java, with ThreadPoolExecutor, whose threads all have the process's name."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(5) as cooks, ThreadPoolExecutor(3) as waiters:
    for pool, size in ((cooks, 5), (waiters, 3)):  # it starts a thread only when none is free
        list(pool.map(lambda barrier: barrier.wait(), [threading.Barrier(size)] * size))
    for order in sys.stdin:
        if order == "full\n":
            threading.Timer(1.2, (oven := threading.Event()).set).start()
            list(cooks.map(lambda oven: oven.wait(), [oven] * 8))
        for _ in range(20):
            cooks.submit(time.sleep, 0.01)
            waiters.submit(time.sleep, 0.01)
            time.sleep(0.04)
        print(order, end="", flush=True)
