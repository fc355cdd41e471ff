"""What has been told and what has yet to be, in a file that outlasts a restart."""

from __future__ import annotations

import fcntl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from stallscope.common.errors import StallscopeError
from stallscope.common.files import write_private
from stallscope.common.logs import ProblemLog


@dataclass
class Alert:
    """One opening of an incident, or its end."""

    event: Literal["opened", "ended"]
    key: str  # the same for both
    link: str
    incident: dict[str, Any]
    labels: dict[str, str]  # as they were when it opened


@dataclass
class Known:
    """An incident that has been seen. Times are UTC nanoseconds."""

    until: dict[str, int] = field(
        default_factory=dict
    )  # by host, the end of the last stall that is dealt with
    opening: Alert | None = None  # while it is open
    since: int = 0
    active_at: int = 0  # these are by our own clock
    ended_at: int = 0
    reopened: int = 0  # times in a row, each soon after it had ended


@dataclass
class Outbox:
    waiting: list[Alert] = field(default_factory=list)
    told: dict[str, tuple[int, Alert]] = field(default_factory=dict)  # the open ones by key, with when


@dataclass
class State:
    format: Literal[1] = 1
    earliest: int = 0  # the start of the first range that was looked at
    checked_at: int = 0
    known: dict[str, Known] = field(default_factory=dict)
    outboxes: dict[str, Outbox] = field(default_factory=dict)  # by receiver


_FORMAT = TypeAdapter(State)


class StateFile:
    """Thread-safe."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._problems = ProblemLog("A restart may repeat or miss alerts", "The alerts' state is saved again")
        self._saved = path.read_bytes() if path.exists() else b""
        try:
            self._state = _FORMAT.validate_json(self._saved) if self._saved else State()
        except ValidationError as error:
            raise StallscopeError(
                f"{path} is not a state of alerts that this version can read: {error.errors()[0]['msg']}",
                "Check --state, or delete the file to start anew",
            ) from None

    @contextmanager
    def reading(self) -> Iterator[State]:
        with self._lock:
            yield self._state

    @contextmanager
    def changing(self) -> Iterator[State]:
        with self._lock:
            yield self._state
            if (text := _FORMAT.dump_json(self._state)) == self._saved:
                return
            try:
                write_private(self._path, text.decode(), durably=True)
                self._saved = text
                self._problems.clear()
            except OSError as error:  # a full disk is no reason to stop alerting
                self._problems.report(f"Cannot save {self._path}: {error.strerror}")


@contextmanager
def open_state(path: Path) -> Iterator[StateFile]:
    with ExitStack() as held:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = held.enter_context(open(f"{path}.lock", "wb"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file = StateFile(path)
        except BlockingIOError:
            raise StallscopeError(
                f"Another watch is using {path}", "Stop it, or give this one its own --state"
            ) from None
        except OSError as error:
            raise StallscopeError(
                f"Cannot keep the alerts' state in {path}: {error.strerror}", "Check --state"
            ) from None
        yield file
