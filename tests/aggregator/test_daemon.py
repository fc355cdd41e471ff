"""`stallscope aggregate` as a process."""

import os
import signal

import pytest

from tests.aggregator.batches import summary
from tests.aggregator.conftest import deliver
from tests.transport.servers import STALLSCOPE, Process, eventually, free_port, get

pytestmark = pytest.mark.waits


def test_aggregate_waits_for_the_broker_serves_metrics_and_stops_cleanly(broker, sink_for, tmp_path):
    variables, port = broker.environment("aggregator"), free_port()
    password = variables.pop("STALLSCOPE_NATS_PASSWORD")
    (tmp_path / "password").write_text(f"{password}\n")
    variables["STALLSCOPE_NATS"] += f",nats://127.0.0.1:{free_port()}"
    options = ["--store", tmp_path / "store", "--metrics", port, "--log-level", "debug"]
    command = [STALLSCOPE, "aggregate", "--nats-password-file", tmp_path / "password", *options]
    broker.kill()
    aggregator = Process(command, tmp_path / "log", "ready", os.environ | variables).start(wait=False)
    try:
        eventually(lambda: "Connection refused" in aggregator.output())
        assert "stallscope_broker_connected 0\n" in get(port)[1]
        broker.start()
        aggregator.await_ready()
        deliver(sink_for(broker.settings("a")), summary(0))
        eventually(lambda: 'stallscope_stored_rows_total{tier="summary"} 2\n' in get(port)[1])
        assert aggregator.end(signal.SIGTERM) == 0
    finally:
        aggregator.end()
    assert password not in aggregator.output() and "Traceback" not in aggregator.output()
