from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from stallscope.cli.options import DEFAULT_STORE, StoreOption
from stallscope.cli.render.text import counted, plain
from stallscope.schemas.subjects import checked_host


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Batch files, or directories that hold them.")
    ],
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Store them under this host name.")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Load the batch files that `collect --output` wrote.

    Either everything is imported or nothing is. Importing twice changes nothing, and imported data
    never expires.
    """
    from stallscope.aggregator.imports import batch_files, import_batches, read_batch
    from stallscope.aggregator.store import open_store

    name = None if host is None else checked_host(host)
    files = batch_files(paths)
    with open_store(store, create=True, serve=True) as opened:
        runs = import_batches(opened, map(read_batch, files), name)
    for run in runs:
        outcomes = []
        if run.batches:
            outcomes.append(f"imported {counted(run.rows, 'row')} in {_batches(run.batches)}")
        if run.known_batches:
            outcomes.append(f"{_batches(run.known_batches)} already stored")
        print(
            f"{plain(run.host)}  {_utc(run.first_ns)}..{_utc(run.last_ns + 10**9 - 1)}  {'; '.join(outcomes)}"
        )
    if not runs:
        print("The files hold no rows")


def _batches(count: int) -> str:
    return counted(count, "batch", "batches")


def _utc(ns: int) -> str:
    """In the form that --since takes."""
    return f"{datetime.fromtimestamp(ns // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"
