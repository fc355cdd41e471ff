"""The batch: rows of one tier from one run, as bytes. docs/formats.md has the layout."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import zstandard

from stallscope.common.errors import StallscopeError
from stallscope.schemas.columns import Column, Retention, Table, Tier
from stallscope.schemas.hosts import checked_host
from stallscope.schemas.packing import pack, unpack
from stallscope.schemas.rows import Array, Rows, Text
from stallscope.schemas.tables import all_tables

MAGIC = b"STALLSCP"
VERSION = 1
SUFFIX = ".batch"
# NATS's default payload limit is 1 MiB, headers included.
MAX_BYTES = 1_000_000
MAX_EXPANDED_BYTES = 64 * 2**20
MAX_HEADER_BYTES = 4 * 2**20

_PREAMBLE = struct.Struct("<8sHIII")  # magic, version, stored length, header length, CRC-32
_SPLIT_ABOVE_BYTES = 4 * 2**20
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, zstandard.ZstdError)


class BadBatch(StallscopeError):
    """The bytes are not a batch that this version can read."""


@dataclass(frozen=True)
class Header:
    host: str
    run: int
    tier: Tier
    sequence: int  # counts from 0 within the run and tier
    retention: Retention
    clock_offset_ns: int  # UTC less the monotonic clock, for every time in the batch


@dataclass(frozen=True)
class Batch:
    header: Header
    tables: Sequence[Rows]


@dataclass(frozen=True)
class Encoded:
    header: Header
    payload: bytes


def encode(batch: Batch) -> bytes:
    listed = {}
    pieces: list[bytes] = []
    by_table: dict[str, list[Rows]] = {}
    for rows in batch.tables:
        by_table.setdefault(rows.table.name, []).append(rows)
    for rows in map(Rows.joined, by_table.values()):
        columns = {}
        for name, column in rows.table.fields.items():
            values, words = rows.columns[name], None
            if column.is_text:
                text = values.trimmed()
                values, words = text.codes, text.words
            width, planes = pack(values, column.rising)
            pieces += planes
            columns[name] = [len(values), width, int(column.rising), *([] if words is None else [words])]
        listed[rows.table.name] = columns
    header = batch.header
    described = {
        **vars(header),
        "tier": header.tier.value,
        "retention": int(header.retention),
        "tables": listed,
    }
    text_header = json.dumps(described, separators=(",", ":")).encode()
    stored = _compressed([text_header, *pieces])
    checksum = zlib.crc32(stored, len(text_header))
    return _PREAMBLE.pack(MAGIC, VERSION, len(stored), len(text_header), checksum) + stored


def _compressed(pieces: Sequence[bytes]) -> bytes:
    compressor = zstandard.ZstdCompressor(level=1).compressobj(size=sum(map(len, pieces)))
    blocks, start = [], 0
    for end, piece in enumerate(pieces, 1):
        # A block has one entropy table, and byte planes differ too much to share one.
        if len(piece) >= 256:
            blocks.append(compressor.compress(b"".join(pieces[start:end])))
            blocks.append(compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
            start = end
    return b"".join([*blocks, compressor.compress(b"".join(pieces[start:])), compressor.flush()])


def encode_split(batch: Batch, limit: int = MAX_BYTES) -> list[Encoded]:
    """The rows as batches of at most `limit` bytes, numbered on from the header's sequence."""
    done: list[Encoded] = []
    pending = [[rows for rows in batch.tables if len(rows)]]
    while pending:
        tables = pending.pop()
        if not tables:
            continue
        header = replace(batch.header, sequence=batch.header.sequence + len(done))
        if sum(rows.nbytes for rows in tables) <= _SPLIT_ABOVE_BYTES:
            payload = encode(Batch(header, tables))
            if len(payload) <= limit and _PREAMBLE.unpack_from(payload)[3] <= MAX_HEADER_BYTES:
                done.append(Encoded(header, payload))
                continue
        pending += reversed(_halves(tables))
    return done


def _halves(tables: list[Rows]) -> list[list[Rows]]:
    if len(tables) > 1:
        return [tables[: len(tables) // 2], tables[len(tables) // 2 :]]
    (rows,) = tables
    if len(rows) == 1:
        raise StallscopeError(f"One row of {rows.table.name} is larger than a batch can be")
    return [[rows.take(half)] for half in np.array_split(np.arange(len(rows)), 2)]


def decode(payload: bytes) -> Batch:
    header_length, stored = _checked(payload)
    try:
        _spend(MAX_EXPANDED_BYTES, zstandard.frame_content_size(stored))
        body = zstandard.ZstdDecompressor().decompress(stored, allow_extra_data=False)
        described = json.loads(body[:header_length])
        header = Header(
            checked_host(described["host"]),
            _integer(described["run"], 0, 2**64),
            Tier(described["tier"]),
            _integer(described["sequence"], 0, 2**63),
            Retention(described["retention"]),
            _integer(described["clock_offset_ns"], -(2**63), 2**63),
        )
        planes = np.frombuffer(body, np.uint8)[header_length:]
        return Batch(header, list(_tables(described["tables"], header.tier, planes)))
    except BadBatch:
        raise
    except (StallscopeError, *_MALFORMED) as error:
        raise BadBatch(f"The batch is malformed ({str(error)[:200]})") from error


def _checked(payload: bytes) -> tuple[int, bytes]:
    if not payload.startswith(MAGIC):
        raise BadBatch("This is not a stallscope batch")
    if len(payload) > MAX_BYTES:
        raise BadBatch(f"The batch is larger than the limit of {MAX_BYTES:,} bytes")
    if len(payload) < _PREAMBLE.size:
        raise BadBatch("The batch is cut short")
    _, version, length, header_length, checksum = _PREAMBLE.unpack_from(payload)
    if version != VERSION:
        raise BadBatch(f"The batch has format version {version}; this reads {VERSION}", "Upgrade stallscope")
    stored = payload[_PREAMBLE.size :]
    if len(stored) != length:
        raise BadBatch(f"The batch is damaged: it has {len(stored):,} of its {length:,} bytes")
    if zlib.crc32(stored, header_length) != checksum:
        raise BadBatch("The batch is damaged: its checksum does not match")
    if header_length > MAX_HEADER_BYTES:
        raise BadBatch(f"The batch's header is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB")
    return header_length, stored


def _integer(value: Any, low: int, high: int) -> int:
    if type(value) is not int or not low <= value < high:
        raise ValueError(f"{value!r} is out of range")
    return value


def _tables(listed: dict[str, Any], tier: Tier, body: Array) -> Iterator[Rows]:
    position, room = 0, MAX_EXPANDED_BYTES
    for table_name, columns in listed.items():
        table = all_tables().get(table_name)
        if table is None or columns.keys() - table.fields.keys():
            raise BadBatch(
                f"The batch has a newer form of the table {table_name[:60]!r}", "Upgrade stallscope"
            )
        if table.tier is not tier:
            raise ValueError(f"{table_name} does not belong to the {tier.value} tier")
        values = {}
        for name, (count, width, rising, *words) in columns.items():
            column = table.fields[name]
            room = _spend(room, _integer(count, 0, 2**32) * column.dtype.itemsize)
            end = position + count * _integer(width, 0, column.dtype.itemsize + 1)
            values[name] = _validated(
                column, unpack(body[position:end], count, width, column.dtype, rising), words
            )
            position = end
        room = _spend(room, _default_bytes(table, values))
        yield Rows(table, values)
    if position != len(body):
        raise ValueError("the columns do not fill the body")


def _spend(room: int, size: int) -> int:
    if not 0 <= size <= room:
        raise BadBatch(f"The batch expands past the limit of {MAX_EXPANDED_BYTES >> 20} MiB")
    return room - size


def _default_bytes(table: Table, values: dict[str, Any]) -> int:
    """The memory that the columns which the batch lacks will take."""
    total = 0
    for name in table.fields.keys() - values.keys():
        group = name.rpartition(".")[0]
        count = int(np.sum(values.get(group, 0), dtype=np.int64)) if group else len(values["time"])
        total += count * table.fields[name].dtype.itemsize
    return total


def _validated(column: Column, values: Any, words: list[Any]) -> Any:
    kind = column.type
    if column.is_text:
        (listed,) = words
        "".join(listed).encode()  # refuses anything but text, and lone surrogates
        if type(listed) is not list or _largest(values) >= len(listed):
            raise ValueError(f"{column.name} refers to a missing word")
        return Text(values, listed)
    if kind == "Bool" or not isinstance(kind, str):
        if (largest := _largest(values)) >= (2 if kind == "Bool" else len(kind)):
            raise ValueError(f"{column.name} holds the unknown value {largest}")
    elif kind == "Time" and len(values) and values[values.argmin()] < 0:
        raise ValueError(f"{column.name} lies before 1970")
    return values


def _largest(values: Array) -> int:
    # On a short column, `max` takes five times as long as this.
    return int(values[values.argmax()]) if len(values) else -1
