"""Opens files for the unwinder, which can open none. Any user may have chosen their names and links."""

from __future__ import annotations

import ctypes
import os
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress

from .processes import File, Process

DEBUG_FOLDER = b"/usr/lib/debug"
_OPENAT2 = 437
_FIRST_STACK_FIELD = 25  # of /proc/PID/stat, after the name
_NO_MAGIC_LINKS, _NO_SYMLINKS, _IN_ROOT = 0x02, 0x04, 0x10

_libc = ctypes.CDLL(None, use_errno=True)


def readable(held: int) -> int:
    """Of a descriptor that only holds a file. Opening a device or a pipe could do anything."""
    if not stat.S_ISREG(os.fstat(held).st_mode):
        raise OSError("it is no regular file")
    return os.open(f"/proc/self/fd/{held}", os.O_RDONLY | os.O_NONBLOCK)


def _open_in(root: int, path: bytes, resolve: int, owners: tuple[int, ...] | None) -> int:
    """If `owners` is None, it must be a file that anybody may read."""
    how = struct.pack("=QQQ", os.O_PATH | os.O_CLOEXEC, 0, resolve | _IN_ROOT)
    if (held := _libc.syscall(_OPENAT2, root, path, how, ctypes.c_size_t(len(how)))) < 0:
        raise OSError(ctypes.get_errno(), "it cannot be found")
    try:
        status = os.fstat(held)
        if not (status.st_uid in owners if owners else status.st_mode & stat.S_IROTH):
            raise PermissionError
        return readable(held)
    finally:
        os.close(held)


def _debug_paths(file: File, build_id: str, link: bytes) -> Iterator[bytes]:
    if re.fullmatch(r"[0-9a-f]{4,128}", build_id):
        yield b"%s/.build-id/%s/%s.debug" % (DEBUG_FOLDER, build_id[:2].encode(), build_id[2:].encode())
    folder = os.path.dirname(file.path)
    if link.startswith(DEBUG_FOLDER + b"/") and b".." not in link:  # what several debug files share
        yield link
    elif link and b"/" not in link:
        yield from (b"%s/%s" % (each, link) for each in (folder, folder + b"/.debug", DEBUG_FOLDER + folder))


def debug_files(process: Process, file: File, build_id: str, link: bytes) -> list[int]:
    """Those that may be its own, under the process's root and under the host's."""
    found: list[int] = []
    host = os.open("/", os.O_PATH)
    owner = os.fstat(file.descriptor).st_uid
    for root in [process.root.descriptor, host] if process.root else [host]:
        for path in _debug_paths(file, build_id, link):
            for owners in (None, (owner,)):
                with suppress(OSError):
                    found.append(_open_in(root, path, _NO_MAGIC_LINKS, owners))
                    break
    os.close(host)
    return found


def perf_map(process: Process) -> int:
    if not process.root:
        raise FileNotFoundError
    path = b"/tmp/perf-%d.map" % process.own_pid
    return _open_in(process.root.descriptor, path, _NO_SYMLINKS, (0, process.uid))


def memory(process: Process) -> int:
    """For reading. Its id may be another's by now."""
    folder = os.open(f"/proc/{process.pid}", os.O_PATH)
    try:
        with open(os.open("stat", os.O_RDONLY, dir_fd=folder), "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[_FIRST_STACK_FIELD]) != process.first_stack:
                raise ProcessLookupError
        return os.open("mem", os.O_RDONLY, dir_fd=folder)
    finally:
        os.close(folder)
