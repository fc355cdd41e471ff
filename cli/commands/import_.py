from __future__ import annotations

import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stallscope.cli.options import StoreOption
from stallscope.common.errors import UsageError
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import counted, plain
from stallscope.common.times import epoch_warnings, parse_time, parse_zone
from stallscope.schemas.hosts import checked_host

if TYPE_CHECKING:
    from stallscope.store.imports import ImportedRun

_BATCHES_AHEAD = 32  # about as many as are accounted for while a new store is made


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            help="Text traces (- is standard input), batch files, or directories of batch files.",
        ),
    ],
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Store them under this host name.")] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When a text trace's first event happened.")
    ] = None,
    tz: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone of --start and of funccount's times. Default: local."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Load a text trace, or the batch files that `collect --output` wrote.

    Reads ftrace text (tracefs, trace-cmd report, systrace, Chrome's JSON), perf script, schedgraph.d and
    KTR, and rds_tx_funccount printouts, plain or gzipped. Either everything is imported or nothing is.
    Importing twice changes nothing, and imported data never expires.
    """
    from stallscope.collector.allocator import keep_freed_memory
    from stallscope.collector.importers.batch_files import batch_files, read_batch
    from stallscope.common.prefetch import prefetched
    from stallscope.store import open_store
    from stallscope.store.imports import import_batches
    from stallscope.workflows.importing import Progress, TraceFile

    name, zone = None if host is None else checked_host(host), parse_zone(tz)
    first = None if start is None else parse_time(start, zone, time.time_ns())
    for warning in epoch_warnings(start or "", time.time_ns()):
        print(f"warning: {warning}", file=sys.stderr)
    texts = [path for path in dict.fromkeys(paths) if not _holds_batches(path)]
    if first is not None and (len(texts) != 1 or len(paths) != 1):
        raise UsageError(
            "--start places one text trace", "Import each by itself; batch files have their own times"
        )
    files = batch_files(path for path in paths if path not in texts)
    keep_freed_memory(largest_array=8 << 20, in_all=24 << 20)
    progress = Progress()
    with ExitStack() as cleanup:
        cleanup.callback(progress.clear)
        traces = [TraceFile(path, zone, progress, cleanup) for path in texts]
        progress.clear()
        for trace in traces:
            print(*trace.notes(first), sep="\n", file=sys.stderr)
        distinct = {(file.trace.digest, file.trace.first): file for file in traces}.values()
        accounted = chain.from_iterable(file.batches(name, first) for file in distinct)
        with (
            prefetched(accounted, _BATCHES_AHEAD) as batches,
            open_store(store, create=True, serve=True) as opened,
        ):
            runs = import_batches(opened, chain(map(read_batch, files), batches), name)
    print(*map(_outcome, runs) if runs else ["The files hold no rows"], sep="\n")


def _holds_batches(path: Path) -> bool:
    from stallscope.schemas.batch import MAGIC, SUFFIX

    if str(path) == "-":
        return False
    with suppress(OSError):
        if path.is_dir() or path.suffix == SUFFIX:
            return True
        if path.is_file():  # a look into a pipe would use up its start
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def _outcome(run: ImportedRun) -> str:
    outcomes = []
    if run.batches:
        outcomes.append(f"imported {counted(run.rows, 'row')} in {_batches(run.batches)}")
    if run.known_batches:
        outcomes.append(f"{_batches(run.known_batches)} already stored")
    return f"{plain(run.host)}  {_utc(run.first_ns)}..{_utc(run.last_ns + 10**9 - 1)}  {'; '.join(outcomes)}"


def _batches(count: int) -> str:
    return counted(count, "batch", "batches")


def _utc(ns: int) -> str:
    """In the form that --since takes."""
    return f"{datetime.fromtimestamp(ns // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"
