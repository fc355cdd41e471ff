"""A directory's engine, kept usable: repaired, migrated, and restarted after a failed write.

A failed write leaves a part cut short. As the engine starts it sets such parts aside, and takes back those
that a merge made them from. It deletes those after eight minutes, so the restart must come sooner.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from stallscope.common.errors import StallscopeError
from stallscope.store.callers import Caller
from stallscope.store.connection import DEFAULT_DATABASE
from stallscope.store.embedded import EmbeddedEngine
from stallscope.store.errors import StoreUnavailable
from stallscope.store.repair import repair, repaired
from stallscope.store.retention import finish_changes
from stallscope.store.schema import migrate, read_state

log = logging.getLogger(__name__)

_WATCH_SECONDS = 10.0


class SupervisedEngine:
    database = DEFAULT_DATABASE

    def __init__(self, folder: Path, *, upgrade: bool) -> None:
        self._folder, self._upgrade = folder, upgrade
        self._restarting = threading.Lock()
        self._closed = threading.Event()
        self._engine: EmbeddedEngine | None = self._start()
        self.version = self._engine.version
        threading.Thread(target=self._watch, name="store watch", daemon=True).start()

    def select(self, sql: str, caller: Caller, *, limit_result: bool = False) -> bytes:
        return self._healthy().select(sql, caller, limit_result=limit_result)

    def insert(self, table: str, blocks: Iterable[bytes]) -> None:
        self._healthy().insert(table, blocks)

    def execute(self, sql: str, *, in_database: bool = True) -> None:
        self._healthy().execute(sql, in_database=in_database)

    def close(self) -> None:
        with self._restarting:
            self._closed.set()
            self._stop()

    def _healthy(self) -> EmbeddedEngine:
        with self._restarting:
            if self._closed.is_set():
                raise StoreUnavailable("The store has been closed")
            if self._engine is not None and self._engine.write_failed:
                log.warning("Restarting the store's engine, because a write to its disk failed")
                self._stop()
            self._engine = self._engine or self._start()
            return self._engine

    def _start(self) -> EmbeddedEngine:
        damaged = repair(self._folder)
        with ExitStack() as on_failure:
            engine = EmbeddedEngine(self._folder)
            on_failure.callback(engine.close)
            if self._upgrade or damaged:
                state = read_state(engine)
                migrate(engine, state, force=damaged)
                repaired(self._folder)
                if problem := finish_changes(engine, state):
                    log.warning("%s", problem)
            on_failure.pop_all()
        return engine

    def _stop(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.close()

    def _watch(self) -> None:
        """Merges go on while nobody calls."""
        while not self._closed.wait(_WATCH_SECONDS):
            try:
                if self._healthy().poll_failed_writes():
                    self._healthy()
            except (StallscopeError, OSError) as error:
                log.debug("The store's engine is not running: %s", error)
