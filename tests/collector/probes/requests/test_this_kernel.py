"""Every request is counted, as a request or as a loss, on busy sockets and on many."""

import os
import re
import resource
import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests import servers
from tests.tracing import tracing

pytestmark = pytest.mark.kernel

REQUESTS, CLIENTS = 150_000, 8


@pytest.mark.parametrize("over_tcp", [False, True])
def test_busy_sockets_are_counted_in_full_and_their_stall_is_not_missed(tmp_path, over_tcp):
    """redis-benchmark's sockets take the short way. Redis's own counter is the ground truth."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1] * over_tcp
    with servers.redis(port=port) as server, tracing(tmp_path) as recording:
        options = ["-t", "get", "-n", REQUESTS, "-c", CLIENTS, "-q"]
        words = servers.command("redis-benchmark", *server.login, *options)
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as load:
            time.sleep(0.4)
            os.kill(server.pid, signal.SIGSTOP)
            time.sleep(0.3)
            os.kill(server.pid, signal.SIGCONT)
        counters = servers.run("redis-cli", *server.login, "INFO", "commandstats")
    answered = int(re.search(r"cmdstat_get:calls=(\d+)", counters)[1])
    rows = recording.sql(
        f"""SELECT role, sum(count) AS count, sum(arraySum(bucket_count)) AS in_buckets,
        max(longest_ns) AS longest FROM request_time
        WHERE pid IN ({server.pid}, {load.pid}) GROUP BY role"""
    )
    assert len(rows) == 2
    for row in rows:
        # Each program also has a request or two of its own, and a window's edge can strand a few.
        assert row["in_buckets"] == row["count"] == pytest.approx(answered, abs=64 * CLIENTS)
        assert 0.29e9 < row["longest"] < 0.4e9
    (stall,) = recording.sql(f"SELECT * FROM stalls WHERE pid = {load.pid} AND relation = 'stopped'")
    assert (stall["culprit_pid"], stall["evidence"]) == (server.pid, "request")


def test_a_request_that_the_table_of_sockets_has_no_room_for_is_a_loss(tmp_path):
    connections = 5000 + 512 * os.cpu_count()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as sockets, tracing(tmp_path) as recording:
        listener = sockets.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(f"\0many-{os.getpid()}")
        listener.listen()
        pairs = []
        for _ in range(connections):
            client = sockets.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(listener.getsockname())
            pairs.append((client, served := sockets.enter_context(listener.accept()[0])))
            client.send(b"?")
            served.recv(1)
        for client, served in reversed(pairs):
            served.send(b"!")
            client.recv(1)
    (counted,) = recording.sql(f"SELECT sum(count) AS count FROM request_time WHERE pid = {os.getpid()}")
    (lost,) = recording.sql("SELECT sum(losses['requests.map_full']) AS count FROM collector_health")
    assert 0 < lost["count"] < connections
    assert counted["count"] + lost["count"] == pytest.approx(2 * connections, abs=20)


def test_a_request_on_a_busy_socket_is_followed_to_the_holder_of_its_lock(tmp_path):
    """Its server has answered nobody since, however many of its requests were only counted."""
    with servers.postgres("fsync=off") as server, tracing(tmp_path) as recording:
        servers.run("pgbench", *server.login, "--initialize", "--quiet", "postgres")
        words = servers.command("pgbench", *server.login, "-n", "-T", 3, "postgres")
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as load:
            time.sleep(1)
            hold = "SELECT pg_backend_pid(); LOCK pgbench_tellers; SELECT pg_sleep(0.7)"
            holder = int(servers.run("psql", *server.login, "-XAtqc", hold, "postgres").split()[0])
    rows = recording.sql(f"SELECT * FROM stalls WHERE pid = {load.pid} AND duration_ns > 6e8")
    assert [(row["status"], row["relation"], row["culprit_pid"]) for row in rows] == [
        ("stalled", "lock", holder)
    ]
