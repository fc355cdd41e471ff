"""Keeps a release's store, spool and batch files, and the figures that it gave for them.

    RELEASE/.venv/bin/python -m tests.compatibility.record tests/compatibility/releases/NAME

The interpreter decides whose code writes and reads the data. Only guests are traced. Never make a
release's fixtures again; where a later release corrects a figure, edit it and say why in the commit.
"""

import json
import math
import signal
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from stallscope.store import open_store
from tests.collector.probes.rds.cluster import ready, traffic
from tests.compatibility import upgrade
from tests.compatibility.contents import all_contents
from tests.compatibility.upgrade import FILED, STREAMED
from tests.guest.lab import BROKER_URL, LinkedGuests
from tests.tracing import STALLSCOPE, Recording, running, stallscope, wait_until
from tests.transport.servers import Broker

TESTS = Path(__file__).resolve().parents[1]
FAULTS = ["/usr/bin/python3", "-I", "-S", TESTS / "analysis/why/workloads.py"]
INVERSION = [
    "/usr/bin/python3",
    "-I",
    "-S",
    TESTS / "collector/probes/priorities/inversion.py",
    "--real-time",
]
# Rows expire by their own time, even as they arrive, and this is the longest that a store can keep them.
RETENTION = ["--detail", "3650d", "--capture", "3650d", "--summary", "3650d"]
STARTING_S = 600
SMALL_RECORDER = ["--recorder-bytes", "2MB", "--triggers", "off,rds=2s"]

OF_THE_STORE = ["hosts", "captures"]
OF_EVERYTHING = [
    "hosts",
    "captures",
    "thieves --top 5",
    "thieves --comm victim --top 5",
    "irqs --top 10",
    "why --top 3",
    f"why --host {STREAMED} --comm victim --top 3",
    f"why --host {FILED} --comm victim --top 3",
    "stacks --sort time --top 5",
    "workqueues --top 5",
    "workqueues --stalls --top 5",
    "rds",
    "rds --stalls",
    "timeline --comm victim --top 10",
    "compare --top 5",
]
# These say when the spool was delivered.
OF_THE_DELIVERY = ("lag_ns", "skew_ns")


def trace(kept, scratch):
    store, spool = scratch / "store", scratch / "shared/spool"
    spool.parent.mkdir()
    stallscope("migrate", "--store", store)
    stallscope("retention", *RETENTION, "--store", store)
    with Broker(scratch / "broker", hosts=[STREAMED]) as broker:
        port = urlsplit(broker.urls[0]).port
        with LinkedGuests("6.1", kernel_b="6.12", broker_port=port, share=[spool.parent]) as pair:
            a, b = pair.guests
            environment = broker.environment(STREAMED) | {"STALLSCOPE_NATS": BROKER_URL}

            def collect(guest, *options, env=environment):
                return guest.start([STALLSCOPE, "collect", "--label", "rack=r1", *options], env=env)

            with running("aggregate", "--store", store, env=broker.environment("aggregator")):
                # Two runs overlap under one name, so the later one's first window must stay hidden.
                namesake = collect(b, "--host", STREAMED, "--probes", "sched", "--detail", "always")
                streaming = collect(a, *SMALL_RECORDER, "--spool", spool, "--user", "root")
                for collector in (namesake, streaming):
                    collector.wait_for_line("ready", STARTING_S)
                time.sleep(1)
                namesake.stop()
                filing = collect(b, "--detail", "off", "--output", spool.parent / "batches", env={})
                _capture_faults(a, broker, store)
                filing.wait_for_line("ready", STARTING_S)
                upgrade.wait_until_stored(broker)
                broker.kill()
            _break_the_link(pair)
            for collector in (filing, streaming):
                collector.stop()
    for name in ("spool", "batches"):
        (kept / name).mkdir()
        for path in (spool.parent / name).iterdir():
            (kept / name / path.name).write_bytes(path.read_bytes())
    with tarfile.open(kept / "store.tar.xz", "w:xz") as archive:
        archive.add(store, "store")


def _capture_faults(guest, broker, store):
    """Two captures, of which the first is pinned."""
    recording = Recording(store)
    time.sleep(10 - time.time() % 10)  # past the hidden window
    for count, workload in enumerate([INVERSION, [*FAULTS, "stalled_workqueue"]], 1):
        guest.run(workload)
        asked = ["--host", STREAMED, "--last", "2s", "--wait", "2m", "--store", store]
        stallscope("capture", *asked, env=broker.environment("operator"))
        wait_until(lambda n=count: len(recording.report("captures")["captures"]) == n, "the capture")
    covered = (
        f"SELECT 1 FROM collector_health WHERE toUnixTimestamp64Nano(time) + window_ns > {time.time_ns()}"
    )
    guest.run([*FAULTS, "cpu_hog", "quota", "direct_io"])
    wait_until(lambda: recording.sql(covered), "the captures' windows")
    stallscope("captures", recording.report("captures")["captures"][-1]["id"], "--pin", "--store", store)


def _break_the_link(pair):
    """The stall triggers a capture, which stays in the spool."""
    lanes = [(pair.a, pair.b), (pair.b, pair.a)]
    ready([traffic(guest, "receive", local=guest.addresses[0]) for guest in pair.guests])
    senders = ready(
        [traffic(g, "send", local=g.addresses[0], peer=to.addresses[0], rate=5) for g, to in lanes]
    )
    time.sleep(5)
    pair.link_down()
    for _ in range(3):
        for process in [guest.start([*FAULTS, "wakeup_chain"]) for guest in pair.guests]:
            process.wait()
        time.sleep(4)
    pair.link_up()
    for sender in senders:
        sender.signal(signal.SIGTERM)


def figures(kept, scratch, span):
    def stage(commands):
        with open_store(str(store)) as opened:
            views = all_contents(opened)
        return {"views": views, "reports": {each: upgrade.report(store, each, span) for each in commands}}

    store = upgrade.open_kept_store(kept, scratch)
    of_the_store = stage(OF_THE_STORE)
    upgrade.deliver_spool(kept, store, scratch)
    upgrade.import_batches(kept, store)
    of_everything = stage(OF_EVERYTHING)
    for row in of_everything["reports"]["hosts"]["hosts"]:
        for field in OF_THE_DELIVERY:
            del row[field]
    return {"range": span, "store": of_the_store, "everything": of_everything}


def a_row_a_line(value, depth=0):
    if depth < 5 and value and isinstance(value, dict):
        items = [f"{json.dumps(key)}: {a_row_a_line(each, depth + 1)}" for key, each in value.items()]
        return "{\n" + ",\n".join(items) + "\n}"
    if depth < 5 and isinstance(value, list) and any(isinstance(each, dict) for each in value):
        return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
    return json.dumps(value)


def keep(kept):
    kept.mkdir(parents=True)
    since = math.floor(time.time())
    with tempfile.TemporaryDirectory() as scratch:
        trace(kept, Path(scratch))
    span = f"{since}..{math.floor(time.time())}"
    with tempfile.TemporaryDirectory() as scratch:
        (kept / "figures.json").write_text(a_row_a_line(figures(kept, Path(scratch), span)) + "\n")


if __name__ == "__main__":
    keep(Path(sys.argv[1]).resolve())
