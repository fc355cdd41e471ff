"""The collector's line to the keeper's copies of user stacks. It gets their frames, never their memory."""

from __future__ import annotations

import math
import re
import select
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.privileged import channel
from stallscope.schemas.rows import Array
from stallscope.schemas.user_frames import UserStack

# LISTED, of privileged/inspection/records.py.
COPY = np.dtype(
    [
        *((name, "<u8") for name in ("serial", "site", "awaited")),
        *(("number", "<u4"), ("depth", "<u4"), ("syscall", "<u2"), ("kind", "u1")),
        *(("time", "<i8"), ("tid", "<u4"), ("pid", "<u4")),
    ]
)
JOINED_ID_MARK = 1 << 22  # of a switch's `ref` that stands for a kernel stack and a copy
KEPT_JOINED_IDS = 1 << 16
KEPT_AFTER_NS = 2 * 10**9  # its window's end, for a stall that began just before that
_PATIENCE_S, _STEP_MS = 10, 50


class Unwound(NamedTuple):
    stack: UserStack
    owner: int = 0  # the thread that has the lock that it waits for, if its runtime says


def without_folders(frame: list[str]) -> list[str]:
    """A runtime names a function in its perf map with its script's path."""
    function, location = frame
    return [re.sub(r"/.*/", ".../", function) if location == "[perf map]" else function, location]


class UserStacks:
    """It has none until it is connected. `at_switches` chooses the copies that --stacks user takes."""

    def __init__(self, redact: bool = False) -> None:
        self._redact = redact
        self._socket: socket.socket | None = None
        self._is_owed = False  # an answer that was given up on
        self._deadline, self.unwinder_pid = 0.0, 0  # the latest
        self._last_deadline = math.inf
        self.may_wait: Callable[[], bool] = lambda: True
        self.meanwhile: Callable[[], None] = lambda: None  # what cannot wait for a slow answer

    def connect(self, keeper: KeeperClient) -> None:
        self._socket = socket.socket(fileno=keeper.call("user_stacks.start"))

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def hurry(self) -> None:
        """The windows that are left share one wait: a collector that is slow to stop is killed with them."""
        self._last_deadline = time.monotonic() + _PATIENCE_S

    def copies(self, at_switches: bool = False) -> Array:
        """Oldest first. It also begins the time for which the next calls may wait, in all."""
        self._deadline = min(time.monotonic() + _PATIENCE_S, self._last_deadline)
        pid, listed = self._call("list", at_switches)
        self.unwinder_pid = pid or self.unwinder_pid
        return np.frombuffer(listed, COPY)

    def unwind(
        self, serials: Sequence[int], brief: bool = False, at_switches: bool = False
    ) -> list[Unwound | None]:
        """If `brief`, with no lines, no inlined functions and no owner."""
        answers = (serials and self._call("unwind", at_switches, list(serials), brief)[0]) or [None] * len(
            serials
        )
        return [answer and Unwound(self._stack(answer[0]), answer[1]) for answer in answers]

    def _stack(self, frames: list[list[str]]) -> UserStack:
        return UserStack.of(map(without_folders, frames) if self._redact else frames)

    def forget_at_switches(self, serials: Sequence[int]) -> None:
        self._call("forget", True, list(serials))

    def end_window(self, unwanted: Sequence[int], was_busy: bool, had_stalls: bool) -> int:
        """The keeper looks more often on a host that is busy, and keeps more copies on one that stalls.

        Returns how often the unwinder has failed since the last call.
        """
        return self._call("end window", False, list(unwanted), was_busy, had_stalls)[0] or 0

    def _call(self, *question: object) -> tuple[Any, bytes]:
        if self._socket:
            with suppress(EOFError, OSError):  # the keeper has gone, which its own line will say
                if self._is_owed and _is_readable(self._socket, 0):
                    channel.receive(self._socket)
                elif self._is_owed:
                    return None, b""
                channel.send(self._socket, question)
                self._is_owed = True
                while not _is_readable(self._socket, _STEP_MS):
                    if time.monotonic() > self._deadline or not self.may_wait():
                        return None, b""
                    self.meanwhile()
                self._is_owed = False
                return channel.receive(self._socket)[:2]
        return None, b""


def _is_readable(peer: socket.socket, within_ms: int) -> bool:
    waiting = select.poll()
    waiting.register(peer, select.POLLIN)
    return bool(waiting.poll(within_ms))
