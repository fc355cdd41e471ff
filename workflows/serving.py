"""`stallscope serve`: the listener, its token and certificate, and the store behind the pages."""

from __future__ import annotations

import importlib.util
import ipaddress
import logging
import re
import secrets
import signal
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stallscope import store as stores
from stallscope.analysis.shared.report import Report
from stallscope.analysis.shared.result import Result
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.files import write_private
from stallscope.common.listening import listen
from stallscope.common.paths import WEB_ADDRESS
from stallscope.schemas.limits import Limits
from stallscope.store.callers import Caller
from stallscope.workflows.answers import up_to_date

log = logging.getLogger(__name__)

INSTALL = "Run `pip install '.[web]'` in stallscope's checkout"
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,512}")


@dataclass(frozen=True)
class ServeSettings:
    listen: str = WEB_ADDRESS
    token_file: Path | None = None
    needs_token: bool = True
    tls_cert: Path | None = None
    tls_key: Path | None = None
    proxy: str | None = None
    server_names: Sequence[str] = ()
    limits: Limits = field(default_factory=Limits)


def is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("starlette", "uvicorn"))


def serve(location: str, settings: ServeSettings) -> None:
    """Until SIGINT or SIGTERM."""
    if not is_installed():
        raise StallscopeError("The web interface needs the extra `web`, which is not installed", INSTALL)
    import uvicorn

    from stallscope.web.access import Access
    from stallscope.web.app import create_app

    _check_certificate(settings)
    with closing(_SharedStore(location)) as store, _listener(settings.listen) as listener:
        host, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(host).is_loopback
        _check_exposure(settings, is_loopback)
        token = token_in(settings.token_file) if settings.needs_token else None
        store.try_opening()
        names = [
            name.lower() for name in (*settings.server_names, *[socket.gethostname()] * (not is_loopback))
        ]
        access = Access(token, port, is_loopback, names, settings.proxy, settings.tls_cert is not None)
        config = uvicorn.Config(
            create_app(access, lambda: _Visit(store), location, settings.limits),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            log_config=None,
            access_log=False,  # an address may hold the token
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it has stopped
            signal.signal(number, server.handle_exit)
        logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
        # A token that lasts is kept out of the log.
        log.info("ready: %s", _address(settings, host, port, None if settings.token_file else token))
        server.run([listener])
    log.info("stopped")


def _listener(address: str) -> socket.socket:
    if not (inherited := re.fullmatch(r"fd:([0-9]{1,6})", address)):
        return listen(address, "the web interface", "--listen")
    try:
        return socket.socket(fileno=int(inherited[1]))
    except OSError as error:
        raise UsageError(f"Cannot listen on {address}: {error.strerror}", "Pass it a TCP socket") from None


def _address(settings: ServeSettings, host: str, port: int, token: str | None) -> str:
    if ipaddress.ip_address(host).is_unspecified:
        host = next(iter(settings.server_names), socket.gethostname())
    own = f"{'https' if settings.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    return f"{(settings.proxy or own).rstrip('/')}/" + f"?token={token}" * bool(token)


def _check_exposure(settings: ServeSettings, is_loopback: bool) -> None:
    if settings.proxy and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[^?#\s]*)?", settings.proxy):
        raise UsageError(f"--proxy {settings.proxy!r} is not a URL", "Give the address that browsers use")
    try:
        urlsplit(settings.proxy or "")
    except ValueError as error:
        raise UsageError(f"--proxy is not a URL: {error}") from None
    if is_loopback or settings.proxy:
        return
    if not settings.tls_cert:
        raise UsageError(
            f"{settings.listen} is not loopback, so the token and the traces would travel unencrypted",
            "Give --tls-cert and --tls-key, or --proxy with the URL of the proxy that has TLS",
        )
    if not settings.needs_token:
        raise UsageError(
            "--no-token would let anybody read the store", "Drop it, or name a --proxy that checks users"
        )


def _check_certificate(settings: ServeSettings) -> None:
    if settings.tls_key and not settings.tls_cert:
        raise UsageError("--tls-key needs --tls-cert", "Give both")
    try:
        if settings.tls_cert:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                settings.tls_cert, settings.tls_key, lambda: ""
            )
    except OSError as error:
        cause = (
            "they are not a certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
        )
        raise UsageError(
            f"Cannot use --tls-cert and --tls-key: {cause}", "Give PEM files, the key with no passphrase"
        ) from None


def token_in(path: Path | None) -> str:
    """A file that is missing is made. With no file, the token lasts only as long as the server."""
    token = secrets.token_urlsafe(24)
    try:
        if path and not path.exists():
            write_private(path, f"{token}\n", durably=True)
        if path:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                token = file.read(4096).strip()
    except OSError as error:
        raise UsageError(
            f"Cannot use the token file {path}: {error.strerror}", "Check --token-file"
        ) from None
    if not _TOKEN.fullmatch(token):
        raise UsageError(
            f"{path} holds no token: one word of 16 to 512 letters, digits and ._~+/=-",
            "Save it as UTF-8, or delete it to have one made",
        )
    return token


class _SharedStore:
    """It is opened when it first can be, so that a store which is missing or down is only a page's error."""

    def __init__(self, location: str) -> None:
        self._location, self._resources, self._lock = location, ExitStack(), threading.Lock()
        self._store: stores.Store | None = None

    def get(self) -> stores.Store:
        with self._lock:
            self._store = self._store or self._resources.enter_context(
                stores.open_store(self._location, serve=True)
            )
            return self._store

    def try_opening(self) -> None:
        try:
            self.get()
        except UsageError:
            raise
        except StallscopeError as error:
            log.warning("%s", error)

    def close(self) -> None:
        self._resources.close()


class _Visit:
    def __init__(self, store: _SharedStore) -> None:
        self._store, self._caller = store, Caller()

    def answer(self, report: Report[Any], request: Any) -> Result:
        store = self._store.get()
        return up_to_date(report, store, request, quiet=True, reader=store.reader(self._caller))

    def cancel(self) -> None:
        self._caller.cancel()
