"""ClickHouse inside this process. The caller holds the directory's lock."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stallscope.aggregator.store.connection import (
    DEFAULT_DATABASE,
    READ_SETTINGS,
    RESULT_FORMAT,
    USER_SETTINGS,
    WRITE_SETTINGS,
)
from stallscope.aggregator.store.errors import StoreUnavailable, engine_error
from stallscope.schemas.ddl import quoted
from stallscope.schemas.errors import StallscopeError, UsageError


def load_chdb() -> Any:
    try:
        import chdb
    except ImportError as error:
        raise StallscopeError(
            "A store in a directory needs chdb, which is not installed",
            "Run `pip install 'stallscope[embedded]'`, or give --store the URL of a ClickHouse server",
        ) from error
    return chdb


class EmbeddedEngine:
    """Each call has a session of its own, so calls run side by side and no setting outlives one."""

    database = DEFAULT_DATABASE

    def __init__(self, path: Path) -> None:
        self._chdb = load_chdb()
        self._path = str(path)
        if "?" in self._path:
            raise UsageError(f"chdb can't open a path with a question mark: {path}", "Give --store another")
        self._activity = threading.Condition()
        self._sessions = 0
        self._closed = False
        try:
            # The engine runs for as long as any of its connections is open.
            self._anchor = self._chdb.connect(self._path)
        except RuntimeError as error:
            raise StallscopeError(
                f"Can't open the store {path.parent}: {engine_error(str(error))}"
            ) from error

    def select(self, sql: str, *, limited: bool = False) -> bytes:
        tag = uuid.uuid4().hex
        settings = {**(USER_SETTINGS if limited else READ_SETTINGS), "log_comment": tag}

        def run() -> bytes:
            with self._session(settings) as session:
                return bytes(session.query(f"{sql}\nFORMAT {RESULT_FORMAT}", RESULT_FORMAT).bytes())

        if threading.current_thread() is not threading.main_thread():
            return run()
        # Python handles Ctrl-C only in the main thread, and not while that is inside the engine.
        with ThreadPoolExecutor(1) as worker:
            result = worker.submit(run)
            try:
                return result.result()
            finally:
                while not result.done():
                    self.execute(f"KILL QUERY WHERE Settings['log_comment'] = '{tag}'", in_database=False)
                    wait([result], timeout=0.1)

    def insert(self, table: str, blocks: Iterable[bytes]) -> None:
        # chdb reads blocks only from a file. This one is in memory, and a crash leaves nothing behind.
        with open(os.memfd_create("stallscope-block"), "wb") as file:
            file.writelines(blocks)
            file.flush()
            self.execute(f"INSERT INTO {table} FROM INFILE '/proc/self/fd/{file.fileno()}' FORMAT Native")

    def execute(self, sql: str, *, in_database: bool = True) -> None:
        with self._session(WRITE_SETTINGS, in_database) as session:
            session.query(sql)

    def close(self) -> None:
        with self._activity:
            self._closed = True
            self._activity.wait_for(lambda: not self._sessions)
        self._anchor.close()

    @contextmanager
    def _session(self, settings: Mapping[str, int | str], in_database: bool = True) -> Iterator[Any]:
        with self._activity:
            if self._closed:
                raise StoreUnavailable("The store has been closed")
            session = self._chdb.connect(self._path)
            self._sessions += 1
        try:
            if in_database:
                session.query(f"USE {self.database}")
            session.query("SET " + ", ".join(f"{name} = {quoted(str(v))}" for name, v in settings.items()))
            yield session
        except RuntimeError as error:
            raise engine_error(str(error)) from error
        finally:
            with self._activity:
                session.close()
                self._sessions -= 1
                self._activity.notify_all()
