"""Debian's PostgreSQL and Redis, each in a folder of its own. `under` is a command such as taskset."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.tracing import wait_until

# Debian keeps PostgreSQL's server off the PATH, and nginx off a user's.
_POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
_PATH = os.pathsep.join([*map(str, _POSTGRES), os.environ.get("PATH", os.defpath), "/usr/sbin"])
PACKAGES = {
    "initdb": "postgresql",
    "postgres": "postgresql",
    "pg_isready": "postgresql",
    "pgbench": "postgresql",
    "redis-server": "redis-server",
    "redis-benchmark": "redis-tools",
}


@dataclass(frozen=True)
class Server:
    pid: int
    folder: Path
    login: list[str]  # the options with which its own clients reach it


def program(name):
    return shutil.which(name, path=_PATH)


def command(name, *arguments):
    return [program(name) or name, *map(str, arguments)]


def run(*words, **options):
    done = subprocess.run(command(*words), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{words[0]} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout


@contextmanager
def serving(folder, words, is_ready, **options):
    """Yields the pid of a server that is ready, and that SIGINT stops."""
    log = Path(folder, "log")
    with (
        log.open("w") as output,
        subprocess.Popen(command(*words), stdout=output, stderr=output, cwd=folder, **options) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or is_ready(), words[0])
            if server.poll() is not None:
                raise RuntimeError(f"{' '.join(map(str, words))} did not start: {log.read_text()}")
            yield server.pid
        finally:
            server.send_signal(signal.SIGINT)
            server.send_signal(signal.SIGCONT)


@contextmanager
def postgres(*settings, under=(), parent=None, replica_of=None):
    """On a Unix socket, with its folder in `parent`. Settings are NAME=VALUE."""
    nobody = pwd.getpwnam("nobody")  # PostgreSQL refuses to run as root
    as_nobody = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        if replica_of:
            create = ["pg_basebackup", *replica_of.login, "--write-recovery-conf", "--checkpoint=fast"]
        else:
            create = ["initdb", "--no-locale", "-A", "trust", "-U", "bench"]
        run(*create, "--no-sync", "-D", "data", cwd=folder, **as_nobody)
        server = [*under, program("postgres"), "-D", "data", "-k", folder, "-p", "5432"]
        server += [f"--{setting}" for setting in ("listen_addresses=", *settings)]
        login = ["-h", folder, "-p", "5432", "-U", "bench"]

        def is_ready():
            return subprocess.run(command("pg_isready", "-q", *login, "-d", "postgres")).returncode == 0

        with serving(folder, server, is_ready, **as_nobody) as pid:
            yield Server(pid, Path(folder), login)


@contextmanager
def redis(*options, under=(), port=0):
    """Its clients use a Unix socket, or the port on loopback if one is given."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        server = [*under, program("redis-server"), "--bind", "127.0.0.1", "--port", port]
        server += ["--unixsocket", socket, "--save", "", *options]
        login = ["-h", "127.0.0.1", "-p", str(port)] if port else ["-s", str(socket)]
        with serving(folder, server, socket.exists) as pid:
            yield Server(pid, Path(folder), login)


def pgbench_latencies(folder):
    """Takes what `pgbench --log` left there, in microseconds. Lag behind a --rate is left out."""
    latencies = []
    for log in folder.glob("pgbench_log.*"):
        for fields in map(str.split, log.read_text().splitlines()):
            latencies.append(int(fields[2]) - sum(map(int, fields[6:7])))
        log.unlink()
    return latencies
