"""Real probes and the real census, with our own threads' events dropped on their way from the rings."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

from stallscope.collector.core.events import Kind
from stallscope.collector.daemon import Collector, start_keeper
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.rings import Rings
from stallscope.collector.recorder.requests import Requests
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.recorder.triggers import Triggers
from stallscope.collector.settings import DetailMode, Settings
from stallscope.collector.stop import Stop
from tests.collector.core.script import Collected
from tests.tracing import wait_until

pytestmark = pytest.mark.kernel

SECOND = 10**9
# The most that docs/accounting.md lets a stay be believed before a check.
UNCHECKED_NS = 770 * 10**6
NAPS = "while True: time.sleep(0.2)"
PING_PONG = """a, b = os.pipe(), os.pipe()
import threading
threading.Thread(target=lambda: [os.write(b[1], os.read(a[0], 1)) for _ in iter(int, 1)]).start()
while True: os.write(a[1], b'x'); os.read(b[0], 1)"""
SPINS = "while True: pass"
# posix_spawn is an uninterruptible sleep until the child execs, and this child first opens a FIFO.
BLOCKS = "os.posix_spawn('/bin/true', ['true'], {{}}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, '{}', 0, 0)])"


class Host:
    """Our workloads, and a collector with a recorder in this process."""

    def __init__(self, stack, monkeypatch):
        self._stack, self.sink, self.stalls = stack, Collected(), []
        self.no_switches, self.no_events = [], []  # tids
        self.drained, self._until = 0, bool
        drain, fires = Rings.drain, Triggers.fires

        def dropping(rings, now):
            drained = drain(rings, now)
            drained.events = drained.events[~self._dropped(drained.events)]
            self.drained += len(drained.events)
            if self._until():
                self._stop.request()
            return drained

        def watched(triggers, stall, now):
            self.stalls.append((stall.cause, stall.tid))
            return fires(triggers, stall, now)

        monkeypatch.setenv("STALLSCOPE_INSPECT", f"pid:{os.getpid()}")
        monkeypatch.setattr(Rings, "drain", dropping)
        monkeypatch.setattr(Triggers, "fires", watched)

    def _dropped(self, events):
        kind, silent = events["kind"], self.no_switches + self.no_events
        dropped = np.isin(events["tid"], self.no_events)
        dropped |= np.isin(events["tid"], silent) & ~np.isin(kind, (Kind.WAKEUP, Kind.MIGRATE))
        return dropped | (np.isin(events["other"], silent) & np.isin(kind, (Kind.SWITCH, Kind.RUNNING)))

    def start(self, name, code="pass"):
        program = f"import os, time\nopen('/proc/self/comm', 'w').write('{name}')\nprint(flush=True)\n{code}"
        process = subprocess.Popen(
            [sys.executable, "-S", "-c", f"{program}\ntime.sleep(600)"], stdout=subprocess.PIPE
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        process.stdout.readline()
        return process

    def start_blocked(self, name, fifo):
        """Returns it, and what ends its block."""
        os.mkfifo(fifo)
        process = self.start(name, BLOCKS.format(fifo))
        self._stack.callback(lambda: os.close(os.open(fifo, os.O_RDWR)))
        wait_until(lambda: kernel_state(process) == "D" and children(process), "the block")
        return process, lambda: os.close(os.open(fifo, os.O_WRONLY))

    def attach(self, window_s, detail=DetailMode.ALWAYS):
        settings = Settings("test", window_ns=window_s * SECOND, detail=detail, probes=("sched", "irq"))
        own = RecorderSettings(thresholds_ns={"wait": SECOND, "blocked": SECOND})
        keeper = self._stack.enter_context(closing(start_keeper(settings)))
        recording = own, self._stack.enter_context(closing(Requests("test")))
        self._collector = self._stack.enter_context(
            closing(Collector(settings, keeper, self.sink, recording))
        )

    def collect(self, seconds=60, until=bool):
        with closing(Stop()) as self._stop:
            self._until = until
            self._collector.run(self._stop, seconds * SECOND)

    def rows(self, process):
        return [row for row in self.sink.tables["thread_windows"] if row["tid"] == process.pid]


@pytest.fixture
def host(monkeypatch):
    with ExitStack() as stack:
        yield Host(stack, monkeypatch)


def kernel_state(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0]


def children(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()


def turns_on_a_cpu(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[2])


@pytest.mark.parametrize("window_s", [1, 600])
def test_stays_that_the_kernel_does_not_confirm_are_unknown_and_fire_nothing(host, tmp_path, window_s):
    napper, dead = host.start("napper", NAPS), host.start("dead")
    unblocked, release = host.start_blocked("unblocked", tmp_path / "fifo")
    host.attach(window_s)
    newborn = host.start("newborn")
    host.no_switches += [napper.pid, dead.pid, newborn.pid]
    host.no_events.append(unblocked.pid)
    turns = turns_on_a_cpu(napper)
    release()
    dead.kill()
    dead.wait()
    host.collect(seconds=4)

    assert turns_on_a_cpu(napper) > turns + 5 and kernel_state(unblocked) == kernel_state(newborn) == "S"
    for process in (napper, dead, unblocked, newborn):
        rows = host.rows(process)
        assert sum(row["wait_ns"] + row["blocked_ns"] for row in rows) <= UNCHECKED_NS, rows[0]["comm"]
        assert sum(row["unknown_ns"] for row in rows) > 0
        assert process.pid not in [tid for _, tid in host.stalls]
    assert host.sink.losses()["unreported"] >= 4
    assert host.rows(napper)[-1]["comm"] == "napper"
    if window_s == 1:
        assert host.rows(napper)[-1]["unknown_ns"] == host.rows(napper)[-1]["window_ns"]
        assert host.rows(newborn)[-1]["comm"] == "newborn"


def test_a_thread_that_is_starved_or_blocked_shows_in_every_window_and_fires(host, tmp_path):
    blocked, _ = host.start_blocked("blocked", tmp_path / "fifo")
    starved, hog = host.start("starved", SPINS), host.start("hog", SPINS)
    host.attach(window_s=1)
    for process in (starved, hog):
        os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
    # Their weights are 3 and 29,154, so a turn of a millisecond comes once in ten seconds.
    os.sched_setscheduler(starved.pid, os.SCHED_IDLE, os.sched_param(0))
    os.setpriority(os.PRIO_PROCESS, hog.pid, -15)
    turns = turns_on_a_cpu(starved)
    host.collect(seconds=4)
    turns = turns_on_a_cpu(starved) - turns
    hog.kill()

    windows = [row["window_ns"] for row in host.sink.tables["health"]]
    assert [row["blocked_ns"] for row in host.rows(blocked)] == windows
    rows = [
        row for row in host.rows(starved) if row["time"] > host.sink.tables["health"][0]["time"] + SECOND / 2
    ]
    assert len(rows) >= 3 and sum(row["wait_ns"] < row["window_ns"] for row in rows) <= 2 * turns
    assert max(rows[-1]["thieves"], key=lambda thief: thief["ns"])["name"] == "hog"
    assert {("wait", starved.pid), ("blocked", blocked.pid)} <= set(host.stalls)
    assert {capture["cause"] for capture in host.sink.tables["capture_spans"]} == {"wait", "blocked"}


def test_a_keeper_that_is_slower_than_checks_are_due_does_not_hold_up_the_windows(host, monkeypatch):
    host.attach(window_s=1)
    call, windows_before = KeeperClient.call, []

    def slow(keeper, *question):
        if "check" in question:
            windows_before.append(len(host.sink.tables["health"]))
            time.sleep(1.1)
        return call(keeper, *question)

    monkeypatch.setattr(KeeperClient, "call", slow)
    host.collect(seconds=4)
    assert windows_before[-1] > 0


@pytest.mark.parametrize("stuck", ["keeper", "disk"])
def test_the_rings_are_drained_while_something_else_hangs(host, monkeypatch, stuck):
    """As the keeper does while it compiles the rds probe. It hangs for three laps of the rings."""
    host.start("pipe", PING_PONG)
    host.attach(window_s=1, detail=DetailMode.TRIGGERED)
    owner, name = (KeeperClient, "_answer") if stuck == "keeper" else (Collected, "put")
    original, enough = getattr(owner, name), 3 * 2 * 65_536  # events

    def hanging(*arguments):
        wait_until(lambda: host.drained > enough, "the rings to be drained")
        return original(*arguments)

    monkeypatch.setattr(owner, name, hanging)
    host.collect(until=lambda: host.drained > enough)
    assert not {"ring_full", "shed"} & host.sink.losses().keys()
    assert sum(row["switches"] for row in host.sink.rows("pipe")) > enough / 8
