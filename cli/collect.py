"""The collector as a daemon, joined to its destination."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from stallscope.collector.daemon import Collector
from stallscope.collector.delivery.files import FileSink
from stallscope.collector.delivery.publisher import NatsSink
from stallscope.collector.kernel import require_privileges
from stallscope.collector.settings import Settings
from stallscope.collector.stop import Stop
from stallscope.schemas.broker import BrokerSettings
from stallscope.schemas.metrics import serve_metrics
from stallscope.schemas.tables.health import ProbeState

log = logging.getLogger(__name__)


def collect_to_files(
    settings: Settings, stop: Stop, duration_ns: int | None, metrics: str | None, output: Path
) -> None:
    require_privileges()
    with (
        closing(FileSink(output)) as sink,
        closing(Collector(settings, sink)) as collector,
        serve_metrics(metrics, list),
    ):
        _announce(settings, collector, str(output))
        collector.run(stop, duration_ns)
    log.info("stopped")


def collect_to_broker(
    settings: Settings,
    stop: Stop,
    duration_ns: int | None,
    metrics: str | None,
    broker: BrokerSettings,
    spool: Path,
    spool_bytes: int,
    ready: Callable[[], None] = lambda: None,
) -> None:
    require_privileges()
    with (
        closing(NatsSink(broker, settings.host, spool, spool_bytes)) as sink,
        closing(Collector(settings, sink)) as collector,
        serve_metrics(metrics, sink.metrics),
    ):
        sink.start(0)  # it says why if it cannot connect, and tracing need not wait for that
        _announce(settings, collector, ",".join(broker.urls))
        ready()
        collector.run(stop, duration_ns)
    log.info("stopped")


def _announce(settings: Settings, collector: Collector, destination: str) -> None:
    for name, (state, reason) in collector.context.probes.items():
        if state is ProbeState.UNAVAILABLE:
            log.info("The %s probe is unavailable: %s", name, reason)
    log.info(
        "ready: %s with %s, to %s",
        settings.host,
        ", ".join(collector.active_probes()) or "no probe yet",
        destination,
    )
