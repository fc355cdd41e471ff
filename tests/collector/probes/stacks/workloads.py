"""Threads that block in known places. Standard library only: guests run it too.

`python workloads.py DIRECTORY NAME...` runs each in a process of that name, and prints how often each
gave up the CPU of its own accord, by the kernel's count.
"""

import ctypes
import json
import mmap
import os
import select
import signal
import struct
import sys
import time
from pathlib import Path

SUBMITS = 200
CLONE, IO_SETUP, IO_SUBMIT, IO_GETEVENTS = {"x86_64": (56, 206, 209, 208), "aarch64": (220, 0, 2, 4)}[
    os.uname().machine
]
CLONE_VFORK = 0x4000
libc = ctypes.CDLL(None, use_errno=True)


def call(*words):
    result = libc.syscall(*map(ctypes.c_long, words))
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def block_while(work):
    """Stays in uninterruptible sleep while a child works, as the parent of a vfork does."""
    if not call(CLONE, CLONE_VFORK | signal.SIGCHLD, 0, 0, 0, 0):
        libc.prctl(15, b"helper")
        work()
        os._exit(0)


def append(path, times):
    """A direct write that makes a file longer is finished inside io_submit."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_DIRECT)
    context, event, page = ctypes.c_long(), ctypes.create_string_buffer(32), mmap.mmap(-1, 4096)
    data = ctypes.addressof(ctypes.c_char.from_buffer(page))
    call(IO_SETUP, 1, ctypes.addressof(context))
    for number in range(times):
        request = ctypes.create_string_buffer(
            struct.pack("=16xH2xIQQq16x", 1, file, data, 4096, 4096 * number)
        )
        requests = ctypes.c_long(ctypes.addressof(request))
        call(IO_SUBMIT, context.value, 1, ctypes.addressof(requests))
        call(IO_GETEVENTS, context.value, 1, 1, ctypes.addressof(event), 0)


def appender(directory):
    append(directory / "appended", SUBMITS)


def once(directory):
    append(directory / "once", 1)
    for _ in range(5):
        time.sleep(0.01)
        block_while(lambda: time.sleep(0.05))


def syncer(directory):
    file = os.open(directory / "synced", os.O_WRONLY | os.O_CREAT)
    for _ in range(20):
        os.write(file, bytes(4096))
        os.fsync(file)


def slow_syncer(directory):
    """Until its standard input closes."""
    file = os.open(directory / "synced", os.O_WRONLY | os.O_CREAT)
    print("started", flush=True)
    while not select.select([0], [], [], 0.2)[0]:
        os.write(file, bytes(4096))
        os.fsync(file)


def hung(directory):
    """Until its standard input closes."""
    block_while(lambda: (print("started", flush=True), os.read(0, 1)))


def starved(directory):
    """Uses up a small allowance of stacks, and then blocks for long."""
    append(directory / "starved", SUBMITS)
    hung(directory)


def voluntary_switches(name, directory):
    if not (pid := os.fork()):
        libc.prctl(15, name.encode())
        globals()[name](directory)
        os._exit(0)
    assert os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_status == 0
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    os.waitpid(pid, 0)
    return int(status["voluntary_ctxt_switches"])


if __name__ == "__main__":
    print(json.dumps({name: voluntary_switches(name, Path(sys.argv[1])) for name in sys.argv[2:]}))
