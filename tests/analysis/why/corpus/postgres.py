"""PostgreSQL under pgbench. The victim is the server, with all of its processes."""

import os
import statistics
import time
from pathlib import Path

from tests import servers
from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import BUSY_CPU, ON_DISK, QUIET_CPU, family, on, output, scene, tell

# For scenes that are not about the disk. One that is shared with other machines has real stalls of its own.
_NO_FLUSHES = "fsync=off"


def _database(stage, *settings, under=()):
    # Autovacuum's workers would come and go unseen by `family`.
    server = stage.enter_context(servers.postgres("autovacuum=off", *settings, under=under, parent=ON_DISK))
    servers.run("pgbench", *server.login, "--initialize", "--quiet", "postgres")
    servers.run("pgbench", *server.login, "--no-vacuum", "--transactions", 100, "postgres")
    return server


class _Pgbench:
    """Four clients, which have run undisturbed for a while when this returns."""

    def __init__(self, act, server, *options, seconds=8):
        self._folder = server.folder
        words = [servers.program("pgbench"), *server.login, "-n", "-c", 4, "-T", seconds, "--log", *options]
        self._process = act.start(*on(QUIET_CPU), *words, "postgres", cwd=server.folder)
        time.sleep(1.5)
        self.server_pids = family(server.pid)

    def latencies(self):
        output(self._process)
        return [microseconds / 1e6 for microseconds in servers.pgbench_latencies(self._folder)]


def _disk_names(path):
    """A regular expression for the device that holds it, or any that this is part of or is built on."""
    number = os.stat(path).st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve(strict=True)
    devices = [device, *(below.resolve() for below in device.glob("slaves/*"))]
    devices += [part.parent for part in devices if (part / "partition").exists()]
    return "|".join(device.name for device in devices)


@scene(faults=["postgres_gzip", "postgres_fio"], healthy=["postgres_neighbours:twin"], alone=True)
def postgres_neighbours(stage):
    """Both faults meet the same load, which commits to disk, so they have one twin."""
    server = _database(stage, under=on(BUSY_CPU))
    load = ["--builtin", "simple-update", "--rate", 200]  # at twice that, a slower CPU has a queue of its own
    writes = ["--name=writes", f"--directory={stage.folder}", "--size=256m", "--rw=write", "--bs=1m"]
    writes += ["--direct=1", "--ioengine=libaio", "--iodepth=64", "--numjobs=2", "--thread"]
    servers.run("fio", *writes, "--create_only=1")
    disk = _disk_names(server.folder)

    with stage.act(whole_windows=True) as act:
        pgbench = _Pgbench(act, server, *load)
        usual = statistics.mean(pgbench.latencies())
    yield act.healthy("postgres_neighbours:twin", pids=pgbench.server_pids)

    with stage.act(whole_windows=True) as act:
        pgbench = _Pgbench(act, server, *load)
        # Each has a session, as each backend has, so that autogroups give them equal shares.
        hogs = [act.hog(BUSY_CPU, start_new_session=True).pid for _ in range(6)]
        delay = Delay(usual, statistics.mean(pgbench.latencies()))
    culprit = Culprit("gzip", ["neighbour"], pids=hogs, words=["gzip"])
    yield act.stalled("postgres_gzip", culprit, delay, pids=pgbench.server_pids)

    with stage.act(whole_windows=True) as act:
        pgbench = _Pgbench(act, server, *load)
        fio = act.start(*on(QUIET_CPU), "fio", *writes, "--time_based", "--runtime=6")
        delay = Delay(usual, statistics.mean(pgbench.latencies()))
        output(fio)
    culprit = Culprit("fio", ["disk"], [fio.pid], resource_kinds=["disk"], resource=disk, words=[disk, "fio"])
    yield act.stalled("postgres_fio", culprit, delay, pids=pgbench.server_pids)


def _lock_waits(server):
    """By the server's own account. The first waits for the transaction, and the others behind it."""
    functions = {"transactionid": "XactLockTableWait", "tuple": "LockTuple"}
    query = "SELECT pid, wait_event FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    rows = servers.run("psql", *server.login, "-XAtc", query, "postgres").split()
    return {pid: functions[event] for pid, event in (row.split("|") for row in rows)}


@scene()
def postgres_idle_transaction(stage):
    """A client updates the row that every transaction needs, and goes to lunch before it commits."""
    server = _database(stage, _NO_FLUSHES)

    def update(act, idle_seconds):
        psql = act.start("psql", *server.login, "-XAtq", "-v", "ON_ERROR_STOP=1", "postgres")
        tell(psql, "SELECT pg_backend_pid();")
        backend = int(psql.stdout.readline())
        pgbench = _Pgbench(act, server, "--rate", 40)
        tell(psql, "BEGIN; UPDATE pgbench_branches SET bbalance = bbalance + 1 WHERE bid = 1;")
        time.sleep(idle_seconds / 2)
        waiting = _lock_waits(server) if idle_seconds else {}
        time.sleep(idle_seconds / 2)
        tell(psql, "COMMIT;")
        longest = max(pgbench.latencies())
        output(psql)
        return backend, pgbench.server_pids, longest, waiting

    with stage.act(whole_windows=True) as act:
        _, pids, usual, _ = update(act, 0)
    yield act.healthy("postgres_idle_transaction:twin", pids=pids)

    with stage.act(whole_windows=True) as act:
        backend, pids, longest, waiting = update(act, 4)
    culprit = Culprit(
        "postgres",
        ["lock"],
        [backend],
        words=[rf"\b{backend}\b", "idle"],
        waited_in=["PostgresMain", "main"],
        each_waited_in=waiting,
        held_in=["pq_getbyte", "PostgresMain", "main"],
    )
    yield act.stalled("postgres_idle_transaction", culprit, Delay(usual, longest, at_least=3), pids=pids)


@scene(healthy=["postgres_replica", "postgres_no_clients"])
def postgres_replica(stage):
    """A streaming replica through steady writes and the silence after them, and then its idle primary."""
    primary = _database(stage, _NO_FLUSHES)
    replica = stage.enter_context(servers.postgres(_NO_FLUSHES, parent=ON_DISK, replica_of=primary))

    def transactions(server):
        query = "SELECT count(*) FROM pgbench_history"
        return int(servers.run("psql", *server.login, "-XAtc", query, "postgres"))

    before = transactions(replica)
    with stage.act(whole_windows=True) as act:
        _Pgbench(act, primary, "--rate", 40, seconds=3).latencies()
        time.sleep(5)
        pids = family(replica.pid)
    writes = act

    with stage.act(whole_windows=True) as act:
        time.sleep(8)
    yield act.healthy("postgres_no_clients", pids=family(primary.pid))

    with stage.act():
        assert before < transactions(replica) == transactions(primary), "the replica is not streaming"
    yield writes.healthy("postgres_replica", pids=pids)
