"""Finds and reads the time in every line of a chunk at once, in half the time of a regular expression."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stallscope.schemas.rows import Array

LATEST_NS = 7 * 10**18

_WIDTH = 21  # a space, ten digits, the point and nine decimals
_NEWLINE, _SPACE, _COLON, _POINT, _ZERO = b"\n :.0"


def cut_at_times(text: bytes) -> tuple[list[bytes], Array, list[bytes]]:
    """For lines like `HEAD SECONDS: REST`: the heads, the times in ns, and the rests.

    The time is what stands before a line's first `: `, and has six to nine decimals. Any other line
    gets the time -1.
    """
    data = np.frombuffer(bytearray(b"\n" * _WIDTH + text), np.uint8)
    ends = np.flatnonzero(data == _NEWLINE)[_WIDTH - 1 :]
    colons = np.flatnonzero(data == _COLON)
    colons = np.append(colons[data.take(colons + 1) == _SPACE], len(data) - 1)
    colon = np.minimum(colons.take(np.searchsorted(colons, ends[:-1])), ends[1:])
    times, lengths = _read_backwards(sliding_window_view(data, _WIDTH)[colon - _WIDTH].T[::-1].copy())
    times[colon == ends[1:]] = -1
    timed = times >= 0
    # Two more newlines make three pieces of such a line.
    data[(colon - lengths - 1)[timed]] = data[colon[timed] + 1] = _NEWLINE
    pieces = np.array(data[_WIDTH:].tobytes().split(b"\n"), object)
    firsts = np.arange(len(timed)) + 2 * (np.cumsum(timed) - timed)
    return pieces.take(firsts).tolist(), times, pieces.take(firsts + 2 * timed).tolist()


def _read_backwards(columns: Array) -> tuple[Array, Array]:
    """Row i holds each line's byte i places before the colon. Returns the times and their lengths."""
    count = columns.shape[1]
    value, scale = np.zeros(count, np.uint64), np.ones(count, np.uint64)
    length, points, decimals = (np.zeros(count, np.uint8) for _ in range(3))
    going = np.ones(count, bool)
    for place, column in enumerate(columns[:-1]):
        digit, is_point = column - np.uint8(_ZERO), going & (column == _POINT)
        is_digit = going & (digit < 10)
        if not (going := is_digit | is_point).any():
            break
        value += digit * is_digit * scale
        scale *= is_digit * np.uint8(9) + np.uint8(1)
        length += going
        points += is_point
        decimals += is_point * np.uint8(place)
    sound = (
        (points == 1)
        & (decimals >= 6)
        & (decimals <= 9)
        & (length > decimals + 1)
        & (length <= decimals + 11)
    )
    sound &= columns[length, np.arange(count)] == _SPACE
    value *= np.uint64(10) ** (9 - np.clip(decimals, 6, 9))
    return np.where(sound & (value < LATEST_NS), value.astype(np.int64), -1), length.astype(np.intp)
