"""Unwinds through binaries with libdw, by their call frame information."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from stallscope.collector.unwinder import libdw
from stallscope.collector.unwinder.stack import REGISTERS, Cursor, Stack

_THREAD = 1
_GO_ON, _STOP = 0, 1


class NativeFrames:
    """One for all processes, since making a callback needs executable memory."""

    def __init__(self) -> None:
        self._stack, self._cursor = Stack(0, b""), Cursor(0, ())
        self._is_loaded: Callable[[int], bool] = bool
        self._found: list[tuple[int, bool]] = []
        self._stopped_at: Cursor | None = None
        self._most = 0
        self.reads: dict[int, int] = {}
        self._functions = (
            libdw.FindDebug(lambda *_: -1),
            libdw.NextThread(lambda *_: 0),
            libdw.GetThread(lambda *_: True),
            libdw.ReadMemory(self._read),
            libdw.SetRegisters(self._set_registers),
        )
        self._for_files = libdw.callbacks(libdw.find_elf, self._functions[0])
        self._for_thread, self._on_frame = libdw.callbacks(*self._functions[1:]), libdw.OnFrame(self._take)

    def begin(self) -> Any:
        return libdw.begin(self._for_files)

    def attach(self, dwfl: Any) -> None:
        """Once it has a module, from which libdw learns the machine."""
        libdw.attach_state(dwfl, None, _THREAD, self._for_thread, None)

    def unwind(
        self, dwfl: Any, stack: Stack, cursor: Cursor, is_loaded: Callable[[int], bool], most: int
    ) -> tuple[list[tuple[int, bool]], Cursor | None, bool]:
        """Each pc and whether it is a return address; the first frame outside a binary; whether it ended."""
        self._stack, self._cursor, self._is_loaded, self._most = stack, cursor, is_loaded, most
        self._found, self._stopped_at = [], None
        result = libdw.frames_of_thread(dwfl, _THREAD, self._on_frame, None)
        return self._found or [(cursor.pc, cursor.is_return)], self._stopped_at, result == 0

    def _read(self, dwfl: int, address: int, result: Any, argument: int) -> bool:
        result[0] = self.reads[address] = self._stack.word(address)
        return self._stack.holds(address)

    def _set_registers(self, thread: int, argument: int) -> bool:
        libdw.set_pc(thread, self._cursor.pc - self._cursor.is_return)
        words = (ctypes.c_uint64 * REGISTERS)(*self._cursor.registers)
        return bool(libdw.set_registers(thread, 0, REGISTERS, words))

    def _take(self, frame: int, argument: int) -> int:
        word, is_exact = ctypes.c_uint64(), ctypes.c_bool()
        if not libdw.frame_pc(frame, word, None) or len(self._found) >= self._most:
            return _STOP
        pc = word.value
        if not self._is_loaded(pc):
            known = (word.value if libdw.frame_register(frame, n, word) == 0 else 0 for n in range(REGISTERS))
            self._stopped_at = Cursor(pc, tuple(known))
            return _STOP
        if self._found:
            # To answer this, libdw unwinds the frame, so its binary must be loaded first.
            libdw.frame_pc(frame, word, ctypes.byref(is_exact))
        self._found.append(
            (pc, not is_exact.value) if self._found else (self._cursor.pc, self._cursor.is_return)
        )
        return _GO_ON
