"""PostgreSQL and Redis on Unix sockets in a folder of their own, each with its usual load generator."""

import csv
import os
import pwd
import shutil
import signal
import statistics
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.tracing import wait_until

# Debian keeps PostgreSQL's server off the PATH.
_POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
_PATH = os.pathsep.join([*map(str, _POSTGRES), os.environ.get("PATH", os.defpath)])
PACKAGES = {
    "initdb": "postgresql",
    "postgres": "postgresql",
    "pg_isready": "postgresql",
    "pgbench": "postgresql",
    "redis-server": "redis-server",
    "redis-benchmark": "redis-tools",
}


def program(name):
    return shutil.which(name, path=_PATH)


def _run(name, *arguments, **options):
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, **options)
    if done.returncode:
        raise SystemExit(f"{name} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout


@contextmanager
def _serving(folder, command, is_ready, **options):
    log = Path(folder, "log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or is_ready(), command[0])
            if server.poll() is not None:
                raise SystemExit(f"{command[0]} did not start: {log.read_text()}")
            yield
        finally:
            server.send_signal(signal.SIGINT)


@contextmanager
def postgres():
    """Yields a function from seconds of load to transactions a second and their p99 in microseconds."""
    nobody = pwd.getpwnam("nobody")  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        as_nobody = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": folder}
        _run("initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "bench", "data", **as_nobody)
        server = [program("postgres"), "-D", "data", "-k", folder, "-p", "5432", "-c", "listen_addresses="]
        server += ["-c", "autovacuum=off"]  # it would fall into some bursts and not others
        login = ["-h", folder, "-p", "5432", "-U", "bench"]

        def is_ready():
            return subprocess.run([program("pg_isready"), "-q", *login, "-d", "postgres"]).returncode == 0

        def load(seconds):
            # Only reads, so that the figures are the scheduler's and not the disk's.
            options = ["-S", "-n", "-M", "prepared", "-c", 8, "-j", 2, "-T", seconds, "--log"]
            output = _run("pgbench", *login, *options, "postgres", cwd=folder)
            latencies = []
            for log in Path(folder).glob("pgbench_log.*"):
                latencies += [int(line.split()[2]) for line in log.read_text().splitlines()]
                log.unlink()
            return float(output.partition("tps = ")[2].split()[0]), statistics.quantiles(latencies, n=100)[98]

        with _serving(folder, server, is_ready, **as_nobody):
            _run("pgbench", *login, "-i", "-q", "-s", 2, "postgres")
            load(1)  # fills the caches
            yield load


@contextmanager
def redis():
    """Yields a function from seconds of load to requests a second and their p99 in microseconds."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        server = [program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]

        def ask(test, requests):
            output = _run("redis-benchmark", "-s", socket, "-t", test, "-n", requests, "-r", 10_000, "--csv")
            (row,) = csv.DictReader(output.splitlines())
            return float(row["rps"]), float(row["p99_latency_ms"]) * 1000

        with _serving(folder, server, socket.exists, cwd=folder):
            rate, _ = ask("set", 100_000)  # redis-benchmark takes a count, and no duration
            yield lambda seconds: ask("get", int(rate * seconds))
