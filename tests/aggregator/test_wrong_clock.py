"""A real step of a real host's clock, through a broker."""

import json
from urllib.parse import urlsplit

import pytest

from tests.guest.lab import BROKER_URL, Guest
from tests.tracing import Recording, running, stallscope, wait_until
from tests.transport.servers import Broker

COLLECT = ["stallscope", "collect", "--window", "1s", "--detail", "off", "--probes", "sched"]


@pytest.mark.guest
@pytest.mark.thorough
def test_the_run_after_a_step_forward_shows_whole_and_the_step_is_named(tmp_path):
    store = tmp_path / "store"

    def count(table, condition="1"):
        return Recording(store).sql(f"SELECT count() AS n FROM {table} WHERE {condition}")[0]["n"]

    with (
        Broker(tmp_path / "broker", hosts=["guest"]) as broker,
        running("aggregate", "--store", store, env=broker.environment("aggregator")),
        Guest(compiles=True, broker_port=urlsplit(broker.urls[0]).port) as guest,
    ):

        def collecting():
            collector = guest.start(
                COLLECT, env=broker.environment("guest") | {"STALLSCOPE_NATS": BROKER_URL}
            )
            collector.wait_for_line("ready")
            return collector

        first = collecting()
        guest.run(["date", "--set", "+2 hours"])
        wait_until(lambda: count("health", "time > now() + INTERVAL 1 HOUR") >= 3, "windows from the future")
        guest.sync_clock()
        first.stop()
        second = collecting()
        guest.run(["sleep", "2"])
        second.stop()
        wait_until(lambda: count("health_data FINAL", "last") == 2, "both runs' last windows")

        assert count("collector_health") == count("health_data FINAL")
        report = json.loads(stallscope("hosts", "--store", store, "--format", "json").stdout)
    assert [(row["status"], row["lost_batches"]) for row in report["hosts"]] == [("stopped", 0)]
    assert report["warnings"] == ["The clock was wrong on guest (2.00h ahead), which shifts the times shown"]
