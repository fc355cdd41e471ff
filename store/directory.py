"""A store in a directory. One process holds it; the others use its socket or wait for the lock."""

from __future__ import annotations

import errno
import fcntl
import logging
import os
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from stallscope.common.errors import StallscopeError
from stallscope.store.callers import Caller
from stallscope.store.connection import DEFAULT_DATABASE
from stallscope.store.embedded import load_chdb
from stallscope.store.errors import FREE_SPACE, StoreUnavailable
from stallscope.store.schema import read_state, require_current
from stallscope.store.sharing import HolderGone, SocketServer, ask_holder, perform
from stallscope.store.supervisor import SupervisedEngine

log = logging.getLogger(__name__)

ENGINE_FOLDER = "clickhouse"
LOCK_FILE = "lock"
SOCKET_FILE = "socket"
QUIET_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 300.0


class DirectoryConnection:
    """Uses the holder's socket while there is one, and takes the store over when the holder goes."""

    database = DEFAULT_DATABASE

    def __init__(self, path: Path, *, create: bool, serve: bool, upgrade: bool = True) -> None:
        self.path = path
        self.engine: SupervisedEngine | None = None
        self._serve = serve
        self._upgrade = upgrade
        self._attaching = threading.Lock()
        self._closed = False
        self._resources = ExitStack()
        try:
            self._open(create)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise _file_error(path, error) from error
            raise

    def select(self, sql: str, caller: Caller, *, limit_result: bool = False) -> bytes:
        return self.request({"do": "select", "limited": limit_result}, sql.encode(), caller)

    def insert(self, table: str, blocks: Iterable[bytes]) -> None:
        if self.engine is None:
            self.request({"do": "insert", "table": table}, b"".join(blocks))
            return
        try:
            self.engine.insert(table, blocks)
        except OSError as error:
            raise _file_error(self.path, error) from error

    def request(self, header: dict[str, Any], body: bytes = b"", caller: Caller | None = None) -> bytes:
        caller = caller or Caller()
        try:
            # Every request is safe to repeat.
            for _ in range(3):
                if self._closed:
                    raise StoreUnavailable("The store has been closed")
                if self.engine is not None:
                    return perform(self.engine, header, body, caller)
                try:
                    return ask_holder(self._socket, header, body, caller)
                except HolderGone:
                    caller.check()
                    self._attach()
        except OSError as error:
            raise _file_error(self.path, error) from error
        raise StoreUnavailable(f"The process that holds the store {self.path} keeps exiting", "See its log")

    def close(self) -> None:
        self._closed = True
        self._resources.close()

    def _open(self, create: bool) -> None:
        if not (self.path / ENGINE_FOLDER).is_dir():
            if not create:
                raise StallscopeError(
                    f"There is no store at {self.path}",
                    "Make one with `stallscope record` or `stallscope import`, or name yours with --store",
                )
            load_chdb()
            self._make_directory()
        directory = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        self._resources.callback(os.close, directory)
        # A socket's address holds only 108 bytes, and the store's path may be longer.
        self._socket = f"/proc/self/fd/{directory}/{SOCKET_FILE}"
        self._lock = os.open(LOCK_FILE, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=directory)
        self._resources.callback(os.close, self._lock)
        self._attach()
        if self.engine is None:
            require_current(read_state(self), "Restart the process that holds it, which migrates it")

    def _make_directory(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        # A directory that already holds other things keeps its mode; what is added to it is private.
        if self.path.stat().st_uid == os.geteuid() and not any(self.path.iterdir()):
            self.path.chmod(0o700)
        (self.path / ENGINE_FOLDER).mkdir(0o700, exist_ok=True)

    def _attach(self) -> None:
        with self._attaching:
            began, announced = time.monotonic(), False
            while self.engine is None and not self._holder_answers():
                try:
                    fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    waited = time.monotonic() - began
                    holder = os.pread(self._lock, 20, 0).decode(errors="replace").strip() or "?"
                    if waited > LONGEST_WAIT_SECONDS:
                        raise StoreUnavailable(
                            f"The store {self.path} is still in use by process {holder}", "Wait, or stop it"
                        ) from None
                    if waited > QUIET_WAIT_SECONDS and not announced:
                        log.warning("Waiting for process %s to finish with the store %s", holder, self.path)
                        announced = True
                    time.sleep(0.05)
                else:
                    self._hold()

    def _holder_answers(self) -> bool:
        try:
            ask_holder(self._socket, {"do": "ping"}, b"", Caller())
        except HolderGone:
            return False
        return True

    def _hold(self) -> None:
        with ExitStack() as held:
            held.callback(fcntl.flock, self._lock, fcntl.LOCK_UN)
            owner = (self.path / ENGINE_FOLDER).stat().st_uid
            if owner != os.geteuid():
                # Even a query writes files there, which the owner could then not open.
                raise StallscopeError(
                    f"The store {self.path} belongs to the user with id {owner}",
                    f"Run this as that user: sudo -u '#{owner}' stallscope ...",
                )
            os.pwrite(self._lock, f"{os.getpid():<19}\n".encode(), 0)
            engine = SupervisedEngine(self.path / ENGINE_FOLDER, upgrade=self._upgrade)
            held.callback(engine.close)
            if self._serve:
                held.callback(SocketServer(self._socket, engine).stop)
            self._resources.enter_context(held.pop_all())
            self.engine = engine


def _file_error(path: Path, error: OSError) -> StallscopeError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StoreUnavailable(f"The disk that holds the store {path} is full", FREE_SPACE)
    if isinstance(error, PermissionError):
        return StallscopeError(
            f"No permission to use the store {path}",
            "A store is private: run this as its owner, or with sudo",
        )
    if isinstance(error, FileExistsError | NotADirectoryError):
        return StallscopeError(f"{path} is not a directory", "Give --store a directory or a server's URL")
    return StoreUnavailable(f"Can't use the store {path}: {error.strerror}")
