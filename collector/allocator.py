"""How glibc keeps freed memory. Each setting holds for the whole process."""

from __future__ import annotations

import ctypes
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory(largest_array: int, in_all: int) -> None:
    """Both are in bytes. Otherwise large arrays go back to the kernel, and the next ones fault in again."""
    _set_options({_M_MMAP_THRESHOLD: largest_array, _M_TRIM_THRESHOLD: in_all})


def keep_heap_small() -> None:
    """For a daemon. What one thread frees, another can then use."""
    keep_freed_memory(largest_array=1 << 20, in_all=4 << 20)
    _set_options({_M_ARENA_MAX: 1})


def give_back_freed_memory() -> None:
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _set_options(options: dict[int, int]) -> None:
    with suppress(AttributeError):  # another C library
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
