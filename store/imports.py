"""Loading batches so that they show all at once or not at all.

The source is first read to its end into a temporary file, so that a damaged input or an overlap is
found before the store is touched. Each run's rows then go in under an id made from their content,
and the views show them once the commit rows exist, which are written last in one insert.
"""

from __future__ import annotations

import hashlib
import io
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Any

from stallscope.common.errors import StallscopeError
from stallscope.common.prefetch import prefetched
from stallscope.schemas.batch import Batch, decode, encode_split
from stallscope.schemas.bookkeeping import COMMIT_COLUMNS, IMPORTS
from stallscope.schemas.columns import Retention
from stallscope.schemas.ddl import COMMITTED
from stallscope.schemas.hosts import checked_host
from stallscope.store.native import block_of_records
from stallscope.store.overlaps import Spans, refuse_overlap, widen
from stallscope.store.store import Store
from stallscope.store.writing import Arrival, span, write

# How much is decoded at a time, and so how large an insert is.
CHUNK_BYTES = 32 * 2**20
CHUNK_BATCHES = 2000

_OF_RUN = "host = {host:String} AND run = {run:UInt64}"


@dataclass
class ImportedRun:
    """What an import held of one run. Times are UTC nanoseconds."""

    host: str
    run: int
    first_ns: int
    last_ns: int
    batches: int = 0  # newly stored
    rows: int = 0  # in those batches
    known_batches: int = 0  # skipped, as the store already keeps them


@dataclass
class _Pending:
    result: ImportedRun
    kept: set[tuple[str, int]]
    spans: Spans = field(default_factory=dict)
    digest: Any = field(default_factory=lambda: hashlib.blake2b(digest_size=8))

    @property
    def import_id(self) -> int:
        return int.from_bytes(self.digest.digest()) or 1


_RunKey = tuple[str, int]  # host and run
_Runs = dict[_RunKey, _Pending]


def import_batches(store: Store, batches: Iterable[Batch], host: str | None = None) -> list[ImportedRun]:
    """Store the batches in the class KEEP, under the name `host` if given. Reads `batches` once.

    A batch is known by its host, run, tier and sequence, and is skipped if the store already keeps it.
    So a source must derive its run id from its content, and number its batches.
    """
    if host is not None:
        checked_host(host)
    with tempfile.TemporaryFile() as staged:
        runs = _stage(store, batches, host, staged)
        fresh = {key: run for key, run in runs.items() if run.result.batches}
        if fresh:
            refuse_overlap(store, {key: run.spans for key, run in fresh.items()})
            _load(store, fresh, staged)
    return sorted((run.result for run in runs.values()), key=lambda run: (run.host, run.first_ns))


def _stage(store: Store, batches: Iterable[Batch], host: str | None, staged: IO[bytes]) -> _Runs:
    runs: _Runs = {}
    for batch in batches:
        if (times := span(batch)) is None:
            continue
        header = replace(batch.header, host=host or batch.header.host, retention=Retention.KEEP)
        key = (header.host, header.run)
        if key not in runs:
            runs[key] = _Pending(ImportedRun(*key, *times), _kept_batches(store, *key))
        run, result = runs[key], runs[key].result
        result.first_ns, result.last_ns = min(result.first_ns, times[0]), max(result.last_ns, times[1])
        widen(run.spans, header.clock_offset_ns, *times)
        if (header.tier.value, header.sequence) in run.kept:
            result.known_batches += 1
            continue
        result.batches += 1
        result.rows += sum(map(len, batch.tables))
        pieces = [piece.payload for piece in encode_split(Batch(header, batch.tables))]
        for piece in pieces:
            run.digest.update(piece)
        try:
            pickle.dump((key, pieces), staged)
            staged.flush()
        except OSError as error:
            raise StallscopeError(
                f"Can't stage the import in {tempfile.gettempdir()}: {error.strerror}",
                "Set TMPDIR to a directory with more room",
            ) from error
    return runs


def _kept_batches(store: Store, host: str, run: int) -> set[tuple[str, int]]:
    listing = f"SELECT tier, sequence FROM batches WHERE {_OF_RUN} AND retention = 'keep'"
    return {(row["tier"], row["sequence"]) for row in store.query(listing, {"host": host, "run": run})}


def _load(store: Store, runs: _Runs, staged: IO[bytes]) -> None:
    arrivals, shadowed = {}, {}
    for (host, run), pending in runs.items():
        earlier = store.query(
            f"SELECT DISTINCT import_id, {COMMITTED} AS shows FROM runs_data WHERE {_OF_RUN}",
            {"host": host, "run": run},
        )
        arrivals[host, run] = Arrival(pending.import_id, attempt=len(earlier))
        abandoned = {row["import_id"] for row in earlier if not row["shows"]} - {pending.import_id}
        if abandoned or any(row["import_id"] == 0 for row in earlier):
            shadowed[host, run] = Arrival()
    _write_staged(store, staged, arrivals)
    commits = [(*key, pending.import_id) for key, pending in runs.items()]
    store.connection.insert(IMPORTS.name, [block_of_records(COMMIT_COLUMNS, commits)])
    # Earlier copies beat this import's, so that a failure could hide nothing. But streamed copies
    # expire and abandoned ones never show, so now that it is committed it takes their place.
    if shadowed:
        _write_staged(store, staged, shadowed)


def _write_staged(store: Store, staged: IO[bytes], arrivals: Mapping[_RunKey, Arrival]) -> None:
    with prefetched(_chunks(staged, arrivals), 1) as chunks:
        for chunk in chunks:
            write(store.connection, chunk)


def _chunks(staged: IO[bytes], arrivals: Mapping[_RunKey, Arrival]) -> Iterator[list[tuple[Batch, Arrival]]]:
    """The staged batches of these runs, an insert's worth at a time."""
    end = staged.seek(0, io.SEEK_END)
    staged.seek(0)
    chunk, size = [], 0
    while staged.tell() < end:
        key, payloads = pickle.load(staged)
        if key not in arrivals:
            continue
        pieces = [decode(payload) for payload in payloads]
        batch = Batch(pieces[0].header, [rows for piece in pieces for rows in piece.tables])
        chunk.append((batch, arrivals[key]))
        size += sum(rows.nbytes for rows in batch.tables)
        if size >= CHUNK_BYTES or len(chunk) >= CHUNK_BATCHES:
            yield chunk
            chunk, size = [], 0
    yield chunk
