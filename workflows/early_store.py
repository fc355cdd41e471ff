"""An import's store. Making a new one takes a second, which can pass while a long trace is read."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from stallscope import store as stores


class EarlyStore:
    def __init__(self, location: str) -> None:
        self._location = location
        # One that exists may be locked, and only the main thread's wait for that ends with Ctrl-C.
        self._is_new = not stores.is_server(location) and not os.path.exists(os.path.expanduser(location))
        self._held, self._maker = ExitStack(), ThreadPoolExecutor(1)
        self._making: Future[stores.Store] | None = None

    def begin(self) -> None:
        if self._is_new and self._making is None:
            self._making = self._maker.submit(self._open)

    def opened(self) -> stores.Store:
        """Call it once."""
        return self._making.result() if self._making else self._open()

    def close(self) -> None:
        with self._held:
            self._maker.shutdown()

    def _open(self) -> stores.Store:
        return self._held.enter_context(stores.open_store(self._location, create=True, serve=True))
