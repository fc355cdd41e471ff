"""Loading batches so that they show all at once or not at all.

The source is first read to its end into a temporary file, so that a damaged input or an overlap is
found before the store is touched. Each run's rows then go in under an id made from their content,
and the views show them once the commit rows exist, which are written last in one insert.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from stallscope.common.errors import StallscopeError
from stallscope.common.prefetch import made_ahead
from stallscope.schemas.batch import MAX_BYTES, SUFFIX, BadBatch, Batch, decode, encode_split
from stallscope.schemas.bookkeeping import COMMIT_COLUMNS, IMPORTS
from stallscope.schemas.columns import Retention
from stallscope.schemas.ddl import COMMITTED
from stallscope.schemas.hosts import checked_host
from stallscope.store import Store
from stallscope.store.native import block_of_records
from stallscope.store.overlaps import Spans, refuse_overlap, widen
from stallscope.store.writing import Origin, span, write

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


_Runs = dict[tuple[str, int], _Pending]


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
            staged.write(b"".join(len(piece).to_bytes(4) + piece for piece in [*pieces, b""]))
            staged.flush()
        except OSError as error:
            raise StallscopeError(
                f"Can't stage the import in {tempfile.gettempdir()}: {error.strerror}",
                "Set TMPDIR to a directory with more room",
            ) from error
    return runs


def _staged_batches(staged: IO[bytes]) -> Iterator[Batch]:
    staged.seek(0)
    pieces: list[Batch] = []
    while prefix := staged.read(4):
        if length := int.from_bytes(prefix):
            pieces.append(decode(staged.read(length)))
        else:
            yield Batch(pieces[0].header, [rows for piece in pieces for rows in piece.tables])
            pieces = []


def _kept_batches(store: Store, host: str, run: int) -> set[tuple[str, int]]:
    listing = f"SELECT tier, sequence FROM batches WHERE {_OF_RUN} AND retention = 'keep'"
    return {(row["tier"], row["sequence"]) for row in store.query(listing, {"host": host, "run": run})}


def _load(store: Store, runs: _Runs, staged: IO[bytes]) -> None:
    origins, shadowed = {}, set()
    for (host, run), pending in runs.items():
        earlier = store.query(
            f"SELECT DISTINCT import_id, {COMMITTED} AS shows FROM runs_data WHERE {_OF_RUN}",
            {"host": host, "run": run},
        )
        origins[host, run] = Origin(pending.import_id, attempt=len(earlier))
        abandoned = {row["import_id"] for row in earlier if not row["shows"]} - {pending.import_id}
        if abandoned or any(row["import_id"] == 0 for row in earlier):
            shadowed.add((host, run))
    _write_staged(store, staged, origins.get)
    commits = [(*key, pending.import_id) for key, pending in runs.items()]
    store.connection.insert(IMPORTS.name, [block_of_records(COMMIT_COLUMNS, commits)])
    # Earlier copies beat this import's, so that a failure could hide nothing. But streamed copies
    # expire and abandoned ones never show, so now that it is committed it takes their place.
    if shadowed:
        _write_staged(store, staged, lambda key: Origin() if key in shadowed else None)


def _write_staged(
    store: Store, staged: IO[bytes], origin_of: Callable[[tuple[str, int]], Origin | None]
) -> None:
    with made_ahead(_chunks(staged, origin_of), 1) as chunks:
        for batches, origins in chunks:
            write(store.connection, batches, origins)


def _chunks(
    staged: IO[bytes], origin_of: Callable[[tuple[str, int]], Origin | None]
) -> Iterator[tuple[list[Batch], list[Origin]]]:
    batches: list[Batch] = []
    origins: list[Origin] = []
    size = 0
    for batch in _staged_batches(staged):
        if (origin := origin_of((batch.header.host, batch.header.run))) is None:
            continue
        batches.append(batch)
        origins.append(origin)
        size += sum(rows.nbytes for rows in batch.tables)
        if size >= CHUNK_BYTES or len(batches) >= CHUNK_BATCHES:
            yield batches, origins
            batches, origins, size = [], [], 0
    yield batches, origins


def batch_files(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and every batch file at any depth of the directories, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise StallscopeError(f"There is no file or directory {path}")
        files = _files_below(path) if path.is_dir() else [path]
        if not files:
            raise StallscopeError(
                f"{path} holds no *{SUFFIX} files", "Name the directory that `collect --output` wrote"
            )
        found.update({file.resolve(): file for file in files})
    return list(found.values())


def _files_below(directory: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise StallscopeError(f"Can't read {error.filename}: {error.strerror}")

    walk = os.walk(directory, onerror=refuse)
    return sorted(Path(folder, name) for folder, _, names in walk for name in names if name.endswith(SUFFIX))


def read_batch(path: Path) -> Batch:
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise StallscopeError(f"Can't read {path}: {error.strerror}") from error
    except BadBatch as error:
        fix = error.fix or "Nothing was imported. Copy that file again, or move it away to import the rest"
        raise BadBatch(f"{path}: {error.cause}", fix) from error
