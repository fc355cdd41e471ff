"""Who waits for a query: the limits that it runs under, and stopping it when they leave."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stallscope.schemas.limits import Limits
from stallscope.store.errors import StoreUnavailable


class Caller:
    """Thread-safe. Without limits it is the store's own bookkeeping, which nothing holds back."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits
        self.tag = uuid.uuid4().hex  # marks its queries in ClickHouse
        self._lock = threading.Lock()
        self._left = False
        self._stops: list[Callable[[], None]] = []

    def check(self) -> None:
        if self._left:
            raise StoreUnavailable("The query was cancelled")

    @contextmanager
    def waiting(self, stop: Callable[[], None]) -> Iterator[None]:
        """If the caller leaves during the block, `stop` is called from the thread that says so."""
        with self._lock:
            self.check()
            self._stops.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)

    def leave(self) -> None:
        """Stops its queries, and refuses any more."""
        with self._lock:
            self._left = True
            stops = list(self._stops)
        for stop in stops:
            stop()
