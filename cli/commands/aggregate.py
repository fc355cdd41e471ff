from __future__ import annotations

import logging
import signal
import threading
from typing import Annotated

import typer

from stallscope.cli.nats_options import MetricsOption, with_broker
from stallscope.cli.options import LogLevelOption, StoreOption, size_option
from stallscope.common.errors import UsageError
from stallscope.common.logs import LogLevel, set_up_logging
from stallscope.common.metrics import serve_metrics
from stallscope.common.paths import DEFAULT_STORE
from stallscope.transport.broker import BrokerSettings

log = logging.getLogger(__name__)

_SMALLEST_STREAM_BYTES = 2 * 2**20


@with_broker
def command(
    broker: BrokerSettings,
    store: StoreOption = DEFAULT_STORE,
    replicas: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=5,
            help="Copies of each stream in a NATS cluster. Default: 1, or as it is.",
        ),
    ] = None,
    stream_bytes: Annotated[
        int | None, size_option("The most that each of the three streams holds. Default: 1GB, or as it is.")
    ] = None,
    metrics: MetricsOption = None,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """It makes the streams, waits out a broker or store that goes down, and shares the work with any other
    aggregators on the same broker.
    """
    # Imported here, so that help and wrong usage don't wait for numpy and ClickHouse.
    from stallscope.aggregator.ingest import Ingest
    from stallscope.store import open_store
    from stallscope.transport.streams import StreamOptions

    if stream_bytes is not None and not _SMALLEST_STREAM_BYTES <= stream_bytes < 2**60:
        raise UsageError("--stream-bytes is out of range", "Give 2MB or more, so that any batch fits")
    set_up_logging(log_level)
    stop = threading.Event()
    with open_store(store, create=True, serve=True) as opened:
        ingest = Ingest(broker, opened, StreamOptions(replicas, stream_bytes))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with serve_metrics(metrics, ingest.metrics):
            ingest.run(
                stop, lambda: log.info("ready: from %s into %s", ",".join(broker.urls), opened.location)
            )
    log.info("stopped")
