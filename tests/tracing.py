"""Runs the installed `stallscope` as a user would: on this kernel, and in a guest."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

STALLSCOPE = str(Path(sys.executable).with_name("stallscope"))
# perf needs tracefs, which is mounted only for it.
WITH_TRACEFS = [
    *("unshare", "-m", "sh", "-c"),
    'test -d /sys/kernel/tracing/events || mount -t tracefs none /sys/kernel/tracing; exec "$@"',
    "sh",
]
# Linux 6.12 takes the same paths through the probes as any kernel from 6.3 on, so it is left to --all.
on_oldest_kernel = pytest.mark.parametrize(
    "traced_guest", ["6.1", pytest.param("6.12", marks=pytest.mark.thorough)], indirect=True
)


def thorough(*cases):
    """Cases of a parametrized test that a full run has only with --all."""
    return [pytest.param(case, marks=pytest.mark.thorough) for case in cases]


def is_selected(request, case, test=None):
    """Whether this run has that case, of the test or of any that uses the fixture. It need play no others."""
    users = (item for item in request.session.items if request.fixturename in item.fixturenames)
    return any(case in item.callspec.params.values() for item in users if test in (None, item.function))


def stallscope(*arguments, status=0, **options):
    done = subprocess.run([STALLSCOPE, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def written_until(batches):
    """The end of the last window that a collector has put in this folder."""
    from stallscope.schemas.batch import decode

    newest = max(batches.glob("*summary*.batch"), default=None)
    tables = decode(newest.read_bytes()).tables if newest else ()
    health = [rows for rows in tables if rows.table.name == "health"]
    return max((int(rows["time"][0]) + int(rows["window_ns"][0]) for rows in health), default=0)


class Recording:
    def __init__(self, store):
        self.store = store

    def report(self, *arguments):
        return json.loads(stallscope(*arguments, "--store", self.store, "--format", "json").stdout)

    def sql(self, query):
        return self.report("sql", query)["rows"]


class Daemon:
    """A stallscope command in the background, with its standard error collected in `log`."""

    def __init__(self, *arguments, **options):
        self.process = subprocess.Popen(
            [STALLSCOPE, *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options
        )
        self.log = ""
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log += line

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.log) or not self._reader.is_alive(), pattern)
        assert re.search(pattern, self.log), self.log

    def stop(self, number=signal.SIGTERM, status=0):
        self.process.send_signal(number)
        self.process.wait(120)
        self._reader.join()
        assert self.process.returncode == status and "Traceback" not in self.log, self.log


@contextmanager
def running(*arguments, **options):
    """A daemon that has said `ready`, and must stop cleanly when the block ends."""
    daemon = Daemon(*arguments, **options)
    try:
        daemon.wait_for("ready")
        yield daemon
        if daemon.process.poll() is None:
            daemon.stop()
    finally:
        daemon.process.kill()
        daemon.process.wait()


@contextmanager
def tracing(directory, *options):
    """Records this host while the block runs. The recording is whole once it has ended."""
    with running("record", "--store", directory / "store", *options):
        yield Recording(directory / "store")


class TracedGuest:
    """A guest with `stallscope collect --detail always --window 1s` running in it, as the host `guest`."""

    def __init__(self, guest, directory, without=()):
        self.guest, self.directory = guest, directory
        self._batches, self._imported = directory / "batches", set()
        options = ["--host", "guest", "--window", "1s", "--detail", "always", "--output", str(self._batches)]
        self.collector = guest.start(["stallscope", "collect", *options])
        self.collector.wait_for_line("ready", timeout=600)
        unavailable = set(re.findall(r"The (\w+) probe is unavailable", self.collector.stderr))
        assert unavailable - {"rds"} == set(without), self.collector.stderr

    def _written_until(self):
        assert self.collector.returncode is None, self.collector.stderr
        return written_until(self._batches)

    def wait_until_on_time(self):
        """Until the collector is not a whole window late. Only then does it see what it samples."""
        self._wait_for(lambda: self._written_until() + 10**9 > self.guest.time_ns())

    def wait_for_windows(self, count):
        """Until so many more have closed, each after the one before was written."""
        for _ in range(count):
            now = self.guest.time_ns()
            self._wait_for(lambda now=now: self._written_until() >= now)

    def _wait_for(self, condition):
        # Emulated, it needs half of the time just to keep up, so it is slow to make up for a compile.
        wait_until(condition, "the guest's collector", seconds=400)

    def recording(self):
        """Everything up to now, in a store on the host."""
        self.wait_for_windows(1)
        new = set(self._batches.glob("*.batch")) - self._imported
        stallscope("import", *sorted(new), "--store", self.directory / "store")
        self._imported |= new
        return Recording(self.directory / "store")


def can_trace():
    return os.geteuid() == 0 and os.path.exists("/sys/kernel/btf/vmlinux")
