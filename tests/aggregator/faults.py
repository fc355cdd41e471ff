"""A small fleet of real processes, a seeded run of faults against it, and the audit afterwards."""

import json
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stallscope.store import open_store
from stallscope.transport.broker import REJECTED_STREAM, STREAMS, BrokerError
from tests.disks import fill, small_disk
from tests.transport.servers import STALLSCOPE, Broker, Process, eventually, server_of

# Rows in each detail batch. The cramped host's fill its disk and its memory in two seconds.
DETAIL_ROWS = {"roomy": 100, "cramped": 25_000}
FAULTS = (
    "kill_broker",
    "kill_node",
    "kill_aggregator",
    "freeze_aggregator",
    "kill_collector",
    "fill_spool_disk",
)


class Fleet:
    """Each fault is a context manager, and leaving it puts things right."""

    def __init__(self, directory, stack, seed, nodes, trace):
        self.directory, self.random, self.store = directory, random.Random(seed), directory / "store"
        self.disk = stack.enter_context(small_disk(directory / "disk", 2**20))
        program = server_of("trixie") if nodes > 1 else None  # Debian 12's is too old for a cluster
        hosts = [*DETAIL_ROWS, "traced"]
        self.broker = stack.enter_context(Broker(directory / "broker", hosts, nodes, program=program))

        def process(name, who, command):
            variables = os.environ | self.broker.environment(who)
            variables["PYTHONPATH"] = str(Path(__file__).parents[2])
            made = Process(command, directory / f"{name}.log", "ready", variables)
            stack.callback(made.end)
            return made.start(wait=False)

        aggregate = [STALLSCOPE, "aggregate", "--store", self.store, "--replicas", nodes]
        self.aggregators = [process(f"aggregator{number}", "aggregator", aggregate) for number in (1, 2)]
        self.collectors = []
        for host, disk in (("roomy", directory), ("cramped", self.disk)):
            arguments = [host, disk / "spool", directory / f"{host}.journal", DETAIL_ROWS[host]]
            self.collectors.append(
                process(host, host, [sys.executable, "-m", "tests.aggregator.feeder", *arguments])
            )
        if trace:
            options = ["--host", "traced", "--window", "1s", "--spool", directory / "traced"]
            self.collectors.append(process("traced", "traced", [STALLSCOPE, "collect", *options]))
        for each in (*self.aggregators, *self.collectors):
            each.await_ready()
        self._faulted = set()

    @contextmanager
    def _claim(self, processes):
        self._faulted.update(processes)
        yield
        self._faulted.difference_update(processes)

    def _any_of(self, processes):
        return [each for each in [self.random.choice(processes)] if each not in self._faulted]

    @contextmanager
    def _killed(self, processes):
        with self._claim(processes):
            for each in processes:
                assert each.running, f"{each.log.name} ended by itself:\n{each.output()}"
                each.end()
            yield
            for each in processes:
                each.start(wait=False)

    def kill_broker(self):
        return self._killed([node for node in self.broker.nodes if node not in self._faulted])

    def kill_node(self):
        return self._killed(self._any_of(self.broker.nodes))

    def kill_aggregator(self):
        return self._killed(self._any_of(self.aggregators))

    def kill_collector(self):
        return self._killed(self._any_of(self.collectors))

    @contextmanager
    def freeze_aggregator(self):
        with self._claim(chosen := self._any_of(self.aggregators)):
            for each in chosen:
                each.child.send_signal(signal.SIGSTOP)
            yield
            for each in chosen:
                each.child.send_signal(signal.SIGCONT)

    @contextmanager
    def fill_spool_disk(self):
        filler = fill(self.disk)
        yield
        filler.unlink(missing_ok=True)

    def journal(self, host):
        lines = (self.directory / f"{host}.journal").read_text().splitlines()
        return {(int(run), tier, int(sequence)) for run, tier, sequence in map(str.split, lines)}

    def let_batches_pass(self, count):
        """Faults last for a number of batches, so they are as harsh on a slow machine as on a fast one."""

        def made():
            return sum((self.directory / f"{host}.journal").read_bytes().count(b"\n") for host in DETAIL_ROWS)

        target = made() + count
        eventually(lambda: made() >= target or not any(each.running for each in self.collectors[:2]), 120)

    def settle(self):
        """Stops the collectors cleanly, and waits until the broker has nothing left."""
        for each in self.collectors:
            each.await_ready()
        for each in self.collectors:
            assert each.end(signal.SIGTERM, 300) == 0, each.output()

        def drained():
            with suppress(BrokerError):
                return not any(map(self.broker.backlog, STREAMS.values()))

        eventually(drained, 300)
        assert self.broker.backlog(REJECTED_STREAM) == 0
        for each in self.aggregators:
            each.await_ready()
        for each in self.aggregators:
            assert each.end(signal.SIGTERM) == 0, each.output()
        for log in self.directory.glob("*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()

    def audit(self, faults):
        command = [STALLSCOPE, "hosts", "--store", self.store, "--since", "2d", "--format", "json"]
        shown = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["hosts"]
        shown = {row["host"]: row["lost_batches"] for row in shown}
        with open_store(str(self.store)) as store:
            results = {host: self._audit_host(store, host, shown[host], faults) for host in DETAIL_ROWS}
            if len(self.collectors) > len(DETAIL_ROWS):
                results["traced"] = {"stored": len(_stored(store, "traced")), "shown_lost": shown["traced"]}
                assert shown["traced"] == 0, results
        assert results["roomy"]["lost"] == results["roomy"]["shown_lost"] == 0, results
        return results

    def _audit_host(self, store, host, shown_lost, faults):
        stored, given = _stored(store, host), self.journal(host)
        tiers = Counter(tier for _, tier, _ in stored)
        # Exactly once: every stored batch has all its rows, and there are no others.
        for table, rows in (
            ("thread_windows", tiers["summary"]),
            ("sched_intervals", tiers["detail"] * DETAIL_ROWS[host]),
        ):
            counted = store.query(
                f"SELECT count() AS n FROM {table} WHERE host = {{host:String}}", {"host": host}
            )
            assert counted == [{"n": rows}], (host, table, counted, rows)

        result = {"stored": len(stored), "lost": len(given - stored), "shown_lost": shown_lost}
        # A batch whose acknowledgement never came may be both stored and counted as dropped.
        assert result["lost"] <= shown_lost <= result["lost"] + 4 * faults, (host, result)
        return result


def _stored(store, host):
    rows = store.query("SELECT run, tier, sequence FROM batches WHERE host = {host:String}", {"host": host})
    keys = {tuple(row.values()) for row in rows}
    assert keys and len(keys) == len(rows)
    return keys


def run_faults(directory, seed, count, nodes=3, trace=False, longest=100, say=lambda text: None):
    """Injects `count` faults, every kind in turn and often two at once. Returns each host's audit.

    A fault lasts for up to `longest` batches, and 40 are made each second.
    """
    with ExitStack() as stack:
        fleet = Fleet(directory, stack, seed, nodes, trace)
        chance = fleet.random
        plan = [name for _ in range(0, count, len(FAULTS)) for name in chance.sample(FAULTS, len(FAULTS))]
        del plan[count:]
        fleet.let_batches_pass(20)
        while plan:
            together = [plan.pop(0) for _ in range(min(chance.choice([1, 2]), len(plan)))]
            say(f"{count - len(plan)}/{count} {' + '.join(together)}")
            with ExitStack() as faults:
                for name in together:
                    faults.enter_context(getattr(fleet, name)())
                fleet.let_batches_pass(chance.randint(longest // 5, longest))
            fleet.let_batches_pass(chance.randint(0, 2 * longest))
        fleet.settle()
        return fleet.audit(count)
