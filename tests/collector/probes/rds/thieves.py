"""Faults whose culprit is known, each after its twin: the same load without it. Each has a TOS of its own."""

import json
import signal
import time
from contextlib import contextmanager

from tests.collector.probes.rds.cluster import ready, traffic
from tests.guest.lab import RDS_FAULTS, RDS_TRAFFIC

STARVED, STOPPED, HOGGED, PAUSED = 20, 21, 22, 23
PAUSES, PAUSE_MS = 30, 50
_WORKERS_CPUS = "/sys/devices/virtual/workqueue/cpumask"


@contextmanager
def _lane(nodes, played, sender, tos, rate, size=4000, prefix=()):
    """Yields the reader, once messages flow."""
    other, port = nodes.other(sender), 4000 + tos
    (reader,) = ready(
        [traffic(other, "receive", (*prefix, *RDS_TRAFFIC), local=other.addresses[0], port=port)]
    )
    ends = {"local": sender.addresses[0], "peer": other.addresses[0], "port": port, "tos": tos}
    traffic(sender, "send", **ends, count=1, linger=60).wait()
    (sending,) = ready([traffic(sender, "send", **ends, rate=rate, size=size)])
    played.pids["sender", tos], played.pids["reader", tos] = sending.pid, reader.pid
    yield reader
    sending.stop()
    reader.stop()


@contextmanager
def _hog(guest, played, tos, name, *prefix, bursts=()):
    with guest.start(["taskset", "-c", "1", *prefix, *RDS_FAULTS, "hog", name, *bursts]) as hog:
        hog.wait_for_line("ready")
        played.pids["hog", tos] = hog.pid
        yield


def _wait(nodes, name, seconds):
    with nodes.period(name):
        time.sleep(seconds)


def starved_and_stopped_readers(nodes, played):
    """At once, one on each host."""
    a, b = nodes.pair.guests
    b.run("sysctl kernel.sched_autogroup_enabled=0")  # or each would have half of the CPU
    idle = ("taskset", "-c", "1", "chrt", "--idle", "0")
    with _lane(nodes, played, a, STARVED, 50, prefix=idle), _lane(nodes, played, b, STOPPED, 50) as reader:
        _wait(nodes, "readers twin", 5)
        with _hog(b, played, STARVED, "backup"):
            reader.signal(signal.SIGSTOP)
            _wait(nodes, "readers", 7)
            reader.signal(signal.SIGCONT)


def hog_on_the_completion_cpu(nodes, played):
    """On 6.12 soft-RoCE runs in workers. They are tied to one CPU here, as an adapter's interrupt is."""
    a, b = nodes.pair.guests
    b.run(f"echo 2 > {_WORKERS_CPUS}")
    with _lane(nodes, played, a, HOGGED, 100, size=256):
        _wait(nodes, "hogged twin", 6)
        with _hog(b, played, HOGGED, "encoder", "chrt", "--fifo", "50", bursts=(80, 120)):
            _wait(nodes, "hogged", 5)
    b.run(f"echo 3 > {_WORKERS_CPUS}")


def paused_link(nodes, played):
    a = nodes.pair.a
    with nodes.collectors_taking_turns(), _lane(nodes, played, a, PAUSED, 200, size=256):
        _wait(nodes, "paused twin", 6)
        with nodes.period("paused"):
            played.pauses = json.loads(a.run([*RDS_FAULTS, "pause_link", PAUSES, PAUSE_MS, 150]).stdout)


SCENES = (starved_and_stopped_readers, hog_on_the_completion_cpu, paused_link)
