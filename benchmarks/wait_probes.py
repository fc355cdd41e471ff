"""What the waits, requests and disk probes take from redis-benchmark and from fio.

The machine's speed wanders by more than they take. So the load runs without a break, while the default probes
and the same without those three are attached in turn, a tenth of a second each. Nothing reads their rings, so
this is the cost in the kernel; `services` has the collector's too.
"""

import argparse
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from stallscope.collector.privileged import bpf
from stallscope.collector.privileged.loading import load_healthy
from stallscope.collector.probes import all_probes
from stallscope.collector.settings import Settings
from tests import servers

NEW = ("waits", "requests", "disk")
TURN_S = 0.1


class Probes:
    def __init__(self, without=()):
        left_out = (*without, "user_stacks")  # It cannot load without `waits`, so neither side has it.
        chosen = [probe for probe in all_probes() if not probe.separate and probe.name not in left_out]
        loaded, held = load_healthy([probe.spec(Settings("benchmark")) for probe in chosen], {})
        assert not loaded["refused"], loaded["refused"]
        self._programs = []
        for (what, probe, label), descriptor in held.items():
            if what == "link":
                os.close(descriptor)
                if not label.startswith("iterator"):
                    self._programs.append((label.partition(":")[0], held["program", probe, label]))

    def rate(self, count):
        links = [bpf.attach(*program) for program in self._programs]
        time.sleep(TURN_S / 5)
        began, before = time.monotonic(), count()
        time.sleep(TURN_S)
        rate = (count() - before) / (time.monotonic() - began)
        for link in links:
            os.close(link)
        return rate


@contextmanager
def load(*words):
    with subprocess.Popen(servers.command(*words), stdout=subprocess.DEVNULL) as process:
        try:
            time.sleep(2)
            yield process
        finally:
            process.kill()


@contextmanager
def redis(port):
    with servers.redis(port=port) as server, socket.socket(socket.AF_UNIX) as control:
        control.connect(str(server.folder / "socket"))

        def commands():
            control.sendall(b"INFO stats\r\n")
            return int(re.search(rb"total_commands_processed:(\d+)", control.recv(1 << 16))[1])

        with load("redis-benchmark", *server.login, "-t", "get", "-n", 2 * 10**9, "-q"):
            yield commands


@contextmanager
def fio():
    job = "--thread --time_based --runtime=1h --name=job --ioengine=libaio --direct=1 --rw=randwrite"
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as scratch,
        load("fio", f"--directory={scratch}", *job.split(), "--iodepth=8", "--size=16M") as process,
    ):
        counters = Path(f"/proc/{process.pid}/io")
        yield lambda: int(re.search(r"\nwrite_bytes: (\d+)", counters.read_text())[1]) // 4096


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=150)
    rounds, without, default = parser.parse_args().rounds, Probes(NEW), Probes()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    loads = {
        "redis-benchmark on TCP": redis(port),
        "redis-benchmark on a Unix socket": redis(0),
        "fio": fio(),
    }
    for name, running in loads.items():
        with running as count:
            rates, lost = [without.rate(count)], []
            for _ in range(rounds):
                traced = default.rate(count)
                rates.append(without.rate(count))
                lost.append(100 * (1 - traced / statistics.mean(rates[-2:])))
        # A median's confidence interval, from the ranks around it.
        lost.sort()
        low, high = (
            lost[min(rounds - 1, max(0, round(rounds / 2 + side * rounds**0.5)))] for side in (-1, 1)
        )
        print(
            f"{name}: {statistics.median(rates):,.0f} a second without them; "
            f"they take {statistics.median(lost):.1f}% (95% sure from {low:.1f} to {high:.1f})"
        )


if __name__ == "__main__":
    main()
