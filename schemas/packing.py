"""One column as byte planes, which compress far better than the values themselves."""

from __future__ import annotations

from typing import Any

import numpy as np

from stallscope.schemas.rows import Array

_UNSIGNED = {size: np.dtype(f"<u{size}") for size in (1, 2, 4, 8)}
_LONG_COLUMN = 256  # from here on, a plane at a time in numpy is faster: twice as fast at 50,000 values


def pack(values: Array, rising: bool) -> tuple[int, list[bytes]]:
    """The column's width and that many planes, lowest byte first. All-zero top planes are left out."""
    size = values.itemsize
    if rising and len(values):
        values = _steps(values)
    if len(values) < _LONG_COLUMN:
        return _pack_short(values.tobytes(), size)
    bits = np.ascontiguousarray(values).view(_UNSIGNED[size])
    width = (int(bits.max()).bit_length() + 7) // 8
    by_byte = bits.view(np.uint8).reshape(-1, size)
    return width, [by_byte[:, plane].tobytes() for plane in range(width)]


def _steps(values: Array) -> Array:
    size = values.itemsize
    steps = values.copy().view(f"<i{size}")
    steps[1:] -= values.view(steps.dtype)[:-1]
    zigzag: Array = (steps << 1) ^ (steps >> (8 * size - 1))  # a small step back stays a small number
    return zigzag


def _pack_short(content: bytes, size: int) -> tuple[int, list[bytes]]:
    """A window has hundreds of short columns, on which numpy's calls cost more than the work."""
    planes = [content[plane::size] for plane in range(size)]
    zeros = bytes(len(content) // size)
    while planes and planes[-1] == zeros:
        planes.pop()
    return len(planes), planes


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
