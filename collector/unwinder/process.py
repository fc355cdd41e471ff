"""Unwinds the stacks of one process, through its binaries and through code that it compiled itself."""

from __future__ import annotations

import os
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from stallscope.collector.unwinder import libdw
from stallscope.collector.unwinder.binaries import Binary, Frame
from stallscope.collector.unwinder.hotspot import HotSpot
from stallscope.collector.unwinder.keeper_line import KeeperLine
from stallscope.collector.unwinder.native import NativeFrames
from stallscope.collector.unwinder.perf_map import PerfMap
from stallscope.collector.unwinder.stack import IS_X86, Cursor, Stack
from stallscope.collector.unwinder.vm_structs import VmStructs

MOST_FRAMES = 128
TRUNCATED, UNKNOWN = ("[truncated]", ""), ("[unknown]", "")
_MOST_REMEMBERED, _MOST_ALIKE = 256, 8
_MEMORY_FOR_S = 1
_PYTHON_TRAMPOLINE = "py::"  # on x86 it has a frame of one word, and keeps no frame pointer


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    key: int
    name: str


class Process:
    def __init__(
        self, keeper: KeeperLine, native: NativeFrames, binary_of: Callable[[int, str], Binary], key: int
    ) -> None:
        self._keeper, self._native, self._binary_of, self._key = keeper, native, binary_of, key
        self._version, self._dwfl = 0, None
        self._mappings: list[Mapping] = []
        self._loaded: dict[Mapping, tuple[Binary, int] | None] = {}
        # By pc, stack pointer and brevity: frames, with the words of the stack that led to them.
        self._remembered: dict[tuple[int, int, bool], list[tuple[dict[int, int], list[Frame]]]] = {}
        self._perf_map = PerfMap()
        self._hotspot: HotSpot | None = None
        self._lent: dict[str, int | None] = {}
        self._memory: int | None = None
        self._memory_until = 0.0

    def close(self) -> None:
        self._close_memory()
        if self._dwfl:
            libdw.end(self._dwfl)
        self._dwfl, self._loaded = None, {}

    def unwind(self, version: int, cursor: Cursor, stack: Stack, brief: bool) -> tuple[list[Frame], int]:
        """With the owner of the Java monitor that the thread now waits for, or 0."""
        if version != self._version:
            self.close()
            self._version, self._remembered = version, {}
            self._mappings = sorted(map(Mapping._make, self._keeper.ask("mappings")[0]))
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.clear()
        alike = self._remembered.setdefault((cursor.pc, cursor.sp, brief), [])
        for words, frames in alike:
            if all((stack.word(at) if at else cursor.fp) == word for at, word in words.items()):
                return frames, 0
        try:
            self._native.reads = {0: cursor.fp}
            frames, returns = self._walk(cursor, stack, brief)
            if self._lent:  # what is compiled at run time may since have been replaced
                jvm = None if brief else self._jvm()
                return frames, jvm.monitor_owner(cursor.sp) if jvm else 0
            # Of the registers that were saved, only a frame pointer can have decided anything.
            words = {
                at: word for at, word in self._native.reads.items() if word in returns or stack.holds(word)
            }
            if frames[-1] != TRUNCATED:
                alike[:] = [(words, frames), *alike[: _MOST_ALIKE - 1]]
            return frames, 0
        finally:
            for descriptor in filter(None, self._lent.values()):
                os.close(descriptor)
            self._lent = {}

    def _walk(self, first: Cursor, stack: Stack, brief: bool) -> tuple[list[Frame], set[int]]:
        frames: list[Frame] = []
        returns: set[int] = set()
        cursor: Cursor | None = first
        is_whole = False
        while cursor and len(frames) < MOST_FRAMES:
            if self._is_loaded(cursor.pc):
                found, cursor, is_whole = self._native.unwind(
                    self._dwfl, stack, cursor, self._is_loaded, MOST_FRAMES
                )
                for pc, is_return in found:
                    frames += self._in_binary(pc, is_return, brief)
                    returns.add(pc)
            else:
                named, cursor = self._outside_binaries(cursor, stack)
                frames += named
        while frames[-1:] == [UNKNOWN]:  # those were no frames
            frames.pop()
        is_whole &= len(frames) < MOST_FRAMES
        return frames if is_whole else [*frames[: MOST_FRAMES - 1], TRUNCATED], returns

    def _mapping_at(self, pc: int) -> Mapping | None:
        place = bisect_right(self._mappings, pc, key=lambda mapping: mapping.start)
        return self._mappings[place - 1] if place and pc < self._mappings[place - 1].end else None

    def _is_loaded(self, pc: int) -> bool:
        """Loads the binary there, if it is one."""
        loaded = (mapping := self._mapping_at(pc)) and self._load(mapping)
        if loaded:
            self._keeper.reading(loaded[0].key)
        return bool(loaded)

    def _load(self, mapping: Mapping) -> tuple[Binary, int] | None:
        if mapping not in self._loaded:
            binary, is_first = self._binary_of(mapping.key, mapping.name), not any(self._loaded.values())
            bias = binary.headers.bias(mapping.start, mapping.offset)
            self._dwfl = self._dwfl or self._native.begin()
            is_loaded = bias is not None and (
                (binary, bias) in self._loaded.values() or binary.load_into(self._dwfl, bias)
            )
            self._loaded[mapping] = (binary, bias) if is_loaded and bias is not None else None
            if is_loaded and is_first:
                self._native.attach(self._dwfl)
        return self._loaded[mapping]

    def _in_binary(self, pc: int, is_return: bool, brief: bool) -> list[Frame]:
        loaded = (mapping := self._mapping_at(pc)) and self._loaded[mapping]
        assert loaded
        return loaded[0].frames(pc - loaded[1], is_return, brief)

    def _outside_binaries(self, cursor: Cursor, stack: Stack) -> tuple[list[Frame], Cursor | None]:
        if (jvm := self._jvm()) and (stepped := jvm.step(cursor, stack)):
            return stepped
        if name := self._compiled_name(cursor.pc - cursor.is_return):
            frame = name, "[perf map]"
        elif mapping := self._mapping_at(cursor.pc):
            frame = (f"{mapping.name}+{cursor.pc - mapping.start + mapping.offset:#x}",) * 2
        else:
            frame = UNKNOWN
        if IS_X86 and name.startswith(_PYTHON_TRAMPOLINE):
            saves_fp = cursor.fp == cursor.sp  # as it does from Python 3.14
            fp = stack.word(cursor.sp) if saves_fp else cursor.fp
            return [frame], cursor.caller(stack.word(cursor.sp + 8), cursor.sp + 16, fp)
        return [frame], stack.by_frame_pointer(cursor)

    def _compiled_name(self, address: int) -> str:
        self._keeper.reading(self._key)
        if "perf map" not in self._lent:
            self._lent["perf map"] = self._keeper.descriptor("perf map", self._key)
            if descriptor := self._lent["perf map"]:
                self._perf_map.update(descriptor)
        descriptor = self._lent["perf map"]
        return self._perf_map.name(descriptor, address) if descriptor else ""

    def _jvm(self) -> HotSpot | None:
        """While it lives."""
        if "memory" not in self._lent:
            self._lent["memory"] = None  # its descriptor outlasts the stack, so this only marks its use
            mapping = next((each for each in self._mappings if each.name == "libjvm.so"), None)
            loaded = mapping and self._load(mapping)
            if loaded and (memory := self._open_memory()):
                with suppress(OSError, LookupError):
                    if not self._hotspot:
                        self._hotspot = HotSpot(
                            VmStructs(memory, loaded[0].exports(b"gHotSpotVM"), loaded[1])
                        )
                    self._hotspot.read_through(memory)
        return self._hotspot if self._memory else None

    def _open_memory(self) -> int | None:
        """A window's stacks come together, so the keeper is asked once for them all."""
        if time.monotonic() > self._memory_until:
            self._close_memory()
            self._memory = self._keeper.descriptor("memory")
            self._memory_until = time.monotonic() + _MEMORY_FOR_S
        return self._memory

    def _close_memory(self) -> None:
        if self._memory:
            os.close(self._memory)
        self._memory, self._memory_until = None, 0.0
