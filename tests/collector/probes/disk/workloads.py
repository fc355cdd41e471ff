"""Disk I/O whose owner and amount are known. `workloads.py PATH NAME...` prints each one's pid, as JSON."""

import ctypes
import json
import mmap
import os
import struct
import sys
import threading
from pathlib import Path

BLOCK = 4096
FILE_BYTES = 2 << 20
BLOCKS = 32
_IO_SETUP, _IO_SUBMIT, _IO_GETEVENTS = {"x86_64": (206, 209, 208), "aarch64": (0, 2, 4)}[os.uname().machine]
libc = ctypes.CDLL(None)


def flushed(path):
    """Leaves its pages to the kernel's flusher."""
    (path / "flushed").write_bytes(bytes(FILE_BYTES))


def synced(path):
    (path / "synced").write_bytes(bytes(FILE_BYTES))


def mapped(path):
    with open(path / "mapped", "w+b") as file:
        file.truncate(FILE_BYTES)
        with mmap.mmap(file.fileno(), FILE_BYTES) as pages:
            pages.write(bytes(FILE_BYTES))


def bystander(path):
    """Dirties the inodes of others' files, and writes two of them back itself."""
    (path / "flushed").read_bytes()
    (path / "flushed").chmod(0o600)
    for name in ("synced", "mapped"):
        os.fsync(os.open(path / name, os.O_RDWR))


def flusher(path):
    libc.syncfs(os.open(path, os.O_RDONLY))


def durable(device):
    """From a thread with a name of its own. Each write is followed by a flush of the disk's cache."""

    def write():
        Path("/proc/thread-self/comm").write_text("other")
        descriptor, block = os.open(device, os.O_WRONLY | os.O_DIRECT | os.O_DSYNC), mmap.mmap(-1, BLOCK)
        for _ in range(BLOCKS):
            os.write(descriptor, block)

    thread = threading.Thread(target=write)
    thread.start()
    thread.join()


def _submit_together(device, blocks):
    descriptor, block = os.open(device, os.O_WRONLY | os.O_DIRECT), mmap.mmap(-1, BLOCK)
    address, context, count = (
        ctypes.addressof(ctypes.c_char.from_buffer(block)),
        ctypes.c_ulong(),
        len(blocks),
    )
    writes = [
        ctypes.create_string_buffer(struct.pack("=16xHxxIQQq16x", 1, descriptor, address, BLOCK, at * BLOCK))
        for at in blocks
    ]
    pointers = (ctypes.c_void_p * count)(*map(ctypes.addressof, writes))
    events, number = ctypes.create_string_buffer(32 * count), ctypes.c_long(count)
    assert libc.syscall(_IO_SETUP, number, ctypes.byref(context)) == 0
    assert libc.syscall(_IO_SUBMIT, context, number, pointers) == count
    assert libc.syscall(_IO_GETEVENTS, context, number, number, events, None) == count


def backwards(device):
    """Each block joins the request at its front."""
    _submit_together(device, range(BLOCKS)[::-1])


def gaps(device):
    """The odd blocks join the even ones' requests to each other, if the disk has a scheduler."""
    _submit_together(device, [*range(0, BLOCKS, 2), *range(1, BLOCKS, 2)])


def run(name, path):
    if not (pid := os.fork()):
        Path("/proc/self/comm").write_text(name)
        globals()[name](path)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    return pid


if __name__ == "__main__":
    print(json.dumps({name: run(name, Path(sys.argv[1])) for name in sys.argv[2:]}))
