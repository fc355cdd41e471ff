"""The code that processes have mapped. Its files are held, so that they outlast a deletion or an exit."""

from __future__ import annotations

import hashlib
import os
import re
import threading
import time
import weakref
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from .budget import Budget
from .permission import status_of
from .records import Heading

MOST_FILES, MOST_PROCESSES, MOST_MAPPINGS = 4096, 8192, 2048
_LONGEST_MAPS_BYTES = 16 << 20
_UNUSED_FOR_NS = 300 * 10**9
# A compiler at run time changes its mappings all the time, so they are read again ever more seldom.
_FIRST_PAUSE_NS, _LONGEST_PAUSE_NS = 20 * 10**6, 10 * 10**9
_CODE = re.compile(rb"^(\w+)-(\w+) ..x. (\w+) (\S+ \d+) +(/.*|\[vdso\])$", re.MULTILINE)
_STACK = re.compile(rb"(\w+)-(\w+) ")
_DELETED = b" (deleted)"


class Held:
    """A file or folder, not opened: that could wait for a server. It is let go with its last user."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_PATH)
        weakref.finalize(self, os.close, self.descriptor)


class File(Held):
    def __init__(self, link: str, path: bytes) -> None:
        super().__init__(link)
        self.path, self._version = path, self._present_version()
        # For the unwinder, which keeps what it has learnt of a file while processes come and go.
        self.key = int.from_bytes(
            hashlib.blake2b(repr(self._version).encode(), digest_size=7).digest(), "big"
        )

    def _present_version(self) -> tuple[int, ...]:
        status = os.fstat(self.descriptor)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns

    def is_unchanged(self) -> bool:
        return self._present_version() == self._version


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    file: File | None  # none for the vDSO


def parse_maps(text: bytes, first_stack: int) -> list[tuple[int, int, int, bytes, bytes]] | None:
    """Code's start, end, offset, inode and path. None if they are of a program that was started since."""
    stack = _STACK.match(text, text.rfind(b"\n", 0, max(0, text.rfind(b" [stack]\n"))) + 1)
    if not stack or not int(stack[1], 16) <= first_stack <= int(stack[2], 16):
        return None
    return [
        (int(start, 16), int(end, 16), int(offset, 16), inode, path.removesuffix(_DELETED))
        for start, end, offset, inode, path in _CODE.findall(text)[:MOST_MAPPINGS]
    ]


class Process:
    def __init__(self, heading: Heading) -> None:
        self.pid, self.first_stack = heading.pid, heading.first_stack
        self.mappings: list[Mapping] = []
        self.root: Held | None = None
        self.own_pid = self.uid = 0  # the first as the process sees it
        self.version = self.readings = 0  # of its mappings
        self.code_pages = self.mapped_pages = 0  # at its latest copy, and when they were read
        self.used_at = self.read_again_at = 0


class Processes:
    """By image."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Past this, mappings are read only once a stack is wanted, by when its process may have gone.
        self._budget = Budget(share=0.005, most_s=5)
        self._known: dict[int, Process] = {}
        self._files: weakref.WeakValueDictionary[tuple[bytes, bytes], File] = weakref.WeakValueDictionary()
        self._roots: weakref.WeakValueDictionary[tuple[int, ...], Held] = weakref.WeakValueDictionary()

    def note(self, heading: Heading, now: int) -> None:
        process = self._known.get(heading.image)
        if not process:
            if len(self._known) >= MOST_PROCESSES:
                return
            process = self._known[heading.image] = Process(heading)
        process.used_at, process.code_pages = now, heading.code_pages
        if (
            process.code_pages != process.mapped_pages
            and now >= process.read_again_at
            and self._budget.allows()
        ):
            before = time.thread_time_ns()
            self._read(process, heading.tid)
            self._budget.spend(time.thread_time_ns() - before)

    def get(self, heading: Heading) -> Process | None:
        process = self._known.get(heading.image)
        if process and process.code_pages != process.mapped_pages:
            self._read(process, heading.tid if os.path.exists(f"/proc/{heading.tid}") else heading.pid)
        return process

    def forget_unused(self, in_use: Collection[int], now: int) -> None:
        for image, process in list(self._known.items()):
            if image in in_use or process.used_at > now - 10**9:  # its first copy may be on its way
                continue
            if process.used_at < now - _UNUSED_FOR_NS or not os.path.exists(f"/proc/{process.pid}"):
                del self._known[image]

    def _read(self, process: Process, tid: int) -> None:
        """Through the thread, since the process's first may have exited."""
        pause_ns = min(_LONGEST_PAUSE_NS, _FIRST_PAUSE_NS << min(process.readings, 16))
        process.read_again_at = time.monotonic_ns() + pause_ns
        process.readings += 1
        with suppress(OSError, StopIteration):
            with open(f"/proc/{tid}/maps", "rb") as maps:
                code = parse_maps(maps.read(_LONGEST_MAPS_BYTES), process.first_stack)
            if not code:
                return
            mappings = []
            for start, end, offset, inode, path in code:
                with suppress(OSError):
                    file = None if path == b"[vdso]" else self._file(tid, start, end, inode, path)
                    mappings.append(Mapping(start, end, offset, file))
            if len(mappings) >= len(process.mappings) or len(mappings) == len(code):  # or it is exiting
                process.mappings, process.mapped_pages = mappings, process.code_pages
                process.version += 1
            if not process.root:
                process.own_pid, process.uid = status_of(tid, b"NStgid")[-1], status_of(tid, b"Uid")[-1]
                process.root = self._root(tid)

    def _file(self, tid: int, start: int, end: int, inode: bytes, path: bytes) -> File:
        with self._lock:
            file = self._files.get((inode, path))
        if not file or not file.is_unchanged():
            if len(self._files) >= MOST_FILES:
                raise OSError
            try:
                file = File(f"/proc/{tid}/map_files/{start:x}-{end:x}", path)
            except PermissionError:  # without CAP_CHECKPOINT_RESTORE, only a file that still has its name
                file = File(f"/proc/{tid}/root{os.fsdecode(path)}", path)
                if os.fstat(file.descriptor).st_ino != int(inode.split()[1]):
                    raise
            with self._lock:
                self._files[inode, path] = file
        return file

    def _root(self, tid: int) -> Held:
        status = os.stat(f"/proc/{tid}/root")
        key = status.st_dev, status.st_ino, os.stat(f"/proc/{tid}/ns/mnt").st_ino
        with self._lock:
            root = self._roots[key] = self._roots.get(key) or Held(f"/proc/{tid}/root")
        return root
