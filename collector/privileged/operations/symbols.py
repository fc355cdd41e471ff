"""Kernel stacks as text: a line `symbol+offset [module]` for each frame. No address leaves the keeper."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from .. import bpf
from ..keeper import Keeper

UNKNOWN = "[unknown]"
_ONLY = bytes(4)
# The kernel prints `symbol+0x1a/0x80 [module]`, or a bare address if it knows no symbol.
_FRAME = re.compile(r"([\w.$]+\+0x[0-9a-f]+)/0x[0-9a-f]+( \[[\w-]+\])?", re.ASCII)


def parse(printed: bytes) -> Iterator[tuple[list[int], list[str]]]:
    """For each stack that stacks.bpf.c printed, the numbers of its closing line and its frames."""
    frames: list[str] = []
    for line in printed.decode("ascii", "replace").splitlines():
        if line.startswith("="):
            yield [int(word) for word in line[1:].split() if word.isdigit()], frames
            frames = []
        else:
            frame = _FRAME.match(line)
            frames.append(frame[1] + (frame[2] or "") if frame else UNKNOWN)


def _run(keeper: Keeper, iterator: str, first: int, count: int) -> Iterator[tuple[list[int], list[str]]]:
    try:
        request = struct.pack("=II", first, count)
    except struct.error as error:
        raise ValueError(str(error)) from None
    keeper.maps["stack_request"].update(_ONLY, request)
    return parse(bpf.iterate(keeper.links["stacks", f"iterator:{iterator}"]))


def issued(keeper: Keeper) -> int:
    """How many stack ids the probe has given out."""
    count: int = struct.unpack_from("=Q", keeper.maps["stack_counts"].lookup(_ONLY) or bytes(8))[0]
    return count


def stacks(keeper: Keeper, ids: list[int]) -> list[list[str]]:
    """The frames of each; none for one that has been overwritten."""
    return [_stack(keeper, stack_id) for stack_id in ids]


def _stack(keeper: Keeper, stack_id: int) -> list[str]:
    for (modules_replaced,), frames in _run(keeper, "bpf_map", stack_id, 1):
        return [UNKNOWN if modules_replaced and frame.endswith("]") else frame for frame in frames]
    return []


def blocked(keeper: Keeper, first_tid: int, most: int) -> list[tuple[list[int], list[str]]]:
    """Threads that are blocked now: the tid and the times between which it was read, and the frames."""
    return list(_run(keeper, "task", first_tid, most))


OPERATIONS = {"issued": issued, "stacks": stacks, "blocked": blocked}
