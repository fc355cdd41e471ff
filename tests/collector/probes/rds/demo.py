"""The workload of `stallscope demo --rds`: `python -m tests.collector.probes.rds.demo STORE`.

Prints the range that the traffic ran in, in epoch seconds.
"""

import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.collector.probes.rds.cluster import cluster, ready, traffic
from tests.guest.lab import GuestError


def say(message):
    print(message, file=sys.stderr, flush=True)


def play(store):
    say("Booting two guests with RDS over soft-RoCE. The first time, this fetches two Debian kernels")
    with tempfile.TemporaryDirectory() as directory, cluster(Path(directory), store, rdma=True) as nodes:
        a, b = nodes.pair.guests
        ready([traffic(guest, "receive", local=guest.addresses[0]) for guest in (a, b)])
        senders = [
            traffic(a, "send", local=a.addresses[0], peer=b.addresses[0], tos=[0, 4], rate=30, size=1024),
            traffic(b, "send", local=b.addresses[0], peer=a.addresses[0], tos=0, rate=10),
        ]
        ready(senders)
        with nodes.period("traffic"):
            for message, change, seconds in (
                ("Healthy traffic", None, 15),
                ("Delaying the link by 200 ms each way", lambda: nodes.pair.slow_link(delay_ms=200), 8),
                ("Healthy again", nodes.pair.link_up, 8),
                ("Cutting the link", nodes.pair.link_down, 10),
                ("Healthy again", nodes.pair.link_up, 10),
            ):
                say(f"{time.strftime('%H:%M:%S')} {message}, for {seconds} s")
                if change:
                    change()
                time.sleep(seconds)
        for sender in senders:
            sender.signal(signal.SIGTERM)
    print(*map(int, nodes.periods["traffic"]))


if __name__ == "__main__":
    try:
        play(sys.argv[1])
    except (GuestError, AssertionError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(1)
