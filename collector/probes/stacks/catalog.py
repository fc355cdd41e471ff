"""The stacks in use, by the ids in switch events."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.user_stacks import JOINED_ID_MARK
from stallscope.collector.probes.stacks.reasons import wait_reason
from stallscope.collector.probes.stacks.user_frames import JoinedStacks
from stallscope.schemas.rows import Array
from stallscope.schemas.tables.stacks import FRAME_SEPARATOR, NoStack
from stallscope.schemas.user_frames import UserStack

DEPTH = 63  # with one more word, the largest key that every kernel's maps take
KEPT_STACKS = 4096  # in the kernel
MOST_STACKS = 8192  # here, within one window
ID_MARK = 1 << 31  # set in every id
TRUNCATED = "[truncated]"
# A switch's `ref` is an id or one of the first three. Stacks read from blocked threads follow them.
UNWANTED, OVER_RATE, NOT_STORED, UNSEEN = range(4)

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
    user: UserStack = UserStack()  # noqa: RUF009

    def under(self, user: UserStack) -> Stack:
        return (
            replace(self, variant=_digest(f"{self.variant}{user}"), user=user) if user and self.id else self
        )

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


MISSING = [
    Stack(0, _digest(why), why.value)
    for why in (NoStack.UNWANTED, NoStack.RATE, NoStack.STORE, NoStack.UNSEEN)
]


class Catalog:
    def __init__(self, symbols: Symbols, joined: JoinedStacks | None = None) -> None:
        self._symbols, self._joined = symbols, joined
        self._stacks = dict(enumerate(MISSING))  # by id
        self._by_sites: dict[str, Stack] = {}
        self._own_ids = itertools.count()
        self._read_up_to = 0

    def look_up(self, ids: Array) -> tuple[list[Stack], Array]:
        """The distinct stacks, and each id's index among them."""
        used, which = np.unique(ids, return_inverse=True)
        pairs = self._split(used)
        self._read(list({stack_id for stack_id, _ in pairs}))
        stacks = {pair: self._stacks.get(pair[0], MISSING[NOT_STORED]).under(pair[1]) for pair in set(pairs)}
        index: dict[Stack, int] = {}
        codes = np.array([index.setdefault(stacks[pair], len(index)) for pair in pairs], np.intp)
        return list(index), codes[which]

    def _split(self, ids: Array) -> list[tuple[int, UserStack]]:
        if not self._joined:
            return [(each, UserStack()) for each in ids.tolist()]
        return [
            (NOT_STORED if each is None else each, user) for each, user in self._joined.split(ids.tolist())
        ]

    def add(self, sites: Sequence[str]) -> int:
        """Gives an id to a stack that the probe did not take."""
        return self._keep(len(MISSING) + next(self._own_ids) % (JOINED_ID_MARK - len(MISSING)), sites)

    def read_ahead(self) -> None:
        """Events can wait a window to be accounted, and by then a frame's module may have gone."""
        issued = self._symbols.issued()
        first = max(self._read_up_to, issued - KEPT_STACKS)
        self._read_up_to = min(issued, first + _READ_AHEAD)
        self._read([number % ID_MARK | ID_MARK for number in range(first, self._read_up_to)])
        if self._joined:
            self._joined.read()

    def trim(self, in_use: Array) -> None:
        """Once half full, forgets all stacks but these."""
        if len(self._stacks) >= MOST_STACKS // 2:
            kept = self._stacks.keys() & {*range(len(MISSING)), *(each for each, _ in self._split(in_use))}
            self._stacks = {stack_id: self._stacks[stack_id] for stack_id in kept}
            self._by_sites = {stack.sites: stack for stack in self._stacks.values() if stack.sites}

    def _read(self, ids: list[int]) -> None:
        if new := [stack_id for stack_id in ids if stack_id >= ID_MARK and stack_id not in self._stacks]:
            for stack_id, sites in zip(new, self._symbols.stacks(new), strict=True):
                self._keep(stack_id, sites)

    def _keep(self, stack_id: int, sites: Sequence[str]) -> int:
        sites = without_tracer(sites)
        if not sites or len(self._stacks) >= MOST_STACKS:  # it may only have been half written
            return NOT_STORED
        text = FRAME_SEPARATOR.join(sites)
        self._stacks[stack_id] = self._by_sites[text] = self._by_sites.get(text) or Stack.of(sites)
        return stack_id
