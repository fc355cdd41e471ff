"""Tries a store in a child process, since the engine's threads and memory stay in whichever opens it."""

from __future__ import annotations

import os
import pickle

from stallscope.common.errors import StallscopeError
from stallscope.schemas.bookkeeping import RUNS
from stallscope.store import open_store


def writable_store(location: str) -> str:
    """Makes the store if it is missing, and returns its full location. Call it before any thread starts."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, pickle.dumps(_tried(location)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not answer:
        raise StallscopeError(f"The process that tried the store died with status {status}")
    outcome: str | Exception = pickle.loads(answer)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _tried(location: str) -> str | Exception:
    try:
        with open_store(location, create=True) as store:
            store.connection.insert(RUNS.name, [])  # even no rows take the right to insert, and room
            return store.location
    except Exception as error:
        return error
