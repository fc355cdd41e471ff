"""The collector as a daemon, joined to its flight recorder and its destination."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from stallscope.collector.daemon import Collector, start_keeper
from stallscope.collector.delivery.files import FileSink
from stallscope.collector.live import privileges
from stallscope.collector.live.keeper_client import require_privileges
from stallscope.collector.metrics import collector_metrics
from stallscope.collector.recorder.requests import Requests
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.settings import Settings
from stallscope.collector.stop import Stop
from stallscope.collector.worker import high_priority
from stallscope.common.metrics import Metric, serve_metrics
from stallscope.schemas.tables.health import ProbeState
from stallscope.transport.broker import BrokerSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: Settings
    stop: Stop
    duration_ns: int | None = None
    recorder: RecorderSettings = field(default_factory=RecorderSettings)
    user: privileges.User | None = None  # None keeps this process's privileges
    metrics: str | None = None
    ready: Callable[[], None] = lambda: None


def collect_to_files(job: Job, output: Path) -> None:
    require_privileges()
    with closing(Requests(job.settings.host)) as requests, closing(start_keeper(job.settings)) as keeper:
        sink = FileSink(output, partial(privileges.write_through_keeper, keeper))
        with closing(Collector(job.settings, keeper, sink, (job.recorder, requests))) as collector:
            privileges.confine_keeper(keeper, output)
            _run(job, collector, str(output), list, lambda: None)
    log.info("stopped")


def collect_to_broker(job: Job, broker: BrokerSettings, spool: Path, spool_bytes: int) -> None:
    from stallscope.collector.delivery.publisher import NatsSink  # 10 MB that --output can do without

    require_privileges()
    with (
        closing(Requests(job.settings.host)) as requests,
        closing(NatsSink(broker, job.settings.host, spool, spool_bytes, requests.put)) as sink,
    ):
        if job.user:
            sink.give_spool_to(job.user.uid, job.user.gid)
        with (
            closing(start_keeper(job.settings)) as keeper,
            closing(Collector(job.settings, keeper, sink, (job.recorder, requests))) as collector,
        ):
            privileges.confine_keeper(keeper)
            # The sink says why if it cannot connect, and tracing need not wait for that.
            _run(job, collector, ",".join(broker.urls), sink.metrics, lambda: sink.start(0))
    log.info("stopped")


def _run(
    job: Job,
    collector: Collector,
    destination: str,
    sink_metrics: Callable[[], list[Metric]],
    connect: Callable[[], object],
) -> None:
    # Raised while it still may be. The daemon starts no program, and its threads must keep up too: one that
    # starved while it held the interpreter lock would stop the draining.
    with high_priority(inherited=job.user is not None):
        if job.user:
            privileges.become(job.user)
        with serve_metrics(job.metrics, lambda: collector_metrics(collector) + sink_metrics()):
            connect()
            _announce(job.settings, collector, destination)
            job.ready()
            collector.run(job.stop, job.duration_ns)


def _announce(settings: Settings, collector: Collector, destination: str) -> None:
    for name, (state, reason) in collector.context.probes.items():
        if state is ProbeState.UNAVAILABLE:
            log.info("The %s probe is unavailable: %s", name, reason)
    log.info(
        "ready: %s with %s, to %s",
        settings.host,
        ", ".join(collector.context.active_probes()) or "no probe yet",
        destination,
    )
