from __future__ import annotations

import importlib
import os
import shutil
from typing import Annotated

import typer

from stallscope.cli.collector_options import DurationOption, with_settings
from stallscope.cli.options import StoreOption
from stallscope.collector.settings import DetailMode, Settings
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.logs import set_up_logging
from stallscope.common.paths import DEFAULT_STORE


@with_settings(window="1s", detail=DetailMode.ALWAYS, keep=True, stacks="default,user")
def command(
    settings: Settings,
    program: Annotated[
        list[str] | None,
        typer.Argument(metavar="CMD", help="Run this, given after --, and record until it exits."),
    ] = None,
    duration: DurationOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """The whole host is traced, and the probes are live before CMD starts. What is recorded never expires.
    If the recording ends first, CMD is sent SIGTERM. If CMD fails, the recording is kept and the status is 1.
    Batches wait in files while it traces, and the store is loaded afterwards.
    """
    _import_numpy_without_threads()
    # Imported here, so that help and wrong usage don't wait for numpy and ClickHouse.
    from stallscope.workflows.record import record

    if settings.detail is DetailMode.TRIGGERED:
        raise UsageError(
            "`record` takes no requests for detail", "Use --detail always or off, or `stallscope up`"
        )
    if program and not shutil.which(program[0]):
        raise StallscopeError(f"{program[0]!r} is not a program that can be run", "Check its name and PATH")
    set_up_logging()
    record(settings, store, duration, program or [])


def _import_numpy_without_threads() -> None:
    """It would start one for each CPU. The variable is put back, since CMD inherits the environment."""
    name = "OPENBLAS_NUM_THREADS"
    given = os.environ.get(name)
    os.environ[name] = "1"
    importlib.import_module("numpy")
    if given is None:
        del os.environ[name]
    else:
        os.environ[name] = given
