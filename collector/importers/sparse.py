"""Tables by thread id, of which only the pages that are written take memory."""

from __future__ import annotations

import mmap

import numpy as np
from numpy.typing import DTypeLike

from stallscope.schemas.rows import Array


def sparse_zeros(count: int, dtype: DTypeLike = np.uint8) -> Array:
    # np.zeros asks for huge pages, so each scattered tid would cost 2 MB.
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)
