"""ClickHouse's failures as short errors."""

from __future__ import annotations

import re

from stallscope.common.errors import StallscopeError


class EngineError(StallscopeError):
    name = ""  # ClickHouse's name for the error, if it gave one


class StoreUnavailable(EngineError):
    """The store is unreachable, full or overloaded. The same call is safe to repeat later."""


class AccessDenied(StallscopeError):
    """A server refused the credentials, or they lack a right."""


class QueryFailed(EngineError):
    """ClickHouse refused or abandoned a statement."""


FREE_SPACE = "Free some disk space, or keep less with `stallscope retention`"
CHECK_CREDENTIALS = "Check STALLSCOPE_STORE_USER, STALLSCOPE_STORE_PASSWORD_FILE and that user's role"
UNLOCK_SETTING = "Lift that constraint in the profile of the store's user"

_DENIED = {"ACCESS_DENIED", "AUTHENTICATION_FAILED", "REQUIRED_PASSWORD", "UNKNOWN_USER", "WRONG_PASSWORD"}
_PASSING = re.compile(
    r"ABORTED|ALL_CONNECTION_TRIES_FAILED|CANNOT_(ALLOCATE_MEMORY|FSYNC|OPEN_FILE|SCHEDULE_TASK|WRITE_TO_\w+)"
    r"|KEEPER_EXCEPTION|MEMORY_LIMIT_EXCEEDED|NETWORK_ERROR|NO_ZOOKEEPER|QUERY_WAS_CANCELLED|SERVER_OVERLOADED"
    r"|SOCKET_TIMEOUT|TABLE_IS_READ_ONLY|TIMEOUT_EXCEEDED|TOO_FEW_LIVE_REPLICAS|TOO_MANY_PARTS"
    r"|TOO_MANY_SIMULTANEOUS_QUERIES|UNKNOWN_STATUS_OF_INSERT"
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
    error: EngineError
    if _PASSING.fullmatch(name):
        error = StoreUnavailable(f"The store could not finish: {cause}")
    else:
        hint = _HINT.search(text)
        error = QueryFailed(cause, hint[0] if hint and hint[0] not in cause else "")
    error.name = name
    return error
