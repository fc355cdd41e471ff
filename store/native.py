"""numpy columns as a block in ClickHouse's Native format, with no Python for each row."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stallscope.schemas.columns import Column, Nested
from stallscope.schemas.ddl import value_type
from stallscope.schemas.rows import Array, Text

_DICTIONARY_VERSION = struct.pack("<Q", 1)
_OWN_DICTIONARY = 1 << 9 | 1 << 10  # the block brings its words, and they replace any earlier ones
_CODE_TYPES = ("u1", "<u2", "<u4")


def native_block(
    columns: Sequence[Column], values: Mapping[str, Any], nested: Sequence[Nested] = ()
) -> bytes:
    """`values` is laid out as `Rows.columns` is."""
    count = len(columns) + sum(len(group.columns) for group in nested)
    pieces: list[Any] = [_varint(count), _varint(len(values[columns[0].name]))]
    for column in columns:
        pieces += _column_header(column.name, value_type(column), column)
        pieces += _values(column, values[column.name])
    for group in nested:
        ends = np.cumsum(values[group.name], dtype="<u8")
        for column in group.columns:
            name = f"{group.name}.{column.name}"
            pieces += _column_header(name, f"Array({value_type(column)})", column)
            pieces += [ends, *_values(column, values[name])]
    return b"".join(pieces)


def block_of_records(columns: Sequence[Column], records: Sequence[Sequence[Any]]) -> bytes:
    """For the store's own small tables."""
    values = {
        column.name: Text.of(items) if column.is_text else np.array(items, column.dtype)
        for column, items in zip(columns, zip(*records, strict=True), strict=True)
    }
    return native_block(columns, values)


def _column_header(name: str, kind: str, column: Column) -> list[bytes]:
    return [_string(name), _string(kind), _DICTIONARY_VERSION if column.is_text else b""]


def _values(column: Column, values: Array | Text) -> list[Any]:
    if not len(values):
        return []
    if isinstance(values, Text):
        width = (len(values.words) > 2**8) + (len(values.words) > 2**16)
        return [
            struct.pack("<QQ", _OWN_DICTIONARY | width, len(values.words)),
            *map(_string, values.words),
            struct.pack("<Q", len(values)),
            values.codes.astype(_CODE_TYPES[width]),
        ]
    if column.nullable:
        missing = values == column.default
        # Zeros compress better than the sentinel beside small values.
        return [missing, np.where(missing, column.dtype.type(0), values)]
    return [np.ascontiguousarray(values, column.dtype)]


def _string(text: str) -> bytes:
    raw = text.encode()
    return _varint(len(raw)) + raw


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
