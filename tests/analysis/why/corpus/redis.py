"""Redis. The victim of each fault is a client: `redis-cli --latency`, which pings every 10 ms."""

import time

from tests import servers
from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import BUSY_CPU, PROGRAMS, QUIET_CPU, on, output, python, scene
from tests.tracing import wait_until
from tests.transport.servers import free_port


def _ask(server, *words):
    return servers.run("redis-cli", "-e", *server.login, *words).strip()


class _Client:
    """It has run undisturbed for a while when this returns."""

    def __init__(self, act, server, seconds):
        self._process = act.start(*on(QUIET_CPU), "redis-cli", *server.login, "--latency", "-i", seconds)
        self.pids = [self._process.pid]
        time.sleep(1.5)

    def longest(self):
        _shortest, longest_ms, _mean, _count = output(self._process).split()
        return int(longest_ms) / 1000


def _twin(stage, name, server, seconds=3):
    """Yields the twin, and returns its longest request."""
    with stage.act() as act:
        client = _Client(act, server, seconds)
        longest = client.longest()
    yield act.healthy(f"{name}:twin", pids=client.pids)
    return longest


def _computing(server, stalls=0):
    words = ["redis-server", "computing"]
    return Culprit(
        "redis-server", ["peer"], [server.pid], resource_kinds=["socket"], words=words, stalls=stalls
    )


@scene(alone=True)
def redis_script(stage):
    server = stage.enter_context(servers.redis(under=on(BUSY_CPU), port=free_port()))
    usual = yield from _twin(stage, "redis_script", server)
    with stage.act() as act:
        client = _Client(act, server, 5)
        _ask(server, "--eval", PROGRAMS / "slow.lua", ",", 2.5)
        delay = Delay(usual, client.longest(), at_least=2)
    yield act.stalled("redis_script", _computing(server), delay, pids=client.pids)


@scene(alone=True)
def redis_keys(stage):
    """A monitoring job lists every key, every few seconds."""
    options = ["--enable-debug-command", "local"]
    server = stage.enter_context(servers.redis(*options, under=on(BUSY_CPU), port=free_port()))
    _ask(server, "DEBUG", "POPULATE", 1_500_000)
    usual = yield from _twin(stage, "redis_keys", server)
    with stage.act() as act:
        client = _Client(act, server, 10)
        # redis-benchmark, unlike redis-cli, spends little on the reply.
        keys = ["redis-benchmark", *server.login, "-q", "-c", 1, "-n", 1, "KEYS", "*"]
        for job in range(3):
            time.sleep(max(0, act.since / 1e9 + 1.5 + 3 * job - time.time()))
            output(act.start(*on(QUIET_CPU, nice=19), *keys))
        delay = Delay(usual, client.longest(), at_least=0.1)
    yield act.stalled("redis_keys", _computing(server, stalls=2), delay, pids=client.pids)


@scene()
def redis_stopped(stage):
    server = stage.enter_context(servers.redis(port=free_port()))
    usual = yield from _twin(stage, "redis_stopped", server)
    with stage.act() as act:
        client = _Client(act, server, 6)
        servers.run("kill", "-STOP", server.pid)
        time.sleep(3)
        servers.run("kill", "-CONT", server.pid)
        delay = Delay(usual, client.longest(), at_least=2)
    culprit = Culprit("redis-server", ["stopped"], [server.pid], words=["stopped", r"\bkill\b"])
    yield act.stalled("redis_stopped", culprit, delay, pids=client.pids)


@scene()
def redis_bursts(stage):
    """A neighbour of higher priority takes the server's CPU for 200 ms in every 5 s."""
    server = stage.enter_context(servers.redis(under=on(BUSY_CPU, nice=19)))
    usual = yield from _twin(stage, "redis_bursts", server, seconds=5)
    with stage.act() as act:
        client = _Client(act, server, 50)
        neighbour = act.start(*on(BUSY_CPU, nice=-20), *python("bursts.py"), 0.2, 5)
        delay = Delay(usual, client.longest(), at_least=0.1)
    culprit = Culprit("python3", ["neighbour"], [neighbour.pid], words=["python3"])
    yield act.stalled("redis_bursts", culprit, delay, pids=client.pids)


@scene(healthy=["redis_long_poll", "redis_long_poll:server", "redis_no_clients"])
def redis_long_poll(stage):
    """A worker waits in BLPOP for jobs, which come seconds apart."""
    server = stage.enter_context(servers.redis(port=free_port()))
    with stage.act(whole_windows=True) as act:
        worker = act.start("redis-cli", *server.login, "-r", 3, "BLPOP", "jobs", 0)
        for pause in (2, 4, 2):
            time.sleep(pause)
            _ask(server, "LPUSH", "jobs", "work")
        assert output(worker).split().count("work") == 3
    yield act.healthy("redis_long_poll", pids=[worker.pid])
    yield act.healthy("redis_long_poll:server", pids=[server.pid])

    with stage.act(whole_windows=True) as act:
        time.sleep(8)
    yield act.healthy("redis_no_clients", pids=[server.pid])


@scene(healthy=["redis_replica"])
def redis_replica(stage):
    """A replica through steady writes, and the silence after them."""
    port = free_port()
    primary = stage.enter_context(servers.redis("--repl-diskless-sync-delay", 0, port=port))
    replica = stage.enter_context(servers.redis("--replicaof", "127.0.0.1", port))
    wait_until(lambda: "master_link_status:up" in _ask(replica, "INFO", "replication"), "the replica")
    with stage.act(whole_windows=True) as act:
        _ask(primary, "-r", 150, "-i", 0.02, "INCR", "visits")
        time.sleep(5)
        assert _ask(replica, "GET", "visits") == "150"
    yield act.healthy("redis_replica", pids=[replica.pid])
