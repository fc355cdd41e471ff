from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from stallscope.cli.collect_reexec import Options, restart_with
from stallscope.cli.collector_options import DurationOption, with_settings
from stallscope.cli.nats_options import MetricsOption, with_broker
from stallscope.cli.options import LogLevelOption, size_option
from stallscope.cli.recorder_options import with_recorder
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.settings import DetailMode, Settings
from stallscope.common.errors import UsageError
from stallscope.common.logs import LogLevel
from stallscope.common.options import size
from stallscope.common.paths import DEFAULT_STORE
from stallscope.transport.broker import BrokerSettings
from stallscope.transport.subjects import host_token


@with_settings(window="10s", detail=DetailMode.TRIGGERED)
@with_recorder
@with_broker
def command(
    settings: Settings,
    recorder: RecorderSettings,
    broker: BrokerSettings | None = None,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write batch files here, for a host with no network.")
    ] = None,
    spool: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where batches wait for the broker. Default: ~/.local/share/stallscope/spool/HOST.",
        ),
    ] = None,
    spool_bytes: Annotated[int, size_option("The most that the spool holds.")] = size("256MB"),
    user: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Whom to run as once the probes are loaded. Default: stallscope, else nobody.",
        ),
    ] = None,
    duration: DurationOption = None,
    metrics: MetricsOption = None,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Give either --nats or --output. It logs a line with `ready` once its probes are live."""
    if (broker is None) == (output is None):
        raise UsageError("`collect` needs one destination", "Give either --nats URL or --output DIR")
    directory = output or spool or Path(DEFAULT_STORE).with_name("spool") / host_token(settings.host)[:200]
    restart_with(
        Options(settings, recorder, broker, directory, spool_bytes, user, duration, metrics, log_level)
    )
