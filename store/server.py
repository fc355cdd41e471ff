"""A ClickHouse server or cluster, over HTTP or HTTPS."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import clickhouse_connect
import zstandard
from clickhouse_connect.driver.exceptions import ClickHouseError
from urllib3.exceptions import HTTPError

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.store.callers import Caller
from stallscope.store.connection import (
    DEFAULT_DATABASE,
    DURABLE_SETTINGS,
    INSERT_SETTINGS,
    OUTPUT_SETTINGS,
    RESULT_FORMAT,
    WRITE_SETTINGS,
    Settings,
    kill_queries,
    read_settings,
    supported_version,
)
from stallscope.store.errors import (
    CHECK_CREDENTIALS,
    UNLOCK_SETTING,
    AccessDenied,
    StoreUnavailable,
    engine_error,
)

# The client logs, with tracebacks, the failures that it then raises.
logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)

_URL_FORM = "Write it as https://HOST[:PORT][/DATABASE]"
_CONSTRAINTS = """SELECT name, value, readonly, min, max FROM system.settings
    WHERE readonly OR min IS NOT NULL OR max IS NOT NULL"""


class _Constraint(NamedTuple):
    """What the user's profile allows of one setting."""

    value: str
    locked: int
    least: str | None
    most: str | None

    def allows(self, wanted: object) -> bool:
        if self.locked:
            return self.value == str(wanted)
        if not isinstance(wanted, int | float):
            return True
        return float(self.least or "-inf") <= wanted <= float(self.most or "inf")


class ServerEngine:
    def __init__(self, url: str) -> None:
        # No error repeats the URL as given: a mistyped one may hold a password.
        try:
            parts = urlsplit(url)
            port = parts.port or (8443 if parts.scheme == "https" else 8123)
        except ValueError:
            raise UsageError("The store's URL is malformed", _URL_FORM) from None
        if "@" in url or parts.query:
            raise UsageError(
                "The store's URL must not hold credentials or options: other users can see a command line",
                "Set STALLSCOPE_STORE_USER and STALLSCOPE_STORE_PASSWORD_FILE",
            )
        self.database = unquote(parts.path.strip("/")) or DEFAULT_DATABASE
        named = parts.hostname and re.fullmatch(r"[A-Za-z_]\w*", self.database, re.ASCII)
        if parts.scheme not in ("http", "https") or not named:
            raise UsageError("The store's URL is malformed", _URL_FORM)
        host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else str(parts.hostname)
        self.address = f"{parts.scheme}://{host}:{port}"
        self._password = _password()
        with self._short_errors():
            self._client = clickhouse_connect.get_client(
                interface=parts.scheme,
                host=host,
                port=port,
                username=os.environ.get("STALLSCOPE_STORE_USER", "default"),
                password=self._password,
                ca_cert=_readable("STALLSCOPE_STORE_CA_FILE"),
                client_name="stallscope",
                connect_timeout=5,
                send_receive_timeout=300,
                autogenerate_session_id=False,  # a session would allow one call at a time
            )
        try:
            what = f"The store at {self.address}"
            self.version = supported_version(str(self._client.server_version), what, "Upgrade the server")
            with self._short_errors():
                listed = json.loads(self._client.raw_query(_CONSTRAINTS, fmt=RESULT_FORMAT))["data"]
            self._constraints = {name: _Constraint(*rest) for name, *rest in listed}
            if self._client.server_settings["readonly"].value == "1":
                raise AccessDenied(
                    "The store's user may not choose output settings",
                    "Give it readonly = 2, as the reader role does",
                )
        except BaseException:
            self.close()
            raise
        self._client.database = self.database

    def select(self, sql: str, caller: Caller, *, limit_result: bool = False) -> bytes:
        def stop() -> None:
            # This may be refused, or reach another node. The server also stops when the process hangs up.
            with suppress(ClickHouseError, HTTPError, OSError):
                self._client.command(kill_queries(caller), use_database=False)

        hang_up: Settings = {"cancel_http_readonly_queries_on_client_close": 1, "wait_end_of_query": 1}
        settings = self._allowed(read_settings(caller, limit_result) | hang_up)
        with caller.on_cancel(stop), self._short_errors():
            return self._client.raw_query(sql, settings=settings, fmt=RESULT_FORMAT)

    def insert(self, table: str, blocks: Iterable[bytes]) -> None:
        with self._short_errors():
            self._client.raw_insert(
                table,
                insert_block=zstandard.compress(b"".join(blocks), 1),
                settings=self._allowed(INSERT_SETTINGS),
                fmt="Native",
                compression="zstd",
            )

    def execute(self, sql: str, *, in_database: bool = True) -> None:
        with self._short_errors():
            self._client.command(sql, settings=self._allowed(WRITE_SETTINGS), use_database=in_database)

    def close(self) -> None:
        self._client.close()

    def _allowed(self, wanted: Settings) -> Settings:
        """A limit that the operator has set stands, and asking for more would be an error."""
        settings: Settings = {}
        for name, value in wanted.items():
            constraint = self._constraints.get(name)
            if constraint is None or constraint.allows(value):
                settings[name] = value
            elif name in OUTPUT_SETTINGS or name in DURABLE_SETTINGS:
                raise AccessDenied(
                    f"The store keeps the setting {name} at {constraint.value}, and stallscope needs {value}",
                    UNLOCK_SETTING,
                )
            elif not constraint.locked and constraint.most and float(value) > float(constraint.most):
                settings[name] = constraint.most
        return settings

    @contextmanager
    def _short_errors(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, HTTPError, OSError) as error:
            message = str(error).replace(self._password, "***") if self._password else str(error)
            raise self._explained(message) from None

    def _explained(self, message: str) -> StallscopeError:
        if re.search(r"Code: \d+\. |DB::\w*Exception", message):
            return engine_error(message)
        if "CERTIFICATE_VERIFY_FAILED" in message:
            return StallscopeError(
                f"The certificate of the store at {self.address} is not trusted, or is for another name",
                "Set STALLSCOPE_STORE_CA_FILE to the certificate of the authority that signed it",
            )
        if re.search(r"(status|code):? 40[13]\b", message):
            return AccessDenied(f"The store at {self.address} denied access", CHECK_CREDENTIALS)
        reason = re.search(
            r"\[Errno -?\d+\] ([\w ]+)|(timed out|HTTP status \d+|WRONG_VERSION_NUMBER)", message
        )
        detail = f" ({reason[1] or reason[2]})" if reason else ""
        return StoreUnavailable(
            f"Can't reach the store at {self.address}{detail}",
            "Check that ClickHouse is running and that this is its HTTP port",
        )


def _readable(variable: str) -> str | None:
    path = os.environ.get(variable) or None
    if path is not None and (os.path.isdir(path) or not os.access(path, os.R_OK)):
        # The value is left out in case it is the secret itself.
        raise StallscopeError(f"Can't read the file that {variable} names", "Check its path and permissions")
    return path


def _password() -> str:
    if path := _readable("STALLSCOPE_STORE_PASSWORD_FILE"):
        return Path(path).read_text("utf-8", "replace").rstrip("\r\n")
    return os.environ.get("STALLSCOPE_STORE_PASSWORD", "")
