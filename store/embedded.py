"""ClickHouse inside this process. The caller holds the directory's lock."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas.ddl import quoted
from stallscope.store.callers import Caller
from stallscope.store.connection import (
    DEFAULT_DATABASE,
    INSERT_SETTINGS,
    RESULT_FORMAT,
    WRITE_SETTINGS,
    Settings,
    kill_queries,
    read_settings,
    supported_version,
)
from stallscope.store.errors import FREE_SPACE, StoreUnavailable, engine_error

# Inserts stop first, so that a store which has filled its disk still has the room to shorten its retention.
_ROOM_FOR_CHANGES = 4 * 2**20
_ROOM_FOR_INSERTS = 16 * 2**20
_SPARE_FILE, _SPARE_BYTES = "spare", 64 * 2**10
_FAILED_WRITES = (
    "SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'"
)


def load_chdb() -> Any:
    try:
        import chdb
    except ImportError as error:
        raise StallscopeError(
            "A store in a directory needs chdb, which is not installed",
            "Run `pip install 'stallscope[embedded]'`, or give --store the URL of a ClickHouse server",
        ) from error
    return chdb


@contextmanager
def _spare_room(folder: Path) -> Iterator[None]:
    """From 26.12 the engine starts only if it can write a test file. This keeps the room for that."""
    (folder / _SPARE_FILE).unlink(missing_ok=True)
    try:
        yield
    finally:
        with suppress(OSError), open(folder / _SPARE_FILE, "wb", buffering=0) as file:
            file.write(os.urandom(_SPARE_BYTES))  # zeros may take no room


class EmbeddedEngine:
    """Each call has a session of its own, so calls run side by side and no setting outlives one.

    Unlike a server, chdb ignores a failed write and goes on with the file cut short. So nothing is written
    without room for it, and the engine's count of such failures is read afterwards.
    """

    database = DEFAULT_DATABASE

    def __init__(self, path: Path) -> None:
        self._chdb = load_chdb()
        self.version = supported_version(self._chdb.engine_version, "chdb", "Upgrade it with pip")
        self._path = path
        if "?" in str(path):
            raise UsageError(f"chdb can't open a path with a question mark: {path}", "Give --store another")
        self._activity = threading.Condition()
        self._sessions = 0
        self._closed = False
        try:
            # The engine runs for as long as any of its connections is open.
            with _spare_room(path):
                self._anchor = self._chdb.connect(str(path))
        except RuntimeError as error:
            if not shutil.disk_usage(path).free:
                raise StoreUnavailable("The store's disk is full", "Free some disk space") from error
            raise StallscopeError(
                f"Can't open the store {path.parent}: {engine_error(str(error))}",
                f"If a later ClickHouse than {self._chdb.engine_version} wrote it, upgrade chdb",
            ) from error
        self._anchor_lock = threading.Lock()
        self._failed_before = self._failed_writes()
        self.write_failed = False  # as of the last poll

    def select(self, sql: str, caller: Caller, *, limit_result: bool = False) -> bytes:
        done = threading.Event()

        def run() -> bytes:
            try:
                with caller.on_cancel(stop), self._session(read_settings(caller, limit_result)) as session:
                    return bytes(session.query(f"{sql}\nFORMAT {RESULT_FORMAT}", RESULT_FORMAT).bytes())
            finally:
                done.set()

        def stop() -> None:
            # Again and again, since the engine may not have begun the query yet.
            while not done.is_set():
                self._kill(kill_queries(caller))
                done.wait(0.1)

        if threading.current_thread() is not threading.main_thread():
            return run()
        # Python handles Ctrl-C only in the main thread, and not while that is inside the engine.
        with ThreadPoolExecutor(1) as worker:
            result = worker.submit(run)
            try:
                return result.result()
            finally:
                stop()

    def insert(self, table: str, blocks: Iterable[bytes]) -> None:
        # chdb reads blocks only from a file. This one is in memory, and a crash leaves nothing behind.
        with open(os.memfd_create("stallscope-block"), "wb") as file:
            file.writelines(blocks)
            file.flush()
            statement = f"INSERT INTO {table} FROM INFILE '/proc/self/fd/{file.fileno()}' FORMAT Native"
            self._write(statement, INSERT_SETTINGS, _ROOM_FOR_INSERTS)
        self._check_writes()

    def execute(self, sql: str, *, in_database: bool = True) -> None:
        # A check takes as long as a statement. Every change ends with an insert that records it as done.
        if inserts := sql.lstrip().startswith("INSERT"):
            self._check_writes()
        self._write(sql, WRITE_SETTINGS, _ROOM_FOR_CHANGES, in_database)
        if inserts:
            self._check_writes()

    def poll_failed_writes(self) -> bool:
        """Whether any write has failed, a background merge's included."""
        if self._failed_writes() != self._failed_before:
            self.write_failed = True
        return self.write_failed

    def close(self) -> None:
        with self._activity:
            self._closed = True
            while self._sessions:
                self._kill("KILL QUERY WHERE query_kind = 'Select' AND Settings['log_comment'] != ''")
                self._activity.wait(0.1)
        with self._anchor_lock:
            self._anchor.close()
            self._anchor = None

    def _write(self, sql: str, settings: Settings, room: int, in_database: bool = True) -> None:
        if (free := shutil.disk_usage(self._path).free) < room:
            raise StoreUnavailable(
                f"The store's disk is full: {free >> 20} MB are free, and this needs {room >> 20}",
                FREE_SPACE if free >= _ROOM_FOR_CHANGES else "Free some disk space",
            )
        with self._session(settings, in_database) as session:
            try:
                session.query(sql)
            except RuntimeError:
                self._check_writes()  # the cause may be a file that an earlier statement left empty
                raise

    def _check_writes(self) -> None:
        if self.poll_failed_writes():
            raise StoreUnavailable(
                "A write to the store's disk failed: it is full, over a quota or faulty",
                "Free some disk space, or see the kernel's log",
            )

    def _failed_writes(self) -> int:
        with self._anchor_lock:
            if self._anchor is None:
                raise StoreUnavailable("The store has been closed")
            try:
                return int(self._anchor.query(_FAILED_WRITES, "TabSeparated").bytes())
            except RuntimeError as error:
                raise engine_error(str(error)) from error

    def _kill(self, statement: str) -> None:
        with self._anchor_lock, suppress(RuntimeError):  # finding nothing to kill is an error
            if self._anchor is not None:
                self._anchor.query(statement)

    @contextmanager
    def _session(self, settings: Settings, in_database: bool = True) -> Iterator[Any]:
        with self._activity:
            if self._closed:
                raise StoreUnavailable("The store has been closed")
            session = self._chdb.connect(str(self._path))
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
