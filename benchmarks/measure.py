"""What the benchmarks share: tracers to run a workload under, and readings of a process."""

import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from stallscope.aggregator.ingest import Ingest
from stallscope.schemas.tables.health import HEALTH
from stallscope.transport.local_broker import local_broker
from tests.tracing import WITH_TRACEFS, running, wait_until

CPU = max(os.sched_getaffinity(0))
MMAPABLE = 1 << 10


def spread(values, form=".0f"):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def pipe_ns_per_switch(loops=200_000, wrapper=(), cpu=CPU):
    command = [*wrapper, "taskset", "-c", str(cpu), "perf", "bench", "sched", "pipe", "-l", str(loops)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.search(r"([\d.]+) usecs/op", output)[1]) * 1000 / 2  # a loop is two switches


def context_switches():
    return int(re.search(r"ctxt (\d+)", Path("/proc/stat").read_text())[1])


def family(pid):
    children = (
        child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()
    )
    return [pid, *(found for child in children for found in family(int(child)))]


def cpu_ns(pid):
    files = (path for member in family(pid) for path in Path(f"/proc/{member}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files)


def resident_mb(pid):
    """The first process's resident pages, and those of its children that it does not share."""

    def kb(member, pattern):
        return sum(
            map(
                int,
                re.findall(rf"^{pattern}:\s+(\d+)", Path(f"/proc/{member}/smaps_rollup").read_text(), re.M),
            )
        )

    first, *children = family(pid)
    return (kb(first, "Rss") + sum(kb(child, r"Private_(?:Clean|Dirty)") for child in children)) / 1024


def unmapped_maps_mb(pid):
    """The BPF maps that its programs use, but for those that are in its resident pages already."""
    programs = []
    for path in (path for member in family(pid) for path in Path(f"/proc/{member}/fdinfo").iterdir()):
        with suppress(FileNotFoundError):  # an iterator comes and goes
            programs += re.findall(r"^prog_id:\s+(\d+)", path.read_text(), re.M)

    def show(what, number):
        return json.loads(
            subprocess.check_output(["/usr/sbin/bpftool", "-j", what, "show", "id", str(number)])
        )

    maps = {number for program in set(programs) for number in show("prog", program).get("map_ids", ())}
    shown = [show("map", number) for number in maps]
    is_mapped = [each["flags"] & MMAPABLE or each["type"] == "ringbuf" for each in shown]
    return (
        sum(each["bytes_memlock"] for each, mapped in zip(shown, is_mapped, strict=True) if not mapped)
        / 2**20
    )


class Health:
    """Stands where the store would, so that the aggregator's own CPU disturbs nothing."""

    def __init__(self):
        self.events, self.losses, self.finished = 0, Counter(), False

    def insert(self, batches, **_):
        for row in (
            row
            for batch in batches
            for rows in batch.tables
            if rows.table is HEALTH
            for row in rows.records()
        ):
            self.events += row["events"]
            self.losses.update({loss["name"]: loss["count"] for loss in row["losses"]})
            self.finished |= bool(row["last"])

    def rolling_up(self, *_, **__):
        return ()


@contextmanager
def collector(*options):
    """`collect` with its defaults, publishing to a real broker. `health` is whole after the block."""
    with tempfile.TemporaryDirectory() as scratch, local_broker(Path(scratch, "broker")) as broker:
        health, stop, ready = Health(), threading.Event(), threading.Event()
        consumer = threading.Thread(target=Ingest(broker, health).run, args=(stop, ready.set))
        consumer.start()
        try:
            ready.wait()
            login = {
                **os.environ,
                "STALLSCOPE_NATS_USER": broker.user,
                "STALLSCOPE_NATS_PASSWORD": broker.password,
            }
            began = time.monotonic()
            with running(
                "collect", "--nats", broker.urls[0], "--spool", Path(scratch, "spool"), *options, env=login
            ) as daemon:
                daemon.ready_s, daemon.health = time.monotonic() - began, health
                yield daemon
            wait_until(lambda: health.finished, "the last window")
        finally:
            stop.set()
            consumer.join()


@contextmanager
def runqlat():
    with subprocess.Popen(["stdbuf", "-oL", "/usr/sbin/runqlat"], stdout=subprocess.PIPE) as tool:
        if not tool.stdout.readline():  # printed once it is attached
            raise SystemExit("runqlat did not start. It needs root, and Debian's libbpf-tools")
        yield tool
        tool.send_signal(signal.SIGINT)
        tool.stdout.read()


def perf_sched_record(output):
    """A prefix for a command."""
    return [*WITH_TRACEFS, "perf", "sched", "record", "-q", "-o", str(output), "--"]
