"""`collect` execs a new Python once its options are parsed, to be rid of typer and rich.

That keeps 13 MB off every host for as long as the collector runs (44 MB resident in place of 57), and adds
0.1 s to a start of 1.6 s. Those are medians of five runs of `collect --output DIR --window 1s` on two cores:
the time until `ready`, and VmRSS 2.5 s later.
"""

from __future__ import annotations

import os
import pickle
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from stallscope.cli.main import exit_with
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.settings import Settings
from stallscope.common.logs import LogLevel, set_up_logging
from stallscope.transport.broker import BrokerSettings

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


@dataclass(frozen=True)
class Options:
    settings: Settings
    recorder: RecorderSettings
    broker: BrokerSettings | None
    directory: Path  # the spool if there is a broker, else the output
    spool_bytes: int
    user: str | None
    duration_ns: int | None
    metrics: str | None
    log_level: LogLevel


def restart_with(options: Options) -> NoReturn:
    """The process keeps its id. The options hold a password, so they travel in memory."""
    descriptor = os.memfd_create("options", 0)
    with open(descriptor, "wb", closefd=False) as file:
        pickle.dump(options, file)
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    code = f"import {__name__} as m; m.resume({descriptor})"
    # The rest is only for `ps`.
    os.execv(sys.executable, [sys.executable, "-P", "-c", code, "stallscope", *sys.argv[1:]])


def resume(descriptor: int) -> NoReturn:
    with open(descriptor, "rb") as file:
        file.seek(0)
        options: Options = pickle.load(file)
    Path("/proc/self/comm").write_text("stallscope")
    exit_with(lambda: _collect(options))


def _collect(options: Options) -> int:
    from stallscope.collector.stop import stop_on_signals

    set_up_logging(options.log_level)
    with stop_on_signals() as stop:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        # Imported here, so that the first Python does not wait for numpy.
        from stallscope.collector.live.privileges import User
        from stallscope.workflows.collect import Job, collect_to_broker, collect_to_files

        job = Job(
            options.settings,
            stop,
            options.duration_ns,
            options.recorder,
            User.find(options.user),
            options.metrics,
        )
        if options.broker:
            collect_to_broker(job, options.broker, options.directory, options.spool_bytes)
        else:
            collect_to_files(job, options.directory)
    return 0
