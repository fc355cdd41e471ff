"""What a fleet does with a release's data after an upgrade, and the figures that it then gets."""

import shutil
import subprocess
from contextlib import closing

from stallscope.collector.delivery.publisher import NatsSink
from stallscope.transport.broker import STREAMS
from tests.tracing import Recording, running, stallscope, wait_until
from tests.transport.servers import Broker

# The first host's run begins in the store and ends in the spool. The second wrote batch files.
STREAMED, FILED = "node1", "node2"


def open_kept_store(kept, directory):
    subprocess.run(["tar", "-xf", kept / "store.tar.xz", "--no-same-owner"], cwd=directory, check=True)
    return directory / "store"


def deliver_spool(kept, store, directory):
    """Through a collector's own publisher. A whole collector would add this machine's rows."""
    spool = shutil.copytree(kept / "spool", directory / "spool")
    with (
        Broker(directory / "broker", hosts=[STREAMED]) as broker,
        running("aggregate", "--store", store, env=broker.environment("aggregator")),
        closing(NatsSink(broker.settings(STREAMED), STREAMED, spool, 2**30)) as sink,
    ):
        assert sink.pending() == len(list(spool.glob("*.batch"))) > 0
        sink.start(0)
        assert sink.flush(120)
        wait_until_stored(broker)


def wait_until_stored(broker):
    wait_until(lambda: not any(map(broker.backlog, STREAMS.values())), "the aggregator")


def import_batches(kept, store):
    stallscope("import", kept / "batches", "--store", store)


def report(store, command, span):
    """An explicit range and zone keep today's date out of it."""
    return Recording(store).report(*command.split(), "--since", span, "--tz", "UTC")
