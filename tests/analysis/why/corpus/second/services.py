"""Small services in Node.js, Ruby, Perl and C, and what stands before and behind them."""

import csv
import fcntl
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

from tests import servers
from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import BUSY_CPU, QUIET_CPU, on, output, scene
from tests.analysis.why.corpus.second.clients import PROGRAMS, listening, longest, script, undisturbed
from tests.tracing import wait_until
from tests.transport.servers import free_port


def _connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=30)


def _fetch(port, path):
    with _connect(port) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        with connection.makefile() as reply:
            return reply.read()


def _haproxy(stage, backend):
    port = free_port()
    environment = os.environ | {"PORT": str(port), "BACKEND": str(backend)}
    stage.start(*on(QUIET_CPU), servers.program("haproxy"), "-f", PROGRAMS / "haproxy.cfg", env=environment)

    def is_ready():
        with suppress(ConnectionError):
            return "200 OK" in _fetch(port, "/")

    wait_until(is_ready, "haproxy")
    return port


@scene(alone=True)
def haproxy_regex(stage):
    """A Go client calls Node.js through HAProxy. Somebody else's input makes a pattern backtrack."""
    node, backend = listening(stage, *on(BUSY_CPU), *script("signup.js"))
    url = f"http://127.0.0.1:{_haproxy(stage, backend)}/ann"

    def load(act, count, rate):
        return act.start(*on(QUIET_CPU), "hey", "-c", 1, "-n", count, "-q", rate, "-o", "csv", url)

    def slowest(hey):
        rows = list(csv.DictReader(output(hey).splitlines()))
        assert {row["status-code"] for row in rows} == {"200"}
        return max(float(row["response-time"]) for row in rows)

    with stage.act() as act:
        hey = load(act, 8, 2)
        usual = slowest(hey)
        assert usual < 0.1, usual
    yield act.healthy("haproxy_regex:twin", pids=[hey.pid])

    with stage.act() as act:
        hey = load(act, 50, 20)
        time.sleep(1.5)
        _fetch(backend, f"/{'a' * 60}!")
        delay = Delay(usual, slowest(hey), at_least=2)
    culprit = Culprit("node|MainThread", ["peer"], [node.pid], [node.pid], ["socket"], through="haproxy")
    yield act.stalled("haproxy_regex", culprit, delay, pids=[hey.pid])


@scene()
def strace_into_pager(stage):
    """`strace -p PID 2>&1 | more` on a Ruby server, left at the first page. The twin traces into a file."""
    server, port = listening(stage, *script("one_at_a_time.rb"))
    words = [*script("ask.pl"), port, "ping"]
    strace = ["strace", "-q", "-tt", "-T", "-yy", "-p", server.pid]

    with stage.act() as act:
        tracer = act.start(*strace, "-o", stage.folder / "trace")
        client = act.start(*words, 100)
        usual = longest(client)
        assert usual < 0.1, usual
        tracer.terminate()
        tracer.wait()
        assert "ping" in (stage.folder / "trace").read_text()
    yield act.healthy("strace_into_pager:twin", pids=[client.pid])

    with stage.act() as act:
        keyboard, terminal = os.openpty()
        act.callback(os.close, keyboard)
        act.callback(os.close, terminal)
        client = act.start(*words, 130)
        time.sleep(1)
        on_terminal = {"stdout": terminal, "stderr": terminal, "env": os.environ | {"TERM": "vt100"}}
        pager = act.start("more", start_new_session=True, **on_terminal)
        fcntl.fcntl(pager.stdin, fcntl.F_SETPIPE_SZ, 4096)  # so that a light load soon fills it
        tracer = act.start(*strace, stderr=pager.stdin)
        time.sleep(4)
        assert pager.poll() is None
        os.write(keyboard, b"q")
        pager.wait(10)
        tracer.terminate()
        delay = Delay(usual, longest(client), at_least=2)
    culprit = Culprit("more", ["peer", "stopped", "pipe"], [pager.pid], [], ["socket", "stopped", "pipe"])
    yield act.stalled("strace_into_pager", culprit, delay, pids=[client.pid])


@scene(faults=["full_backlog"])
def full_backlog(stage):
    """A server naps in one request while others fill its backlog, so that a client hangs in connect."""
    server, port = listening(stage, *script("one_at_a_time.rb"))
    words = [*script("ask.pl"), "--reconnect", port, "ping"]
    usual = undisturbed(stage, *words, 30)
    with stage.act() as act:
        with _connect(port) as slow:
            slow.sendall(b"nap 3.5\n")
        time.sleep(0.1)
        for _ in range(3):  # the kernel queues one more than the backlog
            _connect(port).close()
        client = act.start(*words, 30)
        delay = Delay(usual, longest(client), at_least=2.5)
    culprit = Culprit("ruby", ["peer", "pool"], [server.pid], [server.pid], ["socket"])
    yield act.stalled("full_backlog", culprit, delay, pids=[client.pid])


@scene(faults=["slow_resolver"])
def slow_resolver(stage):
    """A name server sits on one query for 3 s, while Node.js times out and asks again over UDP."""
    resolver, port = listening(stage, *script("resolver.pl"))
    words = [*script("lookups.js"), port]
    usual = undisturbed(stage, *words, 20)
    with stage.act() as act:
        client = act.start(*words, 80)
        time.sleep(1.8)
        resolver.send_signal(signal.SIGHUP)
        delay = Delay(usual, longest(client), at_least=2.5)
    culprit = Culprit("perl", ["peer"], [resolver.pid], [resolver.pid], ["socket"])
    yield act.stalled("slow_resolver", culprit, delay, pids=[client.pid])


@scene(faults=["suspended_log_daemon"])
def suspended_log_daemon(stage):
    """A thread wants a mutex whose owner logs to a full datagram socket, whose reader is suspended."""
    program, log = stage.folder / "sessions", stage.folder / "log.socket"
    servers.run("gcc", "-O2", "-pthread", "-o", program, PROGRAMS / "sessions.c")
    daemon = stage.start("socat", "-u", f"UNIX-RECV:{log}", "STDOUT", stdout=subprocess.DEVNULL)
    wait_until(log.exists, "socat")

    def run(act, lookups):
        process = act.start(program, log, lookups)
        return process, int(process.stdout.readline())

    with stage.act() as act:
        usual = longest(run(act, 50)[0])
    with stage.act() as act:
        process, tid = run(act, 150)
        time.sleep(1.5)
        servers.run("kill", "-STOP", daemon.pid)
        time.sleep(3.5)
        servers.run("kill", "-CONT", daemon.pid)
        delay = Delay(usual, longest(process), at_least=2)
    relations, kinds = ["stopped", "lock", "peer"], ["futex", "socket", "stopped"]
    culprit = Culprit("socat", relations, [daemon.pid], [daemon.pid], kinds)
    yield act.stalled("suspended_log_daemon", culprit, delay, tids=[tid])
