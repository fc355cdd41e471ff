"""Requests for a capture, on their way from the publisher's thread to the loop that drains the rings."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterator

from stallscope.collector.worker import Bell
from stallscope.transport.capture import REFUSED, Answer, Request

log = logging.getLogger(__name__)

Reply = Callable[[bytes], None]

MOST_AT_ONCE = 16
TOO_MANY = f"it has {MOST_AT_ONCE} captures under way"


class Requests:
    """Readable, for `poll`, while any wait."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._waiting: deque[tuple[Request, Reply]] = deque()
        self._bell = Bell()

    def fileno(self) -> int:
        return self._bell.fileno()

    def put(self, payload: bytes, reply: Reply) -> None:
        request = Request.decode(payload)
        if request is None:
            log.warning("A capture request could not be read, and is ignored")
        elif request.concerns(self._host):
            if len(self._waiting) >= MOST_AT_ONCE:
                reply(Answer(self._host, REFUSED, reason=TOO_MANY).encode())
                return
            self._waiting.append((request, reply))
            self._bell.ring()

    def take(self) -> Iterator[tuple[Request, Reply]]:
        self._bell.answer()
        while self._waiting:
            yield self._waiting.popleft()

    def close(self) -> None:
        self._bell.close()
