"""Answers the collector's questions about user stacks, on a socket of their own: an answer can take long."""

from __future__ import annotations

import select
import socket
import time
from contextlib import suppress
from typing import Any

from .. import channel
from .budget import Budget
from .copies import Copies
from .looks import Looks
from .permission import on_host
from .processes import Processes
from .unwinder import Unwinder

MOST_FRAMES, LONGEST_TEXT = 128, 256
IDLE_S = 30  # after which the unwinder ends


class Service:
    def __init__(
        self, looks: Looks, copies: Copies, at_switches: Copies, processes: Processes, who: str
    ) -> None:
        self._looks = looks
        self._stores, self._processes, self._unwinder = (copies, at_switches), processes, Unwinder(who)
        self._budgets = Budget(share=0.01, most_s=20), Budget(share=0.1, most_s=20)  # the second at switches
        self._unwound_at = 0.0

    def run(self, collector: socket.socket) -> None:
        operations: dict[str, Any] = {
            "list": self._list,
            "unwind": self._unwind,
            "forget": self._forget,
            "end window": self._end_window,
        }
        waiting = select.poll()
        waiting.register(collector, select.POLLIN)
        with collector, suppress(EOFError, ConnectionError):
            while True:
                if self._unwinder.is_running:
                    left_s = self._unwound_at + IDLE_S - time.monotonic()
                    if left_s <= 0 or not waiting.poll(1000 * left_s):
                        self._unwinder.stop()
                name, at_switches, *arguments = channel.receive(collector)[0]
                channel.send(collector, *operations[name](bool(at_switches), *arguments))
        self._unwinder.stop()

    def _list(self, at_switches: bool) -> tuple[int, bytes]:
        self._looks.drain()
        return self._unwinder.pid, self._stores[at_switches].listed()

    def _forget(self, at_switches: bool, serials: list[int]) -> tuple[None]:
        self._stores[at_switches].forget(serials)
        return (None,)

    def _end_window(self, _: bool, serials: list[int], was_busy: bool, had_stalls: bool) -> tuple[int]:
        self._stores[False].forget(serials)
        self._processes.forget_unused(
            self._stores[False].images() | self._stores[True].images(), time.monotonic_ns()
        )
        self._looks.note_window(bool(was_busy), bool(had_stalls))
        failures, self._unwinder.failures = self._unwinder.failures, 0
        return (failures,)

    def _unwind(self, at_switches: bool, serials: list[int], brief: bool) -> tuple[list[Any]]:
        return ([self._unwind_one(at_switches, serial, bool(brief)) for serial in serials],)

    def _unwind_one(self, at_switches: bool, serial: int, brief: bool) -> list[Any] | None:
        """Its functions, their locations, and the thread that owns the lock that it waits for, or 0."""
        copy, budget = self._stores[at_switches].get(serial), self._budgets[at_switches]
        if not copy or not budget.allows():
            return None
        before = self._unwinder.cpu_ns() + time.thread_time_ns()
        process = self._processes.get(copy.heading)
        answer = self._unwinder.unwind(copy, process, brief) if process and process.mappings else None
        budget.spend(self._unwinder.cpu_ns() + time.thread_time_ns() - before)
        self._unwound_at = time.monotonic()
        try:
            frames, owner = answer or ([], 0)
            frames = [(_text(function), _text(location)) for function, location in frames[:MOST_FRAMES]]
            return [frames, owner and on_host(copy.heading.pid, int(owner) % 2**32)] if frames else None
        except (TypeError, ValueError, LookupError, OverflowError):
            return None


def _text(text: object) -> str:
    """A semicolon parts frames, wherever they are stored or folded."""
    return str(text)[:LONGEST_TEXT].encode(errors="replace").decode().replace(";", ":").replace("\0", " ")
