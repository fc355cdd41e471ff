"""ClickHouse's failures as short errors. Its names and messages are interpreted here."""

from __future__ import annotations

import re

from stallscope.common.errors import StallscopeError
from stallscope.schemas.limits import MAX_USER_BYTES, MAX_USER_ROWS, Limits


class EngineError(StallscopeError):
    def __init__(self, cause: str, fix: str = "", name: str = "") -> None:
        super().__init__(cause, fix)
        self.name = name  # ClickHouse's name for the error, if it gave one


class StoreUnavailable(EngineError):
    """The store is unreachable, full or overloaded. The same call is safe to repeat later."""


class AccessDenied(StallscopeError):
    """A server refused the credentials, or they lack a right."""


class QueryFailed(EngineError):
    """ClickHouse refused or abandoned a statement."""

    @property
    def blames_data(self) -> bool:
        """Whether the rows are at fault. With a missing table, say, any others would fail too."""
        return bool(_BAD_DATA.fullmatch(self.name))


FREE_SPACE = "Free some disk space, or keep less with `stallscope retention`"
CHECK_CREDENTIALS = "Check STALLSCOPE_STORE_USER, STALLSCOPE_STORE_PASSWORD_FILE and that user's role"
UNLOCK_SETTING = "Lift that constraint in the profile of the store's user"

_DENIED = {"ACCESS_DENIED", "AUTHENTICATION_FAILED", "REQUIRED_PASSWORD", "UNKNOWN_USER", "WRONG_PASSWORD"}
_TRANSIENT = re.compile(
    r"ABORTED|ALL_CONNECTION_TRIES_FAILED|CANNOT_(ALLOCATE_MEMORY|FSYNC|OPEN_FILE|SCHEDULE_TASK|WRITE_TO_\w+)"
    r"|KEEPER_EXCEPTION|MEMORY_LIMIT_EXCEEDED|NETWORK_ERROR|NO_ZOOKEEPER|QUERY_WAS_CANCELLED|SERVER_OVERLOADED"
    r"|SOCKET_TIMEOUT|TABLE_IS_READ_ONLY|TIMEOUT_EXCEEDED|TOO_FEW_LIVE_REPLICAS|TOO_MANY_PARTS"
    r"|TOO_MANY_SIMULTANEOUS_QUERIES|UNKNOWN_STATUS_OF_INSERT"
)
_BAD_DATA = re.compile(
    r"CANNOT_(PARSE|CONVERT|READ_ALL)\w*|INCORRECT_DATA|TOO_LARGE_\w+|\w*(OVERFLOW|OUT_OF_\w+)"
)
_NAME = re.compile(r"\(([A-Z][A-Z_]{5,})\)")
_TRAILER = re.compile(r"[.:]? ([Ii]n scope |Expected one of|\(version |Stack trace|[Ww]hile executing )|\n")
_HINT = re.compile(r"Maybe you meant: \[[^]]{1,120}\]")


def engine_error(message: str) -> StallscopeError:
    name = ["", *_NAME.findall(message)][-1]
    text = re.split(r"DB::\w*Exception: ", message, maxsplit=1)[-1].replace(f"({name})", "")
    cause = _TRAILER.split(text, 1)[0].strip(" .:")[:240]
    if name == "NOT_ENOUGH_SPACE" or re.search(r"errno: (28|122)\b|No space left on device", message):
        return StoreUnavailable("The store's disk is full", FREE_SPACE)
    if name in _DENIED:
        return AccessDenied(f"The store denied access ({cause.split('. ')[0]})", CHECK_CREDENTIALS)
    if name == "SETTING_CONSTRAINT_VIOLATION":
        return AccessDenied(f"The store refused a setting: {cause}", UNLOCK_SETTING)
    if _TRANSIENT.fullmatch(name):
        return StoreUnavailable(f"The store could not finish: {cause}", name=name)
    hint = _HINT.search(text)
    return QueryFailed(cause, hint[0] if hint and hint[0] not in cause else "", name)


def limit_error(error: EngineError, limits: Limits | None, on_server: bool) -> QueryFailed | None:
    """Names the limit, if it was one of stallscope's own that stopped the query."""
    if error.name == "TOO_MANY_ROWS_OR_BYTES":
        cause = f"The result is over the limit of {MAX_USER_ROWS:,} rows or {MAX_USER_BYTES >> 20} MiB"
        return QueryFailed(cause, "Add a LIMIT, or aggregate")
    if limits and error.name in ("TIMEOUT_EXCEEDED", "TOO_SLOW"):
        cause, option = f"A query ran past the limit of {limits.seconds:g} s", "--max-time"
    elif limits and error.name == "MEMORY_LIMIT_EXCEEDED" and "(total)" not in error.cause:
        cause = f"A query needed more than the limit of {limits.memory_bytes / 2**20:g} MB of memory"
        option = "--max-memory"
    else:
        return None
    lower = ", or a lower one that the server sets" if on_server else ""
    return QueryFailed(cause + lower, f"Narrow it by host and time, or raise {option}")
