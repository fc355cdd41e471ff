"""`stallscope import`: text traces and batch files into a store, all of them or none."""

import sys
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, tzinfo
from itertools import chain
from pathlib import Path

from stallscope.collector.allocator import keep_freed_memory
from stallscope.collector.importers.batch_files import batch_files, read_batch
from stallscope.common.errors import UsageError
from stallscope.common.prefetch import prefetched
from stallscope.common.text import counted, plain, warn
from stallscope.common.times import epoch_warnings, parse_time
from stallscope.schemas.batch import MAGIC, SUFFIX
from stallscope.schemas.hosts import checked_host
from stallscope.schemas.rollups import MANY_ROWS
from stallscope.store.imports import ImportedRun, import_batches
from stallscope.workflows.early_store import EarlyStore
from stallscope.workflows.rolling import roll_up
from stallscope.workflows.trace_files import Progress, TraceFile

_BATCHES_AHEAD = 32  # about as many as are accounted for while a new store is made


def import_files(paths: list[Path], store: str, host: str | None, start: str | None, zone: tzinfo) -> None:
    name = None if host is None else checked_host(host)
    first = None if start is None else parse_time(start, zone, time.time_ns())
    warn(epoch_warnings(start or "", time.time_ns()))
    texts = [path for path in dict.fromkeys(paths) if not _holds_batches(path)]
    if first is not None and (len(texts) != 1 or len(paths) != 1):
        raise UsageError(
            "--start places one text trace", "Import each by itself; batch files have their own times"
        )
    files = batch_files(path for path in paths if path not in texts)
    keep_freed_memory(largest_array=16 << 20, in_all=64 << 20)
    progress = Progress()
    with ExitStack() as cleanup:
        cleanup.callback(progress.clear)
        target = cleanup.enter_context(closing(EarlyStore(store)))
        traces = [TraceFile(path, zone, progress, cleanup, target.begin) for path in texts]
        progress.clear()
        for trace in traces:
            print(*trace.notes(first), sep="\n", file=sys.stderr)
        distinct = {(file.trace.digest, file.trace.first): file for file in traces}.values()
        accounted = chain.from_iterable(file.batches(name, first) for file in distinct)
        with prefetched(accounted, _BATCHES_AHEAD) as batches:
            runs = import_batches(target.opened(), map(read_batch, files), name, whole_runs=batches)
        if sum(run.rows for run in runs) >= MANY_ROWS:  # reports on less read its rows anyway
            span = min(run.first_ns for run in runs), max(run.last_ns for run in runs)
            if target.opened().unrolled_rows(*span) >= MANY_ROWS:  # or most of it was detail
                roll_up(target.opened(), *span)
    print(*map(_outcome, runs) if runs else ["The files hold no rows"], sep="\n")


def _holds_batches(path: Path) -> bool:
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
