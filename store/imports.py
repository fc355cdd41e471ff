"""Loading batches so that they show all at once or not at all.

The source is first read to its end into a temporary file, so that a damaged input or an overlap is
found before the store is touched. Each run's rows then go in under an id made from their content,
and the views show them once the commit rows exist, which are written last in one insert.
"""

from __future__ import annotations

import hashlib
import pickle
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import IO, Any

from stallscope.common.errors import StallscopeError
from stallscope.schemas.batch import Batch, decode, encode_split
from stallscope.schemas.bookkeeping import COMMIT_COLUMNS, IMPORTS
from stallscope.schemas.columns import Retention
from stallscope.schemas.ddl import COMMITTED
from stallscope.schemas.hosts import checked_host
from stallscope.schemas.rows import Rows
from stallscope.store.native import block_of_records
from stallscope.store.overlaps import Spans, refuse_overlap, widen
from stallscope.store.store import Store
from stallscope.store.writing import Arrival, Entry, span, write_entries

# How much is decoded at a time, and so how large an insert is.
CHUNK_BYTES = 32 * 2**20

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


class _Staged:
    """Batches that wait in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._entries: list[tuple[Entry, int]] = []  # with their places in it

    def add(self, entry: Entry, tables: Sequence[Rows]) -> list[bytes]:
        """Returns what it has stored."""
        pieces = [piece.payload for piece in encode_split(Batch(entry.header, tables))]
        self._entries.append((entry, self._file.tell()))
        try:
            pickle.dump(pieces, self._file)
            self._file.flush()
        except OSError as error:
            raise StallscopeError(
                f"Can't stage the import in {tempfile.gettempdir()}: {error.strerror}",
                "Set TMPDIR to a directory with more room",
            ) from error
        return pieces

    def write(self, store: Store, arrivals: Mapping[_RunKey, Arrival]) -> None:
        """The batches of these runs."""
        entries, places = [], []
        for entry, place in self._entries:
            if arrival := arrivals.get((entry.header.host, entry.header.run)):
                entries.append((entry, arrival))
                places.append(place)
        write_entries(store.connection, entries, map(self._read, places), CHUNK_BYTES)

    def _read(self, place: int) -> list[Rows]:
        self._file.seek(place)
        return [rows for piece in pickle.load(self._file) for rows in decode(piece).tables]


def import_batches(
    store: Store, batches: Iterable[Batch], host: str | None = None, *, whole_runs: Iterable[Batch] = ()
) -> list[ImportedRun]:
    """Store the batches in the class KEEP, under the name `host` if given. Reads each source once.

    A batch is known by its host, run, tier and sequence, and is skipped if the store already keeps it.
    So a source must derive its run id from its content, and number its batches.

    `whole_runs` are more batches, of runs that only ever come entire. Another release may have cut such a
    run differently, so it is skipped if the store keeps any of it.
    """
    if host is not None:
        checked_host(host)
    sources = chain(zip(batches, repeat(False)), zip(whole_runs, repeat(True)))
    with tempfile.TemporaryFile() as file:
        staged = _Staged(file)
        runs = _stage(store, sources, host, staged)
        fresh = {key: run for key, run in runs.items() if run.result.batches}
        if fresh:
            refuse_overlap(store, {key: run.spans for key, run in fresh.items()})
            _load(store, fresh, staged)
    return sorted((run.result for run in runs.values()), key=lambda run: (run.host, run.first_ns))


def _stage(store: Store, batches: Iterable[tuple[Batch, bool]], host: str | None, staged: _Staged) -> _Runs:
    runs: _Runs = {}
    for batch, whole in batches:
        if (times := span(batch)) is None:
            continue
        header = replace(batch.header, host=host or batch.header.host, retention=Retention.KEEP)
        key = (header.host, header.run)
        if key not in runs:
            runs[key] = _Pending(ImportedRun(*key, *times), _kept_batches(store, *key))
        run, result = runs[key], runs[key].result
        result.first_ns, result.last_ns = min(result.first_ns, times[0]), max(result.last_ns, times[1])
        widen(run.spans, header.clock_offset_ns, *times)
        if (whole and run.kept) or (header.tier.value, header.sequence) in run.kept:
            result.known_batches += 1
            continue
        entry = Entry(header, times, sum(map(len, batch.tables)))
        result.batches += 1
        result.rows += entry.rows
        for piece in staged.add(entry, batch.tables):
            run.digest.update(piece)
    return runs


def _kept_batches(store: Store, host: str, run: int) -> set[tuple[str, int]]:
    listing = f"SELECT tier, sequence FROM batches WHERE {_OF_RUN} AND retention = 'keep'"
    return {(row["tier"], row["sequence"]) for row in store.query(listing, {"host": host, "run": run})}


def _load(store: Store, runs: _Runs, staged: _Staged) -> None:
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
    staged.write(store, arrivals)
    commits = [(*key, pending.import_id) for key, pending in runs.items()]
    store.connection.insert(IMPORTS.name, [block_of_records(COMMIT_COLUMNS, commits)])
    # Earlier copies beat this import's, so that a failure could hide nothing. But streamed copies
    # expire and abandoned ones never show, so now that it is committed it takes their place.
    if shadowed:
        staged.write(store, shadowed)
