"""The unwinder's line to the keeper. See privileged/inspection/unwinder.py for the other end."""

from __future__ import annotations

import mmap
import socket
from typing import Any

from stallscope.collector.privileged import channel

_SOCKET, _SHARED = 0, 1


class KeeperLine:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=_SOCKET)
        self._reading = memoryview(mmap.mmap(_SHARED, 8)).cast("q")

    def reading(self, key: int) -> None:
        """If this process now ends, that file is at fault. Negative for its debugging information."""
        self._reading[0] = key

    def ask(self, *question: object) -> tuple[Any, bytes, list[int]]:
        channel.send(self._socket, question)
        return channel.receive(self._socket)

    def descriptor(self, *question: object) -> int | None:
        return next(iter(self.ask(*question)[2]), None)
