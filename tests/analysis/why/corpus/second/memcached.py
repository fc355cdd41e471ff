"""memcached, and its clients in Perl."""

import socket
import tempfile
import time
from pathlib import Path

from tests import servers
from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import scene, tell
from tests.analysis.why.corpus.second.clients import longest, script, undisturbed
from tests.tracing import wait_until
from tests.transport.servers import free_port


def _server(stage):
    port = free_port()
    server = stage.start("memcached", "-u", "nobody", "-l", "127.0.0.1", "-p", port, "-U", 0, "-t", 2)

    def is_ready():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_ready, "memcached")
    return server, port


def _cgroup(stage):
    """A new one, which is removed after whatever the stage starts from now on has ended."""
    root = servers.run("findmnt", "--noheadings", "--first-only", "-t", "cgroup2", "-o", "TARGET").strip()
    cgroup = Path(tempfile.mkdtemp(prefix="cache-", dir=root))
    stage.callback(cgroup.rmdir)
    return cgroup


@scene(faults=["memcached_frozen"])
def memcached_frozen(stage):
    """Its cgroup is frozen for 3 s, as by `docker pause`."""
    cgroup = _cgroup(stage)
    server, port = _server(stage)
    (cgroup / "cgroup.procs").write_text(str(server.pid))
    words = [*script("ask.pl"), port, "get cart"]
    usual = undisturbed(stage, *words, 30)
    with stage.act() as act:
        client = act.start(*words, 100)
        time.sleep(1.5)
        servers.run("tee", cgroup / "cgroup.freeze", input="1")
        time.sleep(3)
        servers.run("tee", cgroup / "cgroup.freeze", input="0")
        delay = Delay(usual, longest(client), at_least=2.5)
    culprit = Culprit("memcached|mc-worker", ["stopped", "peer"], [server.pid], [], ["stopped", "socket"])
    yield act.stalled("memcached_frozen", culprit, delay, pids=[client.pid])


@scene(healthy=["memcached_noreply"])
def memcached_noreply(stage):
    """Each batch ends with a write that wants no answer, and the client then waits for its next job."""
    _, port = _server(stage)
    with stage.act() as act:
        client = act.start(*script("cache_warmer.pl"), port)
        for pause in (0.5, 1, 2.5, 1.5):
            time.sleep(pause)
            tell(client, "job")
        took = longest(client)
        assert took < 0.1, took
    yield act.healthy("memcached_noreply", pids=[client.pid])
