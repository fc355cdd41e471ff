"""A copy of a thread's stack, and the registers of one of its frames."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

IS_X86 = os.uname().machine == "x86_64"
# By DWARF's numbers: the frame and stack pointers, and each register's place in pt_regs.
FRAME_POINTER, STACK_POINTER = (6, 7) if IS_X86 else (29, 31)
_PLACES = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0) if IS_X86 else range(32)
REGISTERS, _PC_PLACE = len(_PLACES), 16 if IS_X86 else 32
_WORD = struct.Struct("=Q")


class Cursor(NamedTuple):
    pc: int
    registers: tuple[int, ...]
    is_return: bool = True  # so the call is just before `pc`

    @classmethod
    def saved(cls, pt_regs: bytes) -> Cursor:
        words = memoryview(pt_regs).cast("Q")
        return cls(words[_PC_PLACE], tuple(words[place] for place in _PLACES), is_return=False)

    @property
    def sp(self) -> int:
        return self.registers[STACK_POINTER]

    @property
    def fp(self) -> int:
        return self.registers[FRAME_POINTER]

    def caller(self, pc: int, sp: int, fp: int) -> Cursor | None:
        if not pc or sp <= self.sp:
            return None
        registers = list(self.registers)
        registers[STACK_POINTER], registers[FRAME_POINTER] = sp, fp
        return Cursor(pc, tuple(registers))


class Stack:
    def __init__(self, address: int, memory: bytes) -> None:
        self.address, self.memory = address, memory

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address <= len(self.memory) - 8

    def word(self, address: int) -> int:
        """0 outside the copy."""
        return _WORD.unpack_from(self.memory, address - self.address)[0] if self.holds(address) else 0

    def by_frame_pointer(self, cursor: Cursor) -> Cursor | None:
        return cursor.caller(self.word(cursor.fp + 8), cursor.fp + 16, self.word(cursor.fp))
