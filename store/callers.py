"""Who waits for a query: the limits that it runs under, and cancelling it."""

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
        self._cancelled = False
        self._stops: list[Callable[[], None]] = []

    def check(self) -> None:
        if self._cancelled:
            raise StoreUnavailable("The query was cancelled")

    @contextmanager
    def on_cancel(self, stop: Callable[[], None]) -> Iterator[None]:
        """If `cancel` is called during the block, it calls `stop`."""
        with self._lock:
            self.check()
            self._stops.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)

    def cancel(self) -> None:
        """Stops its queries, and refuses any more."""
        with self._lock:
            self._cancelled = True
            stops = list(self._stops)
        for stop in stops:
            stop()
