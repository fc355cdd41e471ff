"""PostgreSQL and Redis on Unix sockets, each with its usual load generator."""

import csv
import statistics
from contextlib import contextmanager

from tests import servers


@contextmanager
def postgres():
    """Yields a function from seconds of load to transactions a second and their p99 in microseconds."""
    with servers.postgres("autovacuum=off") as server:  # it would fall into some bursts and not others

        def load(seconds):
            # Only reads, so that the figures are the scheduler's and not the disk's.
            options = ["-S", "-n", "-M", "prepared", "-c", 8, "-j", 2, "-T", seconds, "--log"]
            output = servers.run("pgbench", *server.login, *options, "postgres", cwd=server.folder)
            latencies = servers.pgbench_latencies(server.folder)
            return float(output.partition("tps = ")[2].split()[0]), statistics.quantiles(latencies, n=100)[98]

        servers.run("pgbench", *server.login, "-i", "-q", "-s", 2, "postgres")
        load(1)  # fills the caches
        yield load


@contextmanager
def redis():
    """Yields a function from seconds of load to requests a second and their p99 in microseconds."""
    with servers.redis() as server:

        def ask(test, requests):
            options = ["-t", test, "-n", requests, "-r", 10_000, "--csv"]
            (row,) = csv.DictReader(servers.run("redis-benchmark", *server.login, *options).splitlines())
            return float(row["rps"]), float(row["p99_latency_ms"]) * 1000

        rate, _ = ask("set", 100_000)  # redis-benchmark takes a count, and no duration
        yield lambda seconds: ask("get", int(rate * seconds))
