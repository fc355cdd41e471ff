"""Summaries of this host while it runs about 500 threads of real programs. Recording needs root.

PostgreSQL under pgbench, nginx behind a Java server, Redis under Python threads, and a shell's short jobs.
"""

import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stallscope.schemas.batch import decode
from tests import servers
from tests.tracing import stallscope
from tests.transport.servers import free_port

WINDOW_S = 10
WINDOW_NS = WINDOW_S * 10**9
SERVICE = "postgres"
SECONDS = 335  # holds five whole minutes

_NGINX = """daemon off; worker_processes 8; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log access.log; server {{ listen 127.0.0.1:{port} reuseport; return 200 "a page"; }} }}"""
_CACHE_USERS = """
import random, socket, sys, threading, time
def use():
    with socket.socket(socket.AF_UNIX) as cache:
        cache.connect(sys.argv[1])
        while True:
            time.sleep(random.expovariate(1))
            cache.sendall(b"INCR key%d\\r\\n" % random.randrange(1000))
            cache.recv(100)
for _ in range(100):
    threading.Thread(target=use, daemon=True).start()
time.sleep(86400)
"""
_JOBS = "while sleep 2; do ls -l /usr/bin | sort | gzip | wc; done"


def record(directory, seconds=SECONDS):
    """The batches of whole windows. It traces this host unless the directory already holds some."""
    if not any(directory.glob("*.batch")):
        print(f"Recording this host for {seconds} s", file=sys.stderr)
        with _programs():
            options = ["--window", f"{WINDOW_S}s", "--detail", "off", "--duration", f"{seconds}s"]
            stallscope("collect", "--output", directory, *options)
    batches = [decode(path.read_bytes()) for path in sorted(directory.glob("*summary*.batch"))]
    return [batch for batch in batches if WINDOW_NS in table(batch, "health")["window_ns"]]


def table(batch, name):
    return next(rows for rows in batch.tables if rows.table.name == name)


@contextmanager
def _programs():
    with ExitStack() as running:

        def start(*words):
            command = servers.command(*words)
            process = running.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            running.callback(process.send_signal, signal.SIGTERM)

        database = running.enter_context(servers.postgres("max_connections=150"))
        cache, port = running.enter_context(servers.redis()), free_port()
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        (folder / "nginx.conf").write_text(_NGINX.format(port=port))
        nginx = ["nginx", "-p", folder, "-e", "stderr", "-c", "nginx.conf"]
        running.enter_context(servers.serving(folder, nginx, lambda: _listens(port)))
        servers.run("pgbench", *database.login, "-i", "-q", "-s", 10, "postgres")
        start("pgbench", *database.login, "-n", "-c", 100, "-j", 4, "-R", 150, "-T", 86400, "postgres")
        start("java", "-Xmx256m", Path(__file__).with_name("Shop.java"), port)
        start(sys.executable, "-c", _CACHE_USERS, cache.folder / "socket")
        start("sh", "-c", _JOBS)
        yield


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
