"""The unwinder's loop: one stack after another, within its limits of time and memory."""

from __future__ import annotations

import ctypes
import mmap
import os
import signal
import time
from contextlib import suppress

from stallscope.collector.allocator import give_back_freed_memory
from stallscope.collector.privileged import priority
from stallscope.collector.unwinder import sandbox
from stallscope.collector.unwinder.binaries import Binary
from stallscope.collector.unwinder.keeper_line import KeeperLine
from stallscope.collector.unwinder.native import NativeFrames
from stallscope.collector.unwinder.process import Process
from stallscope.collector.unwinder.stack import Cursor, Stack

CPU_SECONDS = 8  # for one stack
# Past either of these it closes its files, which would otherwise keep their filesystems busy too.
RESIDENT_BYTES, _OPEN_FOR_S = 40 << 20, 30
_MOST_PROCESSES, _MOST_BINARIES, _MOST_DESCRIPTORS = 64, 512, sandbox.MOST_FILES // 2


class Unwinder:
    def __init__(self) -> None:
        self._keeper, self._native = KeeperLine(), NativeFrames()
        self._sizes = os.open("/proc/self/statm", os.O_RDONLY)
        self._vdso = Binary(self._keeper, 0, "[vdso]", _own_vdso())
        self._binaries: dict[int, Binary] = {}
        self._processes: dict[int, Process] = {}  # the least recent first
        self._closed_at = time.monotonic()

    def run(self) -> None:
        answer: tuple[object, ...] = ("ready",)
        while True:
            (image, version, address, length, brief), copy, _ = self._keeper.ask(*answer)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            key = image >> 2 | 1 << 62  # apart from the keys of files
            process = self._processes.pop(key, None) or Process(self._keeper, self._native, self._binary, key)
            self._processes[key] = process
            cursor, stack = Cursor.saved(copy[:length]), Stack(address, copy[length:])
            answer = ("done", *process.unwind(version, cursor, stack, brief))
            self._keeper.reading(0)
            self._make_room()

    def _binary(self, key: int, name: str) -> Binary:
        if key and key not in self._binaries:
            self._binaries[key] = Binary(self._keeper, key, name)
        return self._binaries[key] if key else self._vdso

    def _make_room(self) -> None:
        if len(self._processes) > _MOST_PROCESSES:
            self._processes.pop(next(iter(self._processes))).close()
        os.close(lowest_free := os.dup(self._sizes))
        is_due = time.monotonic() > self._closed_at + _OPEN_FOR_S or len(self._binaries) > _MOST_BINARIES
        if is_due or lowest_free > _MOST_DESCRIPTORS or self._is_large():
            for process in self._processes.values():
                process.close()
            for binary in self._binaries.values():
                binary.close()
            self._closed_at = time.monotonic()
            give_back_freed_memory()
            if len(self._binaries) > _MOST_BINARIES or self._is_large():
                self._processes, self._binaries = {}, {}

    def _is_large(self) -> bool:
        """libdw maps a separate debug file so that all of it counts as data."""
        sizes = [int(pages) * mmap.PAGESIZE for pages in os.pread(self._sizes, 128, 0).split()]
        return sizes[1] > RESIDENT_BYTES or sizes[5] > sandbox.MOST_MEMORY_BYTES // 2


def _own_vdso() -> int:
    """Every process has the same."""
    descriptor = os.memfd_create("vdso")
    with open("/proc/self/maps") as lines:
        for line in lines:
            if line.endswith(" [vdso]\n"):
                start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
                os.write(descriptor, ctypes.string_at(start, end - start))
    return descriptor


def main() -> None:
    priority.stop_hurrying()
    os.closerange(3, 2**31 - 1)  # another of the keeper's threads may have had one open for a loader
    with open("/proc/self/comm", "w") as name:
        name.write("unwinder")
    unwinder = Unwinder()
    sandbox.enter()
    with suppress(EOFError, ConnectionError):
        unwinder.run()
