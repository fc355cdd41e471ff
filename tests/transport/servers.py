"""Real nats-servers, set up as `stallscope nats-config` sets them up."""

import asyncio
import random
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

from stallscope.transport.broker import BrokerSettings
from stallscope.transport.broker_config import (
    CLUSTER_PORT_OFFSET,
    Node,
    Servers,
    host_file,
    write_servers,
    write_users,
)
from stallscope.transport.connection import connected
from stallscope.transport.local_broker import find_server
from tests.guest import archive
from tests.guest.cache import cached
from tests.guest.host import call

STALLSCOPE = Path(sys.executable).with_name("stallscope")


def eventually(condition, wait_s=60):
    """The condition's first true value."""
    deadline = time.monotonic() + wait_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {wait_s} s: {condition}"
        time.sleep(0.02)
    return value


def free_port():
    """Below the ephemeral range, so that no client takes it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(12000, 29000)
        try:
            with (
                socket.create_server(("127.0.0.1", port)),
                socket.create_server(("127.0.0.1", port + CLUSTER_PORT_OFFSET)),
            ):
                return port
        except OSError:
            continue


def variables_in(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


def certificate(directory, *extensions):
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = directory / "cert.pem", directory / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    names = [word for each in ("subjectAltName=IP:127.0.0.1", *extensions) for word in ("-addext", each)]
    subprocess.run([*request.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


class Process:
    """A daemon that can be killed and started again. Each start adds to one log."""

    def __init__(self, command, log, ready, env=None):
        self.command, self.log, self.ready, self.env = [str(word) for word in command], log, ready, env
        self.child = None

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.child = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)
        if wait:
            self.await_ready()
        return self

    def output(self):
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def await_ready(self):
        eventually(lambda: self.ready in self.output() or not self.running, 120)
        assert self.running, self.output()

    def end(self, number=signal.SIGKILL, wait_s=60):
        if self.running:
            self.child.send_signal(number)
        return self.child and self.child.wait(wait_s)


def server_of(release):
    """That Debian release's nats-server."""

    def fetch(root):
        with archive.apt(release, call("dpkg", "--print-architecture").decode().strip()) as apt:
            archive.unpack(apt.download("nats-server", alone=True), root)

    return cached(f"nats-server-{release}", fetch) / "usr/sbin/nats-server"


class Broker:
    def __init__(self, directory, hosts=("a", "b"), nodes=1, tls=False, program=None):
        self.directory = directory
        self.cert, key = certificate(directory.parent) if tls else (None, None)
        addresses = [Node("127.0.0.1", free_port()) for _ in range(nodes)]
        self.urls = tuple(f"{'tls' if tls else 'nats'}://{node.at()}" for node in addresses)
        write_users(directory, hosts)
        configs = write_servers(directory, Servers(addresses, directory / "data", self.cert, key, self.cert))
        self.nodes = [
            Process([program or find_server(), "-c", config], config.with_suffix(".log"), "Server is ready")
            for config in configs
        ]

    def start(self):
        for node in self.nodes:
            node.start()

    def kill(self):
        for node in self.nodes:
            node.end()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def environment(self, who):
        """The variables of `aggregator`, `operator` or a host."""
        role = who in ("aggregator", "operator")
        variables = variables_in(self.directory / f"{who}.env" if role else host_file(self.directory, who))
        trust = {"STALLSCOPE_NATS_CA": str(self.cert)} if self.cert else {}
        return {"STALLSCOPE_NATS": ",".join(self.urls), **variables, **trust}

    def settings(self, who, **changes):
        given = self.environment(who)
        user, password = given["STALLSCOPE_NATS_USER"], given["STALLSCOPE_NATS_PASSWORD"]
        return replace(BrokerSettings(self.urls, user, password, self.cert), **changes)

    def call(self, who, job, **changes):
        """Runs `await job(connection)` on a connection of that user's."""
        settings = self.settings(who, **changes)

        async def run():
            async with connected(settings, settings.tls_context(), "test") as connection:
                return await job(connection)

        return asyncio.run(run())

    def api(self, call, **arguments):
        return self.call("aggregator", lambda connection: connection.api(call, **arguments))

    def publish(self, who, subject, payload, headers=None):
        return self.call(who, lambda connection: connection.request(subject, payload, headers))

    def backlog(self, stream):
        return self.api(f"STREAM.INFO.{stream}")["state"]["messages"]


def get(port, path="/metrics"):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
