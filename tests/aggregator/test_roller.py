import time

import pytest

from stallscope.common.times import DAY, HOUR
from stallscope.schemas.batch import decode
from stallscope.store.errors import StoreUnavailable
from tests.aggregator.batches import summary
from tests.aggregator.conftest import deliver, ingesting, metric
from tests.tracing import wait_until

pytestmark = pytest.mark.waits

ROLLED = "SELECT minutes, sum(run_ns) AS ns FROM thread_rollups GROUP BY minutes ORDER BY minutes"


def rolled(store):
    return [row["ns"] for row in store.query(ROLLED)]


def test_it_outlasts_a_failure_fills_in_older_history_and_rolls_the_open_period_up_as_it_stops(
    broker, store, sink_for, monkeypatch
):
    def failing(*_, **__):
        raise StoreUnavailable("The disk is full")

    store.insert([decode(summary(0, start=time.time_ns() - DAY).payload)])
    long_settled = "ALTER TABLE periods_data UPDATE written = 1 WHERE true SETTINGS mutations_sync = 1"
    store.connection.engine.execute(long_settled)
    monkeypatch.setattr("stallscope.aggregator.roller._LOOK_EVERY_S", 1)
    monkeypatch.setattr(store, "_operate", failing)
    with ingesting(broker.settings("aggregator"), store) as ingest:
        wait_until(lambda: metric(ingest, "rollup_failing"), "the failure")
        monkeypatch.delattr(store, "_operate")
        wait_until(
            lambda: rolled(store) == [1000, 1000] and not metric(ingest, "rollup_failing"), "the rollups"
        )
        deliver(sink_for(broker.settings("a")), summary(0, run=2, start=time.time_ns() + HOUR))
        assert ingest.wait_until_stored(60)
        assert rolled(store) == [1000, 1000]
    assert rolled(store) == [2000, 2000]
