"""A simulated fleet: summary batches really recorded on this host, replayed under many names and times.

Recording needs root. RDS needs a fabric, so its rows are written out.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from benchmarks.recorded_host import WINDOW_NS, WINDOW_S, table
from stallscope.schemas.batch import Batch, decode
from stallscope.schemas.rows import Rows, Text
from stallscope.schemas.tables.health import HEALTH, ProbeState
from stallscope.schemas.tables.rds import RDS_WINDOWS
from tests.collector.workloads import fork, spin
from tests.tracing import stallscope

WORKER = "worker"
RDS_PEERS = 4

_RECORDED_S = 32  # holds at least two whole windows
_WORKERS = 100
_ODD_EVERY = 200  # so that `compare` has outliers to explain


def record(directory):
    """Traces this host, beside a hundred lightly loaded workers, unless the directory holds batches."""
    if not any(directory.glob("*.batch")):
        print(f"Recording this host for {_RECORDED_S} s", file=sys.stderr)
        with _workers():
            options = ["--window", f"{WINDOW_S}s", "--detail", "off", "--duration", f"{_RECORDED_S}s"]
            stallscope("collect", "--output", directory, *options)
    batches = [decode(path.read_bytes()) for path in sorted(directory.glob("*summary*.batch"))]
    return [batch for batch in batches if WINDOW_NS in table(batch, "health")["window_ns"]]


@contextmanager
def _workers():
    command = [sys.executable, "-m", "benchmarks.simulated_fleet"]
    with subprocess.Popen(command, start_new_session=True) as parent:
        try:
            yield
        finally:
            os.killpg(parent.pid, signal.SIGKILL)


def _work():
    random.seed(os.getpid())
    end = time.monotonic() + 10 * _RECORDED_S
    while time.monotonic() < end:
        time.sleep(random.expovariate(10))
        spin(0.0001)


class Fleet:
    """Each host has `threads` active threads: workers, and up to as many of the busiest others."""

    def __init__(self, recorded, hosts, threads, start_ns):
        self.hosts = [f"host{number}" for number in range(hosts)]
        self.start_ns = start_ns // WINDOW_NS * WINDOW_NS
        kept = _chosen_threads(recorded, threads)
        self._header = recorded[0].header
        self._windows = [[_prepared(rows, kept) for rows in batch.tables] for batch in recorded]
        self._recorded_at = [int(table(batch, "health")["time"][0]) for batch in recorded]
        self._rds = [rds_rows(number, hosts) for number in range(hosts)]

    def batch(self, host, window):
        """What host number `host` sends for its window number `window`."""
        turn = (host + window) % len(self._windows)
        now = self.start_ns + window * WINDOW_NS
        tables = [
            shifted(rows, now - self._recorded_at[turn])
            for rows in self._windows[turn]
            # A collector repeats the rows of sleeping threads only hourly.
            if rows.table.name != "thread_lives" or window % 360 < len(self._windows)
        ]
        if host % _ODD_EVERY == 1:
            tables = [starved(rows) if rows.table.name == "thread_windows" else rows for rows in tables]
        header = replace(
            self._header,
            host=self.hosts[host],
            run=host + 1,
            sequence=window,
            clock_offset_ns=self._header.clock_offset_ns + self.start_ns - self._recorded_at[0],
        )
        return Batch(header, [*tables, shifted(self._rds[host], now)])

    def rows(self, name, windows):
        """How many rows of a table that is sent in every window the whole fleet sends."""
        sizes = [sum(len(rows) for rows in tables if rows.table.name == name) for tables in self._windows]
        turns = (host + window for host in range(len(self.hosts)) for window in range(windows))
        return sum(sizes[turn % len(sizes)] for turn in turns)


def _chosen_threads(recorded, count):
    workers, others = Counter(), Counter()
    for batch in recorded:
        rows = table(batch, "thread_windows")
        for thread, comm, ran in zip(rows["thread"], rows["comm"].tolist(), rows["run_ns"], strict=True):
            # Those that were there in every window come first.
            (workers if comm.startswith(WORKER) else others)[int(thread)] += 100 * WINDOW_NS + int(ran)
    chosen = [thread for thread, _ in others.most_common(count // 2)]
    return chosen + [thread for thread, _ in workers.most_common(count - len(chosen))]


def _prepared(rows, threads):
    if rows.table.name in ("thread_windows", "stack_windows"):
        rows = rows.take(np.flatnonzero(np.isin(rows["thread"], np.array(threads, np.uint64))))
    return with_rds_active(rows)


def with_rds_active(rows):
    columns = {name: v.trimmed() if isinstance(v, Text) else v for name, v in rows.columns.items()}
    if rows.table is HEALTH:
        is_rds = np.array([name == "rds" for name in rows["probes.name"].tolist()])
        columns["probes.state"] = np.where(is_rds, ProbeState.ACTIVE, rows["probes.state"])
        reasons = zip(is_rds, rows["probes.reason"].tolist(), strict=True)
        columns["probes.reason"] = ["" if simulated else reason for simulated, reason in reasons]
    return Rows(rows.table, columns)


def shifted(rows, by_ns):
    moved = object.__new__(Rows)  # checking every column again would be most of the cost of a replay
    moved.table, moved.columns = rows.table, rows.columns | {"time": rows["time"] + by_ns}
    return moved


def starved(rows):
    """The same waits for a twentieth of the work."""
    ran = rows["run_ns"] // 20
    return Rows(
        rows.table, rows.columns | {"run_ns": ran, "sleep_ns": rows["sleep_ns"] + rows["run_ns"] - ran}
    )


def rds_rows(host, hosts):
    """Two lanes to each of the hosts on either side."""

    def address(number):
        return "10.8.{}.{}".format(*divmod(number % max(hosts, RDS_PEERS + 1), 256))

    rows = []
    for step in range(-RDS_PEERS // 2, RDS_PEERS // 2 + 1):
        for tos in (0, 4) if step else ():
            sent = random.Random(f"{host} {step} {tos}").randrange(1000, 50_000)
            lane = {"local": address(host), "peer": address(host + step), "tos": tos}
            counts = {"send_msg": sent, "send_xmit": sent * 8 // 7, "ib_xmit": sent, "send_cqe": sent}
            rows.append(
                {"time": 0, "window_ns": WINDOW_NS, "transport": "ib", **lane, **counts}
                | {"bytes": sent * 256, "send_ns": sent * 9000, "cqe_timed": 90, "cqe_wait_ns": 10**7}
                | dict.fromkeys(("send_errors", "queued", "stuck_ns", "reconnects", "retransmits"), 0)
                | {"unacked": 3, "connected": 1, "blocked_senders": 0, "congested_senders": 0}
                | {"senders": [{"pid": 4000 + tos, "comm": WORKER, "count": sent, "bytes": sent * 256}]}
                | {"send_times": [{"bucket": 48 + n, "count": sent // 10} for n in range(10)]}
                | _beyond_sending(sent, 4000 + tos)
            )
    return Rows.from_records(RDS_WINDOWS, rows)


def _beyond_sending(sent, pid):
    """As many come back, and a tenth of them move a block."""
    moved, irq = sent // 10, {"cpu": 3, "irq": 90, "name": "mlx5_comp3", "samples": sent // 16}
    return (
        {"arrived_msg": sent, "arrived_bytes": sent * 256, "recv_msg": sent, "recv_bytes": sent * 256}
        | {"unread_timed": sent, "unread_ns": sent * 20_000, "longest_unread_ns": sent * 40}
        | {
            "rdma_writes": moved,
            "rdma_write_bytes": moved * 8192,
            "gap_ns": 1_300_000,
            "longest_gap_ns": 700_000,
        }
        | dict.fromkeys(
            ("rdma_reads", "rdma_read_bytes", "rdma_failures", "drops", "blocked_ns", "congested_ns"), 0
        )
        | {"receivers": [{"pid": pid, "comm": WORKER, "count": sent, "bytes": sent * 256}]}
        | {"handlers": [irq | {"side": side} for side in ("send", "receive")]}
        | {"rdma_times": [{"bucket": 58 + n, "count": moved // 8} for n in range(8)]}
        | {"gaps": [{"bucket": 76, "count": 1}, {"bucket": 77, "count": 1}]}
    )


if __name__ == "__main__":
    for pid in [fork(f"{WORKER}{number}", _work) for number in range(_WORKERS)]:
        os.waitpid(pid, 0)
