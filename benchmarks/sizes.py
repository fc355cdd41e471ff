"""Bytes per interval on a real mixed workload, beside perf.data; and summaries of 500 active threads."""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import measure, service_loads
from stallscope.schemas.batch import Batch, decode, encode
from stallscope.store import open_store
from tests.tracing import running, stallscope

MIXED = """
perf bench sched messaging -g 2 -l 600 &
fio --name=j --directory={scratch} --ioengine=libaio --direct=1 --rw=randwrite \\
    --size=32M --runtime=4 --time_based &
for i in $(seq 300); do ls -l /usr/bin | sort | wc; done &
timeout 4 sh -c 'while :; do :; done'
wait
"""
ACTIVE_THREADS = """
import hashlib, random, threading, time
def work(end=time.monotonic() + 32):
    while time.monotonic() < end:
        hashlib.pbkdf2_hmac("sha1", b"", b"", random.randrange(50, 400))
        time.sleep(random.expovariate(10))
for _ in range(500):
    threading.Thread(target=work).start()
"""


def bytes_on_disk(scratch, files, table):
    stallscope("import", *files, "--store", scratch / "store")
    with open_store(str(scratch / "store")) as store:
        parts = store.query(f"SELECT bytes_on_disk FROM system.parts WHERE active AND table = '{table}_data'")
    return sum(part["bytes_on_disk"] for part in parts)


def intervals(scratch):
    output, perf_data = scratch / "detail", scratch / "perf.data"
    with running("collect", "--output", output, "--detail", "always"):
        workload = ["sh", "-c", MIXED.format(scratch=shlex.quote(str(scratch)))]
        subprocess.run([*measure.perf_sched_record(perf_data), *workload], check=True, capture_output=True)
    files = list(output.glob("*detail*.batch"))
    batches = [decode(path.read_bytes()) for path in files]
    alone = [
        Batch(b.header, [rows]) for b in batches for rows in b.tables if rows.table.name == "thread_intervals"
    ]
    count = sum(len(batch.tables[0]) for batch in alone)
    wire, everything = sum(len(encode(batch)) for batch in alone), sum(path.stat().st_size for path in files)
    disk = bytes_on_disk(scratch, files, "thread_intervals")
    print(f"{count:,} intervals. Bytes for each:")
    print(f"  on the wire {wire / count:.1f}, on disk {disk / count:.1f}")
    print(f"  on the wire with interrupts, stacks and work items {everything / count:.1f}")
    print(f"  in perf.data of the same run {perf_data.stat().st_size / count:.0f}")


def summaries(scratch):
    output = scratch / "summaries"
    with running("collect", "--output", output, "--detail", "off"):
        subprocess.run([sys.executable, "-c", ACTIVE_THREADS], check=True)
    whole = sorted(output.glob("*summary*.batch"))[1:-1]
    threads = [
        len(rows)
        for f in whole
        for rows in decode(f.read_bytes()).tables
        if rows.table.name == "thread_windows"
    ]
    rates = [path.stat().st_size / 10 / 1000 for path in whole]
    print(f"Summaries of {measure.spread(threads)} active threads: {measure.spread(rates, '.1f')} KB/s")
    disk = bytes_on_disk(scratch, whole, "thread_windows")
    print(f"  on disk {disk / sum(threads):.0f} bytes for each thread and window")
    print_waits_share(whole)


def print_waits_share(files):
    batches = [decode(path.read_bytes()) for path in files]
    bare = sum(len(encode(Batch(b.header, [r for r in b.tables if r.table.since < 3]))) for b in batches)
    whole = sum(len(encode(batch)) for batch in batches)
    added = (whole - bare) / len(files)
    print(f"  stalls, requests and disks add {whole / bare - 1:.1%}, or {added:.0f} bytes a window")


def services(scratch):
    with service_loads.postgres() as pgbench, service_loads.redis() as redis_benchmark:
        for name, load in {
            "an idle host": time.sleep,
            "pgbench": pgbench,
            "redis-benchmark": redis_benchmark,
        }.items():
            with running("collect", "--output", scratch / name, "--detail", "off"):
                load(32)
            whole = sorted((scratch / name).glob("*summary*.batch"))[1:-1]
            sizes = [path.stat().st_size for path in whole]
            print(f"Summaries of {name}: {measure.spread(sizes)} bytes a window")
            print_waits_share(whole)


if __name__ == "__main__":
    for part in (intervals, summaries, services):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
            part(Path(directory))
