import threading
from contextlib import ExitStack, contextmanager

import pytest

from stallscope.aggregator.ingest import Ingest
from stallscope.collector.delivery.publisher import NatsSink
from stallscope.store import open_store
from stallscope.transport.streams import StreamOptions
from tests.store.servers import copy_of_empty_store
from tests.transport.servers import Broker


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker") as started:
        yield started


@pytest.fixture
def store(tmp_path):
    with open_store(copy_of_empty_store(tmp_path), serve=True) as opened:
        yield opened


@pytest.fixture
def sink_for(tmp_path):
    """Makes started sinks, which are closed after the test."""
    with ExitStack() as stack:

        def make(settings, host="a", spool_bytes=2**26, wait_s=30, **more):
            sink = NatsSink(settings, host, tmp_path / f"spool-{host}", spool_bytes, **more)
            stack.callback(sink.close)
            sink.start(wait_s)
            return sink

        yield make


@contextmanager
def ingesting(settings, store, **options):
    ingest = Ingest(settings, store, StreamOptions(**{"ack_wait_s": 1, **options}), coalesce_s=0.1)
    stop, ready = threading.Event(), threading.Event()
    thread = threading.Thread(target=ingest.run, args=(stop, ready.set))
    thread.start()
    try:
        assert ready.wait(60), ingest.problem
        yield ingest
    finally:
        stop.set()
        thread.join()


def deliver(sink, *batches):
    for batch in batches:
        sink.put(batch)
    assert sink.flush(60)


def totals(store):
    """Thread windows, their summed run time, and intervals."""
    (row,) = store.query(
        "SELECT count() AS windows, sum(run_ns) AS run_ns, "
        "(SELECT count() FROM sched_intervals) AS intervals FROM thread_windows"
    )
    return tuple(row.values())


def metric(source, name):
    return next(each.value for each in source.metrics() if each.name == name)
