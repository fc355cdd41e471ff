"""The stacks in use, each under a small code, and the way to them from the ids in switch events."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from stallscope.collector.core.tally import distinct
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.probes.stacks.reasons import wait_reason
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.stacks import FRAME_SEPARATOR, NoStack

DEPTH = 63  # with one more word, the largest key that every kernel's maps take
KEPT_STACKS = 4096  # in the kernel
MOST_STACKS = 8192  # here, within one window
ID_MARK = 1 << 31  # set in every id
TRUNCATED = "[truncated]"
# A switch's `ref` is an id or one of the first three. All four are codes.
UNWANTED, OVER_RATE, NOT_STORED, UNSEEN = range(4)
FIRST_STACK = 4

_READ_AHEAD = 256
_TRACER = re.compile(r"bpf_prog_|bpf_trace_run|bpf_get_stack|_*bpf_trace_|__traceiter_|\[unknown\]")


class Symbols:
    """See privileged/operations/symbols.py."""

    def __init__(self, keeper: KeeperClient) -> None:
        self._call = keeper.call

    def issued(self) -> int:
        return int(self._call("symbols.issued"))

    def stacks(self, ids: list[int]) -> list[list[str]]:
        return cast("list[list[str]]", self._call("symbols.stacks", ids))

    def blocked(self, first_tid: int, most: int) -> list[tuple[list[int], list[str]]]:
        return cast("list[tuple[list[int], list[str]]]", self._call("symbols.blocked", first_tid, most))


@dataclass(frozen=True, slots=True)
class Stack:
    id: int
    variant: int
    reason: str
    frames: str = ""
    sites: str = ""

    @classmethod
    def of(cls, sites: Sequence[str]) -> Stack:
        # What follows a dot is the compiler's (.isra.0, .cold), and differs between builds.
        names = [re.split(r"(?<=.)[.+]", site, maxsplit=1)[0] for site in sites]
        frames, joined, reason = FRAME_SEPARATOR.join(names), FRAME_SEPARATOR.join(sites), wait_reason(names)
        return cls(_digest(frames), _digest(joined + reason), reason, frames, joined)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little") or 1


def without_tracer(sites: Sequence[str]) -> list[str]:
    first = next((depth for depth, site in enumerate(sites) if not _TRACER.match(site)), len(sites))
    kept = list(sites[first:])
    return [*kept, TRUNCATED] if kept and len(sites) >= DEPTH else kept


_MISSING = [
    Stack(0, _digest(why), why.value)
    for why in (NoStack.UNWANTED, NoStack.RATE, NoStack.STORE, NoStack.UNSEEN)
]


class Catalog:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self.stacks = list(_MISSING)  # by code
        self._by_sites: dict[str, int] = {}
        # As in the kernel, an id has one place and a later id takes it over.
        self._ids = np.zeros(KEPT_STACKS, np.uint32)
        self._codes = np.zeros(KEPT_STACKS, np.int64)
        self._read_up_to = 0

    def code_of(self, sites: Sequence[str]) -> int:
        sites = without_tracer(sites)
        if code := self._by_sites.get(FRAME_SEPARATOR.join(sites)):
            return code
        if not sites or len(self.stacks) >= MOST_STACKS:
            return NOT_STORED
        self.stacks.append(Stack.of(sites))
        code = self._by_sites[self.stacks[-1].sites] = len(self.stacks) - 1
        return code

    def codes(self, refs: Array) -> Array:
        places = refs % KEPT_STACKS
        is_id = refs >= ID_MARK
        codes = np.where(is_id, self._codes.take(places), np.minimum(refs, NOT_STORED))
        new = np.flatnonzero(is_id & (self._ids.take(places) != refs))
        if len(new):
            ids, inverse = np.unique(refs[new], return_inverse=True)
            codes[new] = self._read(ids.tolist())[inverse]
        return codes

    def read_ahead(self) -> None:
        """Events can wait a window to be accounted, and by then a frame's module may have gone."""
        issued = self._symbols.issued()
        first = max(self._read_up_to, issued - KEPT_STACKS)
        self._read_up_to = min(issued, first + _READ_AHEAD)
        self.codes((np.arange(first, self._read_up_to) | ID_MARK).astype(np.uint32))

    def _read(self, ids: list[int]) -> Array:
        codes = [self.code_of(sites) for sites in self._symbols.stacks(ids)]
        for stack_id, code in zip(ids, codes, strict=True):
            if code != NOT_STORED:  # it may only have been half written
                self._ids[stack_id % KEPT_STACKS], self._codes[stack_id % KEPT_STACKS] = stack_id, code
        return np.array(codes, np.int64)

    def trim(self, in_use: Array) -> Array:
        """Once half full, forgets all stacks but those with these codes. Returns their codes afterwards."""
        if len(self.stacks) < MOST_STACKS // 2:
            return in_use
        kept = distinct(np.concatenate([np.arange(FIRST_STACK), in_use]))
        self.stacks = [self.stacks[code] for code in kept.tolist()]
        self._by_sites = {stack.sites: code for code, stack in enumerate(self.stacks) if stack.sites}
        self._ids[:] = 0
        return np.searchsorted(kept, in_use)
