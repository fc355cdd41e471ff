"""One column as byte planes, which compress far better than the values themselves."""

from __future__ import annotations

from typing import Any

import numpy as np

from stallscope.schemas.rows import Array


def pack(values: Array, rising: bool) -> tuple[int, list[bytes]]:
    """The column's width and that many planes, lowest byte first. All-zero top planes are left out."""
    size = values.dtype.itemsize
    bits = np.ascontiguousarray(values).view(f"<u{size}")
    if rising and len(bits):
        steps = bits.copy()
        steps[1:] -= bits[:-1]
        signed = steps.view(f"<i{size}")
        # Zigzag: a small step back stays a small number.
        bits = ((signed << 1) ^ (signed >> (8 * size - 1))).view(f"<u{size}")
    width = (int(bits.max()).bit_length() + 7) // 8 if len(bits) else 0
    by_byte = bits.view(np.uint8).reshape(-1, size)
    return width, [by_byte[:, plane].tobytes() for plane in range(width)]


def unpack(planes: memoryview, count: int, width: int, dtype: np.dtype[Any], rising: bool) -> Array:
    size = dtype.itemsize
    by_byte = np.zeros((count, size), np.uint8)
    for plane, content in enumerate(np.frombuffer(planes, np.uint8).reshape(width, count)):
        by_byte[:, plane] = content
    bits = by_byte.reshape(-1).view(f"<u{size}")
    if rising:
        bits = np.cumsum((bits >> 1) ^ -(bits & 1), dtype=bits.dtype)
    return bits.view(dtype)
