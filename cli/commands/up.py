from __future__ import annotations

import shlex
from contextlib import nullcontext
from typing import Annotated

import typer

from stallscope.cli.collector_options import DurationOption, with_settings
from stallscope.cli.options import LogLevelOption, StoreOption
from stallscope.cli.recorder_options import with_recorder
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.settings import DetailMode, Settings
from stallscope.common.logs import LogLevel, set_up_logging
from stallscope.common.paths import DEFAULT_STORE

_LISTEN = "Where on loopback the web interface is, or off. Default: 9473, or if that is taken any port."


@with_settings(window="1s", detail=DetailMode.ALWAYS)
@with_recorder
def command(
    settings: Settings,
    recorder: RecorderSettings,
    duration: DurationOption = None,
    store: StoreOption = DEFAULT_STORE,
    listen: Annotated[str | None, typer.Option(metavar="PORT", help=_LISTEN)] = None,
    log_level: LogLevelOption = LogLevel.WARNING,
) -> None:
    """The broker listens on loopback and needs a generated password. Reports work meanwhile, from another
    terminal. Everything runs as root; for a host in production, use `collect`.
    """
    # Imported here, so that help and wrong usage don't wait for numpy and ClickHouse.
    from stallscope.collector.stop import stop_on_signals
    from stallscope.common.text import say
    from stallscope.workflows.up import local_pipeline

    set_up_logging(log_level)
    with (
        stop_on_signals() as stop,
        local_pipeline(store) as pipeline,
        nullcontext("") if listen == "off" else pipeline.serving(listen) as web,
    ):
        location = pipeline.store.location
        where = "" if location == DEFAULT_STORE else f" --store {shlex.quote(location)}"

        def ready() -> None:
            say(f"ready: tracing {settings.host} into {location}; Ctrl-C stops it")
            if web:
                say(f"Browse:  {web}")
            say(f"Query:   sudo stallscope thieves{where}")
            if settings.detail is not DetailMode.OFF:
                say(f"Capture: sudo stallscope capture --config {shlex.quote(str(pipeline.operator_config))}")

        pipeline.collect(settings, stop, duration, ready, recorder)
    say("Stopped; all that was traced is in the store")
