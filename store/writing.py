"""Batches as one insert for each table."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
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
_INSERTS_AT_ONCE = 2  # one table's blocks are laid out while the engine stores another's


@dataclass(frozen=True)
class Arrival:
    """How a batch came to the store."""

    import_id: int = 0
    attempt: int = 0  # how many imports of the run began before this one
    sent_ns: int | None = None
    received_ns: int | None = None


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
    now = time.time_ns()
    tables: defaultdict[str, list[_Piece]] = defaultdict(list)
    receipts, runs, clocks = [], [], []
    for batch, arrival in batches:
        if (times := span(batch)) is None:
            continue
        header = batch.header
        sent = arrival.sent_ns if arrival.sent_ns is not None and 0 <= arrival.sent_ns <= _LATEST_NS else None
        received = arrival.received_ns or now
        late = received // 10**9 if sent is not None and received - times[1] > _LATE_NS else 0
        for rows in filter(len, batch.tables):
            tables[rows.table.name].append(_Piece(header, arrival, rows, late))
        # The first arrival wins, so that a redelivery doesn't look like lag.
        tie = 2**ddl.TIE_BITS - 1 - received // 10**6
        receipts.append(_Piece(header, arrival, _receipt(batch, times, sent, received), late, tie))
        # A run is remembered for as long as its summaries.
        kept = max(header.retention, Retention.SUMMARY)
        runs.append((header.host, header.run, arrival.import_id, kept, *times, late))
        clocks.append((*runs[-1], header.clock_offset_ns, *_skews(times[1], sent, received)))
    if not receipts:
        return
    # Spans go first, so that no row shows before its overlap is known. Receipts go last, so that a
    # batch which is listed is whole.
    spans = [block_of_records(RUN_COLUMNS, runs)], [block_of_records(CLOCK_COLUMNS, clocks)]
    with ThreadPoolExecutor(_INSERTS_AT_ONCE) as inserters:
        list(inserters.map(connection.insert, (RUNS.name, CLOCKS.name), spans))
        list(inserters.map(partial(_insert, connection), tables.values()))
    _insert(connection, receipts)


def _insert(connection: Connection, pieces: Sequence[_Piece]) -> None:
    connection.insert(f"{pieces[0].rows.table.name}_data", _blocks(pieces))


def _skews(end: int, sent: int | None, received: int) -> tuple[int, int, int]:
    """What one batch shows of its host's clock, as the last three of CLOCK_COLUMNS."""
    null = MOST_SKEW.default
    if sent is None:
        return null, null, end - received if end > received else null
    prompt = sent - received if 0 <= sent - end <= PROMPT_NS else null
    return prompt, prompt, max(sent, end) - received


def _receipt(batch: Batch, times: tuple[int, int], sent: int | None, received: int) -> Rows:
    record = {
        "time": times[0],
        "end": times[1],
        "tier": batch.header.tier.value,
        "sequence": batch.header.sequence,
        "rows": sum(map(len, batch.tables)),
        "received": received,
        "sent": sent,
    }
    return Rows.from_records(BATCHES, [record])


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
