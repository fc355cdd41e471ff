"""glibc gives large arrays back to the kernel as they are freed, and faults the next ones in again."""

from __future__ import annotations

import ctypes
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory(largest_array: int, in_all: int) -> None:
    """Both are in bytes, and hold for the whole process."""
    with suppress(AttributeError):  # another C library
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, largest_array)
        set_option(_M_TRIM_THRESHOLD, in_all)
