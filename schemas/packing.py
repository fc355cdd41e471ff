"""One column as byte planes, which compress far better than the values themselves."""

from __future__ import annotations

from typing import Any

import numpy as np

from stallscope.schemas.rows import Array

_UNSIGNED = {size: np.dtype(f"<u{size}") for size in (1, 2, 4, 8)}
_LONG_COLUMN = 256  # from here on, a plane at a time is faster: twice as fast at 50,000 values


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


def unpack(planes: Array, count: int, width: int, dtype: np.dtype[Any], rising: bool) -> Array:
    """`planes` are bytes. A summary has some 200 short columns: the short cuts decode it a tenth faster."""
    if len(planes) != count * width:
        raise ValueError("a column is cut short")
    if not width:
        return np.zeros(count, dtype)
    size = dtype.itemsize
    if width == 1:
        bits = planes.astype(_UNSIGNED[size])
    else:
        bits = np.zeros(count, _UNSIGNED[size])
        by_plane = np.ndarray((width, count), np.uint8, bits, strides=(1, size))
        if count < _LONG_COLUMN:
            by_plane[:] = planes.reshape(width, count)
        else:
            for plane, content in zip(by_plane, planes.reshape(width, count), strict=True):
                plane[:] = content
    if rising:
        bits = np.add.accumulate((bits >> 1) ^ -(bits & 1), dtype=bits.dtype)
    return bits if bits.dtype == dtype else bits.view(dtype)
