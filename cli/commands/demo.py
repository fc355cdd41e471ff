from __future__ import annotations

from typing import Annotated

import typer

from stallscope.cli.main import run
from stallscope.cli.options import StoreOption, duration_option
from stallscope.common.logs import LogLevel, set_up_logging
from stallscope.common.options import duration
from stallscope.common.paths import DEFAULT_STORE


def command(
    rds: Annotated[
        bool, typer.Option("--rds", help="Show RDS instead, between two QEMU guests. Needs a checkout.")
    ] = False,
    duration: Annotated[int, duration_option("How long the workload runs, without --rds.")] = duration("4s"),
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A victim and a hog share a CPU, and a third process writes to a temporary file. The store is kept."""
    set_up_logging(LogLevel.WARNING)
    # Imported here, so that help and wrong usage don't wait for numpy and ClickHouse.
    if rds:
        from stallscope.workflows.demo_rds import demo_rds

        demo_rds(store)
    else:
        from stallscope.workflows.demo import demo

        demo(store, duration, run)
