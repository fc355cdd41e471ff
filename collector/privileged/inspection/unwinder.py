"""Runs the unwinder while there is work for it, hands it what it asks for, and ends it if it goes wrong."""

from __future__ import annotations

import mmap
import os
import signal
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import channel
from . import files
from .permission import may_inspect
from .processes import Process
from .records import Copy

LONGEST_ANSWER_BYTES = 1 << 20
_PATIENCE_S = 30  # for one stack. It limits its own CPU time, to far less
_PAUSE_AFTER_FAILURE_S = 60
_MOST_DAMAGED = 1024
_READS_ITS_MEMORY = b"/libjvm.so"


class Unwinder:
    def __init__(self, who: str) -> None:
        self._who = who
        self._socket: socket.socket | None = None
        self.pid, self._not_before, self._cpu_ns_of_ended = 0, 0.0, 0
        self.failures = 0  # since they were last told
        self._damaged: dict[int, None] = {}
        # It writes here the key of the file that it is reading, so that a crash can be put down to that.
        self._shared = os.memfd_create("reading")
        os.ftruncate(self._shared, mmap.PAGESIZE)

    @property
    def is_running(self) -> bool:
        return self._socket is not None

    def cpu_ns(self) -> int:
        """Of all that have run."""
        with suppress(OSError):  # the process's clock, as clock_getcpuclockid makes it
            return self._cpu_ns_of_ended + (self.pid and time.clock_gettime_ns(~self.pid << 3 | 2))
        return self._cpu_ns_of_ended

    def unwind(self, copy: Copy, process: Process, brief: bool) -> Any:
        """Its answer, which is not to be trusted; or None. A file that ends it is kept from the next."""
        for _ in range(4):
            if time.monotonic() < self._not_before:
                break
            try:
                return self._converse(self._socket or self._start(), copy, process, brief)
            except (OSError, EOFError, ValueError, TypeError, LookupError, RecursionError):
                self.stop()
                self.failures += 1
                if key := int.from_bytes(os.pread(self._shared, 8, 0), sys.byteorder, signed=True):
                    self._damaged = dict.fromkeys([*self._damaged, key][-_MOST_DAMAGED:])
                else:
                    break
        return None

    def _start(self) -> socket.socket:
        os.pwrite(self._shared, bytes(8), 0)
        above = os.path.abspath(os.path.join(__file__, *[os.pardir] * 5))
        code = f"import sys; sys.path.append({above!r}); from stallscope.collector.unwinder.main import main"
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_PATIENCE_S)
        self._not_before = time.monotonic() + _PAUSE_AFTER_FAILURE_S
        with theirs:
            given = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, self._shared, 1)]
            self.pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-I", "-S", "-c", f"{code}; main()"],
                {},
                file_actions=[*given, (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)],
            )
        channel.receive(self._socket, LONGEST_ANSWER_BYTES)
        self._not_before = 0
        return self._socket

    def stop(self) -> None:
        if self._socket:
            self._socket.close()
        if self.pid:
            with suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)
            usage = os.wait4(self.pid, 0)[2]
            self._cpu_ns_of_ended += int((usage.ru_utime + usage.ru_stime) * 1e9)
        self._socket, self.pid = None, 0

    def _converse(self, peer: socket.socket, copy: Copy, process: Process, brief: bool) -> Any:
        job = [copy.heading.image, process.version, copy.address, len(copy.registers), brief]
        channel.send(peer, job, copy.registers + copy.memory)
        deadline = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline:
            (what, *arguments), _, unasked = channel.receive(peer, LONGEST_ANSWER_BYTES)
            _close(unasked)
            if what == "done":
                return arguments
            if what == "mappings":
                channel.send(peer, [_described(*mapping) for mapping in process.mappings])
                continue
            opened = self._open(process, what, arguments)
            try:
                may_read_debug = what == "file" and -arguments[0] not in self._damaged
                channel.send(peer, may_read_debug, descriptors=opened)
            finally:
                _close(opened)
        raise TimeoutError

    def _open(self, process: Process, what: str, arguments: list[Any]) -> list[int]:
        mapped = {each.file.key: each.file for each in process.mappings if each.file}
        with suppress(OSError):
            if what == "perf map":
                return [] if arguments[0] in self._damaged else [files.perf_map(process)]
            if what == "memory":
                is_needed = any(file.path.endswith(_READS_ITS_MEMORY) for file in mapped.values())
                return [files.memory(process)] if is_needed and may_inspect(self._who, process.pid) else []
            if what == "debug files":
                key, build_id, link = arguments
                return files.debug_files(process, mapped[key], build_id, os.fsencode(link))
            if what == "file" and arguments[0] not in self._damaged and mapped[arguments[0]].is_unchanged():
                return [files.readable(mapped[arguments[0]].descriptor)]
        return []


def _described(start: int, end: int, offset: int, file: Any) -> list[Any]:
    name = os.path.basename(file.path).decode(errors="backslashreplace") if file else "[vdso]"
    return [start, end, offset, file.key if file else 0, name]


def _close(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
