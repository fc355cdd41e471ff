"""A request to stop that a signal handler or another thread can make, and a poll can wait for."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Stop:
    def __init__(self) -> None:
        self.requested = False
        self.signal: int | None = None
        self._file = open(os.eventfd(0), "wb", buffering=0)  # noqa: SIM115

    def fileno(self) -> int:
        return self._file.fileno()

    def request(self) -> None:
        self.requested = True
        if not self._file.closed:
            os.eventfd_write(self.fileno(), 1)

    def close(self) -> None:
        self._file.close()


@contextmanager
def stop_on_signals() -> Iterator[Stop]:
    """While it lasts, Ctrl-C, SIGTERM and a hang-up ask for a clean stop. For the main thread."""
    stop = Stop()

    def handle(number: int, _: object) -> None:
        stop.signal = number
        stop.request()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        stop.close()
