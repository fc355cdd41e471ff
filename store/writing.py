"""Batches as inserts: one for each table, unless they are too many to hold."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from stallscope.schemas import ddl
from stallscope.schemas.batch import Batch, Header
from stallscope.schemas.bookkeeping import (
    BATCHES,
    CLOCK_COLUMNS,
    CLOCKS,
    MOST_SKEW,
    PROMPT_NS,
    RUN_COLUMNS,
    RUNS,
)
from stallscope.schemas.columns import Retention
from stallscope.schemas.rows import Rows, Text
from stallscope.store.connection import Connection
from stallscope.store.native import block_of_records, native_block

_LATEST_NS = 2**63 - 2
# Small blocks reuse their memory. One large one would spend its time in page faults.
_BLOCK_ROWS = 16_384
_LATE_NS = 3600 * 10**9
_HELD_NS = 12 * _LATE_NS
_PIECE_BYTES = 8192  # what its objects take, however few its rows
_INSERTS_AT_ONCE = 2  # one table's blocks are laid out while the engine stores another's


@dataclass(frozen=True)
class Arrival:
    """How a batch came to the store."""

    import_id: int = 0
    attempt: int = 0  # how many imports of the run began before this one
    sent_ns: int | None = None
    received_ns: int | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """What the store lists of a batch."""

    header: Header
    times: tuple[int, int]  # its span
    rows: int


@dataclass(frozen=True)
class _Piece:
    header: Header
    arrival: Arrival
    rows: Rows
    late_arrival_s: int
    tie: int = 0

    @property
    def precedence(self) -> int:
        # Of two imports the earlier wins, as it may be the one that is showing.
        step = -1 - self.arrival.attempt if self.arrival.import_id else int(self.header.retention)
        return (ddl.SETTLED_RANK + step) << ddl.TIE_BITS | self.tie


def span(batch: Batch) -> tuple[int, int] | None:
    """From the start of the first row to the end of the last; None if there are no rows."""
    starts, ends = [], []
    for rows in filter(len, batch.tables):
        times = rows["time"]
        starts.append(times.item(times.argmin()))
        ends.append(times.item(times.argmax()))
        for name in rows.columns.keys() & {"window_ns", "duration_ns"}:
            column = rows.table.fields[name]
            lengths = np.where(rows[name] == column.default, 0, rows[name]) if column.nullable else rows[name]
            ends.append(int((times.astype(np.uint64) + lengths.astype(np.uint64)).max()))
    return (min(starts), min(max(ends), _LATEST_NS)) if starts else None


def write(connection: Connection, batches: Iterable[tuple[Batch, Arrival]]) -> None:
    entries, contents = [], []
    for batch, arrival in batches:
        if (times := span(batch)) is not None:
            entries.append((Entry(batch.header, times, sum(map(len, batch.tables))), arrival))
            contents.append(batch.tables)
    write_entries(connection, entries, contents)


def write_entries(
    connection: Connection,
    entries: Sequence[tuple[Entry, Arrival]],
    contents: Iterable[Sequence[Rows]],
    most_bytes: float = math.inf,
) -> None:
    """`contents` gives each entry's tables in turn. About `most_bytes` of them wait for an insert."""
    if not entries:
        return
    now = time.time_ns()
    stamped = [_Stamped(entry, arrival, now) for entry, arrival in entries]
    pieces = (
        _Piece(batch.entry.header, batch.arrival, rows, batch.late)
        for batch, tables in zip(stamped, contents, strict=True)
        for rows in filter(len, tables)
    )
    # Spans go first, so that no row shows before its overlap is known. Receipts go last, so that a
    # batch which is listed is whole.
    spans = (
        [block_of_records(RUN_COLUMNS, [batch.run() for batch in stamped])],
        [block_of_records(CLOCK_COLUMNS, [batch.clock() for batch in stamped])],
    )
    with ThreadPoolExecutor(_INSERTS_AT_ONCE) as inserters:
        list(inserters.map(connection.insert, (RUNS.name, CLOCKS.name), spans))
        for step in (pieces, (batch.receipt() for batch in stamped)):
            running: set[Future[None]] = set()
            for insert in _gathered(step, most_bytes):
                running = _wait(running, _INSERTS_AT_ONCE - 1)
                running.add(inserters.submit(_insert, connection, insert))
            _wait(running, 0)


class _Stamped:
    """A batch's rows in the store's own tables."""

    def __init__(self, entry: Entry, arrival: Arrival, now: int) -> None:
        self.entry, self.arrival = entry, arrival
        sent = arrival.sent_ns if arrival.sent_ns is not None and 0 <= arrival.sent_ns <= _LATEST_NS else None
        received = arrival.received_ns or now
        self._sent, self._received = sent, received
        self.late = received // 10**9 if sent is not None and received - entry.times[1] > _LATE_NS else 0
        # After days at the broker, its thread rows would expire before they were rolled up.
        if sent is not None and now - received > _HELD_NS:
            self.late = now // 10**9

    def run(self) -> tuple[Any, ...]:
        header = self.entry.header
        kept = max(header.retention, Retention.SUMMARY)  # a run is remembered for as long as its summaries
        return header.host, header.run, self.arrival.import_id, kept, *self.entry.times, self.late

    def clock(self) -> tuple[Any, ...]:
        skews = _skews(self.entry.times[1], self._sent, self._received)
        return *self.run(), self.entry.header.clock_offset_ns, *skews

    def receipt(self) -> _Piece:
        header, (first, end) = self.entry.header, self.entry.times
        record = {
            "time": first,
            "end": end,
            "tier": header.tier.value,
            "sequence": header.sequence,
            "rows": self.entry.rows,
            "received": self._received,
            "sent": self._sent,
        }
        # The first arrival wins, so that a redelivery doesn't look like lag.
        tie = 2**ddl.TIE_BITS - 1 - self._received // 10**6
        return _Piece(header, self.arrival, Rows.from_records(BATCHES, [record]), self.late, tie)


def _gathered(pieces: Iterable[_Piece], most_bytes: float) -> Iterator[list[_Piece]]:
    """One insert's at a time. An insert costs 10 ms however small, so only the largest table makes room."""
    tables: defaultdict[str, list[_Piece]] = defaultdict(list)
    sizes: Counter[str] = Counter()
    for piece in pieces:
        tables[piece.rows.table.name].append(piece)
        sizes[piece.rows.table.name] += piece.rows.nbytes + _PIECE_BYTES
        if sizes.total() >= most_bytes:
            ((largest, _),) = sizes.most_common(1)
            del sizes[largest]
            yield tables.pop(largest)
    for name, _ in sizes.most_common():
        yield tables.pop(name)


def _wait(running: set[Future[None]], most: int) -> set[Future[None]]:
    while len(running) > most:
        done, running = wait(running, return_when=FIRST_COMPLETED)
        for insert in done:
            insert.result()
    return running


def _insert(connection: Connection, pieces: Sequence[_Piece]) -> None:
    connection.insert(f"{pieces[0].rows.table.name}_data", _blocks(pieces))


def _skews(end: int, sent: int | None, received: int) -> tuple[int, int, int]:
    """What one batch shows of its host's clock, as the last three of CLOCK_COLUMNS."""
    null = MOST_SKEW.default
    if sent is None:
        return null, null, end - received if end > received else null
    prompt = sent - received if 0 <= sent - end <= PROMPT_NS else null
    return prompt, prompt, max(sent, end) - received


def _blocks(pieces: Sequence[_Piece]) -> Iterator[bytes]:
    first = count = 0
    for end, piece in enumerate(pieces, 1):
        count += len(piece.rows)
        if count >= _BLOCK_ROWS or end == len(pieces):
            yield _block(pieces[first:end])
            first, count = end, 0


def _block(pieces: Sequence[_Piece]) -> bytes:
    rows = Rows.joined([piece.rows for piece in pieces])
    counts = [len(piece.rows) for piece in pieces]
    hosts = Text.of(piece.header.host for piece in pieces)
    values: dict[str, Any] = {**rows.columns, "host": Text(np.repeat(hosts.codes, counts), hosts.words)}
    for column, of_pieces in (
        (ddl.RUN, [piece.header.run for piece in pieces]),
        (ddl.CLOCK_OFFSET, [piece.header.clock_offset_ns for piece in pieces]),
        (ddl.RETENTION, [int(piece.header.retention) for piece in pieces]),
        (ddl.IMPORT_ID, [piece.arrival.import_id for piece in pieces]),
        (ddl.PRECEDENCE, [piece.precedence for piece in pieces]),
        (ddl.LATE_ARRIVAL, [piece.late_arrival_s for piece in pieces]),
    ):
        values[column.name] = np.repeat(np.array(of_pieces, column.dtype), counts)
    table = rows.table
    return native_block((*ddl.HEADER_COLUMNS, table.fields["time"], *table.columns), values, table.nested)
