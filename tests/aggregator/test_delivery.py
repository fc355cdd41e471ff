"""From a sink through a real nats-server into the real store."""

import queue
import signal
import threading
from contextlib import closing

import pytest

from stallscope.aggregator.captures import CaptureFollower
from stallscope.collector.delivery.publisher import NatsSink
from stallscope.schemas.columns import Tier
from stallscope.store import QueryFailed, StoreUnavailable
from stallscope.transport.broker import CONSUMER, REJECTED_STREAM, STREAMS
from tests.aggregator.batches import detail, summary
from tests.aggregator.conftest import deliver, ingesting, metric, totals
from tests.transport.servers import eventually

pytestmark = pytest.mark.waits

SUMMARIES = STREAMS[Tier.SUMMARY]


class Failing:
    """The real store, failing for as long as `error` is set."""

    def __init__(self, store, error=None):
        self.store, self.error, self.sizes = store, error, []
        self.rolling_up = store.rolling_up

    def insert(self, batches, **stamps):
        if self.error:
            raise self.error
        self.sizes.append(len(batches))
        self.store.insert(batches, **stamps)


def test_batches_delivered_twice_change_no_figure(broker, store, sink_for, monkeypatch):
    seen = []
    monkeypatch.setattr(CaptureFollower, "on_stored", seen.append)
    with ingesting(broker.settings("aggregator"), store) as ingest:
        sinks = {host: sink_for(broker.settings(host), host) for host in "ab"}
        for _ in range(2):
            for host, sink in sinks.items():
                deliver(sink, summary(0, host), summary(1, host), detail(0, host))
            assert ingest.wait_until_stored(60)
            assert totals(store) == (4, 4000, 20)
        assert sum(metric(ingest, "stored_batches_total").values()) == len(seen) >= 12
    stamps = store.query("SELECT sent, received FROM batches")
    assert len(stamps) == 6
    assert all(row["sent"] <= row["received"] for row in stamps)


def test_a_collector_that_starts_before_any_stream_exists_loses_nothing(broker, store, sink_for, caplog):
    sink = sink_for(broker.settings("a"))
    sink.put(summary(0))
    eventually(lambda: "no stream for stallscope" in caplog.text)
    with ingesting(broker.settings("aggregator"), store) as ingest:
        deliver(sink, summary(1))
        assert ingest.wait_until_stored(60)
    assert totals(store) == (2, 2000, 0)


def test_the_spool_outlasts_the_broker_and_the_collector(broker, store, sink_for, tmp_path):
    with ingesting(broker.settings("aggregator"), store) as ingest:
        broker.kill()
        with closing(NatsSink(broker.settings("a"), "a", tmp_path / "spool-a", 2**20)) as first:
            first.start(0)
            first.put(summary(0))
        second = sink_for(broker.settings("a"), wait_s=0)
        second.put(summary(1, run=2))
        assert second.pending() == 2
        broker.start()
        assert second.flush(60) and ingest.wait_until_stored(60)
    assert totals(store) == (2, 2000, 0)
    assert not list(tmp_path.glob("spool-a/*.batch"))


def test_the_constructor_starts_nothing_and_start_says_why_it_failed(broker, tmp_path):
    broker.kill()
    threads = threading.active_count()
    with closing(NatsSink(broker.settings("a"), "a", tmp_path / "spool", 2**20)) as sink:
        assert threading.active_count() <= threads
        assert broker.urls[0] in sink.start(0.2)


def test_put_does_not_wait_for_a_frozen_broker(broker, store, sink_for):
    with ingesting(broker.settings("aggregator"), store) as ingest:
        sink = sink_for(broker.settings("a"))
        broker.nodes[0].child.send_signal(signal.SIGSTOP)
        for sequence in range(20):
            sink.put(detail(sequence, rows=20_000))
        assert sink.pending() > 0
        broker.nodes[0].child.send_signal(signal.SIGCONT)
        assert sink.flush(60) and ingest.wait_until_stored(60)
    assert totals(store)[2] == 400_000


@pytest.mark.parametrize(
    "error", [StoreUnavailable("The store's disk is full"), QueryFailed("No such table")]
)
def test_a_failing_store_holds_batches_back(broker, store, sink_for, error):
    failing = Failing(store, error)
    with ingesting(broker.settings("aggregator"), failing) as ingest:
        deliver(sink_for(broker.settings("a")), *map(summary, range(50)))
        eventually(lambda: metric(ingest, "insert_failures_total") >= 3)
        assert not ingest.wait_until_stored(0.1)
        assert (broker.backlog(SUMMARIES), broker.backlog(REJECTED_STREAM)) == (50, 0)
        assert ingest.problem == str(error)
        failing.error = None
        assert ingest.wait_until_stored(60)
    assert totals(store) == (50, 50_000, 0)


def test_a_full_detail_stream_refuses_and_summaries_pass(broker, store, sink_for, caplog):
    with ingesting(broker.settings("aggregator"), store, max_bytes=2 * 2**20):
        sink = sink_for(broker.settings("a"))
    for sequence in range(10):
        sink.put(detail(sequence, rows=60_000))
    eventually(lambda: "maximum bytes exceeded" in caplog.text)
    for sequence in range(100):
        sink.put(summary(sequence))
    eventually(lambda: metric(sink, "spool_batches")["summary"] == 0)
    assert metric(sink, "spool_batches")["detail"] > 0

    counting = Failing(store)
    with ingesting(broker.settings("aggregator"), counting) as ingest:
        assert sink.flush(60) and ingest.wait_until_stored(60)
    assert totals(store) == (100, 100_000, 600_000)
    assert max(counting.sizes) > 1, "waiting batches share an insert"
    assert broker.api(f"STREAM.INFO.{SUMMARIES}")["config"]["max_bytes"] == 2 * 2**20


def test_a_smaller_stream_limit_deletes_nothing(broker, store, sink_for):
    down = Failing(store, StoreUnavailable("down"))
    with ingesting(broker.settings("aggregator"), down):
        deliver(sink_for(broker.settings("a")), *(detail(sequence, rows=60_000) for sequence in range(10)))
    with ingesting(broker.settings("aggregator"), down, max_bytes=2 * 2**20):
        assert broker.backlog(STREAMS[Tier.DETAIL]) == 10


def test_aggregators_share_the_work_and_take_over_from_one_that_stops(broker, store, sink_for):
    with ingesting(broker.settings("aggregator"), Failing(store, StoreUnavailable("down"))) as stuck:
        sink = sink_for(broker.settings("a"))
        deliver(sink, summary(0))
        eventually(lambda: stuck.problem)
        with ingesting(broker.settings("aggregator"), store):
            later = iter(range(1, 10**6))
            eventually(lambda: deliver(sink, summary(next(later))) or totals(store)[0])
    with ingesting(broker.settings("aggregator"), store) as ingest:
        assert ingest.wait_until_stored(60)
    assert totals(store)[0] == next(later)


def delete_consumer(broker):
    broker.api(f"CONSUMER.DELETE.{SUMMARIES}.{CONSUMER}")


def delete_stream(broker):
    broker.api(f"STREAM.DELETE.{SUMMARIES}")


def restart(broker):
    broker.kill()
    broker.start()


def restart_with_the_consumer_ahead_of_its_stream(broker):
    """As after a power cut, when only some of the server's files had reached the disk."""
    broker.nodes[0].end(signal.SIGTERM)
    files = list(broker.directory.glob(f"**/{SUMMARIES}/msgs/*"))
    assert files
    for path in files:
        path.unlink()
    broker.start()


@pytest.mark.parametrize(
    "fault", [restart, restart_with_the_consumer_ahead_of_its_stream, delete_consumer, delete_stream]
)
def test_ingest_resumes_by_itself(broker, store, sink_for, fault):
    with ingesting(broker.settings("aggregator"), store) as ingest:
        sink = sink_for(broker.settings("a"))
        deliver(sink, *map(summary, range(5)))
        assert ingest.wait_until_stored(60)
        fault(broker)
        eventually(lambda: SUMMARIES in broker.api("STREAM.NAMES")["streams"])
        deliver(sink, *map(summary, range(5, 8)))
        assert ingest.wait_until_stored(60)
    assert totals(store) == (8, 8000, 0)


def test_a_consumer_that_silently_stops_is_replaced(broker, store, sink_for):
    with ingesting(broker.settings("aggregator"), store):
        sink = sink_for(broker.settings("a"))
    # This one exists and answers, but will never deliver the batches below.
    delete_consumer(broker)
    blind = {"durable_name": CONSUMER, "ack_policy": "explicit", "filter_subject": "stallscope.v1.summary.z"}
    broker.api(f"CONSUMER.DURABLE.CREATE.{SUMMARIES}.{CONSUMER}", stream_name=SUMMARIES, config=blind)
    deliver(sink, summary(0), summary(1))
    with ingesting(broker.settings("aggregator"), store) as ingest:
        assert ingest.wait_until_stored(60)
        eventually(lambda: metric(ingest, "consumer_restarts_total")["summary"])
    assert totals(store) == (2, 2000, 0)


def test_batches_spooled_under_an_earlier_host_name(broker, store, tmp_path):
    with closing(NatsSink(broker.settings("a"), "a", tmp_path / "spool", 2**20)) as unstarted:
        unstarted.put(summary(0, "a"))
    with ingesting(broker.settings("aggregator"), store) as ingest:
        with closing(NatsSink(broker.settings("b"), "b", tmp_path / "spool", 2**20)) as renamed:
            renamed.start(30)
            deliver(renamed, summary(0, "b"))
        assert ingest.wait_until_stored(60)
    assert (totals(store)[0], broker.backlog(REJECTED_STREAM)) == (1, 1)


def test_the_aggregator_can_ask_for_a_capture(broker, store, sink_for):
    requests = queue.Queue()
    sink_for(broker.settings("a"), on_capture=lambda payload, reply: requests.put(payload))
    with ingesting(broker.settings("aggregator"), store) as ingest:
        assert ingest.request_capture(b"now")
        assert requests.get(timeout=60) == b"now"
    assert not ingest.request_capture(b"too late")
