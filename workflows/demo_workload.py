"""The demo's processes, run as `python demo_workload.py ROLE CPU SECONDS`. Standard library only."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import sys
import tempfile
import time
from contextlib import suppress

_PR_SET_PDEATHSIG, _PR_SET_NAME, _SIGKILL = 1, 15, 9
_AIO_CALLS = {"x86_64": (206, 209, 208), "aarch64": (0, 2, 4)}  # io_setup, io_submit, io_getevents
_BLOCK = 4096
_libc = ctypes.CDLL(None)


def spin(end: float) -> None:
    while time.monotonic() < end:
        pass


def write(end: float) -> None:
    """Asynchronous direct writes that extend a file, which most file systems make wait all the same."""
    setup, submit, collect = _AIO_CALLS[os.uname().machine]
    context, block, done = ctypes.c_ulong(), mmap.mmap(-1, _BLOCK), ctypes.create_string_buffer(32)
    address = ctypes.addressof(ctypes.c_char.from_buffer(block))
    with tempfile.TemporaryFile(dir="/var/tmp" if os.access("/var/tmp", os.W_OK) else None) as file:
        target = file.fileno()
        with suppress(OSError):  # not every file system has direct I/O
            target = os.open(f"/proc/self/fd/{target}", os.O_WRONLY | os.O_DIRECT)
        _libc.syscall(setup, 1, ctypes.byref(context))
        offset = 0
        while time.monotonic() < end:
            request = ctypes.create_string_buffer(
                struct.pack("=16xHhIQQq16x", 1, 0, target, address, _BLOCK, offset)
            )
            requests = ctypes.c_void_p(ctypes.addressof(request))
            if _libc.syscall(submit, context, ctypes.c_long(1), ctypes.byref(requests)) == 1:
                _libc.syscall(collect, context, ctypes.c_long(1), ctypes.c_long(1), done, None)
            os.fsync(target)
            offset += _BLOCK
            time.sleep(0.05)


def main(role: str, cpu: int, seconds: float) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    _libc.prctl(_PR_SET_NAME, f"demo-{role}".encode())
    os.sched_setaffinity(0, {cpu})
    if role == "hog":
        with suppress(OSError):
            os.nice(-5)  # so that it stands out on a busy machine too
    (write if role == "writer" else spin)(time.monotonic() + seconds)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
