"""Real services under the whole pipeline, with a fleet collector's defaults, and three faults for them."""

import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager

from tests import servers
from tests.analysis.why.corpus.scene import BUSY_CPU, QUIET_CPU, Act, family, on, tell
from tests.tracing import Recording, running, wait_until
from tests.transport.servers import free_port

HOST = "db1"
CULPRITS = {"postgres": "lock", "redis-server": "stopped", "gzip": "neighbour"}


class Services:
    """PostgreSQL under pgbench, two Redis servers with their clients, and a job that hashes."""

    def __init__(self, stack):
        quiet, self._act = on(QUIET_CPU), stack.enter_context(Act())
        self._database = stack.enter_context(servers.postgres("autovacuum=off", "fsync=off", under=quiet))
        self._caches = [stack.enter_context(servers.redis(under=quiet, port=free_port())) for _ in range(2)]
        stack.callback(self._act.close)  # the clients end first
        login, mute = self._database.login, {"stdout": subprocess.DEVNULL}
        servers.run("pgbench", *login, "--initialize", "--quiet", "postgres")
        bench = [servers.program("pgbench"), *login, "-n", "-c", 4, "-R", 40, "-T", 3600, "postgres"]
        loads = [self._act.start(*quiet, *bench, **mute)]
        loads += [
            self._act.start(*quiet, "redis-cli", *cache.login, "--latency", "-i", 3600, **mute)
            for cache in (*self._caches, self._caches[0])
        ]
        self._job = self._act.start(*on(BUSY_CPU), "sha256sum", "/dev/zero")
        self._psql = self._act.start(*quiet, "psql", *login, "-XAtq", "postgres")
        wait_until(lambda: len(family(self._database.pid)) >= 10, "the database's clients")
        self.pids = [each.pid for each in (*loads, *self._caches, self._job)] + family(self._database.pid)

    def break_three(self, seconds):
        """A transaction that is left open, a stopped server, and neighbours on the job's CPU."""
        with Act() as act:
            tell(self._psql, "BEGIN; UPDATE pgbench_branches SET bbalance = bbalance + 1;")
            servers.run("kill", "-STOP", self._caches[0].pid)
            for _ in range(5):
                act.hog(BUSY_CPU)
            time.sleep(seconds)
            os.kill(self._caches[0].pid, signal.SIGCONT)
            tell(self._psql, "COMMIT;")

    def end_job(self):
        self._job.kill()


class Pipeline(Recording):
    def __init__(self, store, log):
        super().__init__(store)
        self.address = re.search(r"Browse: +(\S+)", log)[1]

    def wait_for_data(self, until_ns):
        query = "SELECT max(toUnixTimestamp64Nano(time) + window_ns) AS ns FROM collector_health"
        time.sleep(max(0, until_ns // 10**10 * 10 + 11 - time.time()))
        wait_until(lambda: self.sql(query)[0]["ns"] >= until_ns, "the window")


@contextmanager
def on_call(folder):
    with ExitStack() as stack:
        services = Services(stack)
        options = ["--store", folder / "store", "--host", HOST, "--window", "10s", "--detail", "triggered"]
        up = stack.enter_context(running("up", *options, "--listen", 0))
        up.wait_for("Query")
        yield services, Pipeline(folder / "store", up.log)
