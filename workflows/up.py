"""The whole pipeline on one machine, for `up` and `demo`: a private broker, an aggregator, a collector."""

from __future__ import annotations

import fcntl
import ipaddress
import json
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from stallscope.aggregator.ingest import Ingest
from stallscope.collector.live.keeper_client import require_privileges
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.settings import Settings
from stallscope.collector.stop import Stop
from stallscope.common.children import start_tethered, stop_tethered
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.files import write_private
from stallscope.common.listening import listen
from stallscope.common.paths import DEFAULT_STORE, WEB_ADDRESS
from stallscope.store import Store, is_server, open_store
from stallscope.transport.broker import BrokerSettings
from stallscope.transport.local_broker import find_server, local_broker
from stallscope.workflows import serving
from stallscope.workflows.collect import Job, collect_to_broker

_SPOOL_BYTES = 256 * 2**20
_WAIT_S = 60


@dataclass(frozen=True)
class LocalPipeline:
    store: Store
    broker: BrokerSettings
    operator_config: Path  # for `--config`: this broker, its credential and this store
    _ingest: Ingest

    def collect(
        self,
        settings: Settings,
        stop: Stop,
        duration_ns: int | None = None,
        ready: Callable[[], None] = lambda: None,
        recorder: RecorderSettings | None = None,
    ) -> None:
        """Traces this host for so long, or until `stop`. All of it is in the store when this returns.

        `ready` is called once the probes are live. It must return promptly: the rings wait for it.
        """
        spool = self.operator_config.with_name("spool")
        job = Job(settings, stop, duration_ns, recorder or RecorderSettings(), ready=ready)
        collect_to_broker(job, self.broker, spool, _SPOOL_BYTES)
        if not self._ingest.wait_until_stored(_WAIT_S):
            raise StallscopeError(
                f"The last batches were not stored: {self._ingest.problem or 'the store is too slow'}",
                "They wait at the broker: run `stallscope up` on this store again",
            )

    @contextmanager
    def serving(self, address: str | None) -> Iterator[str]:
        """Yields the web interface's address. It is another process, so no page holds up the collector."""
        if not serving.is_installed():
            yield f"not installed. {serving.INSTALL}"
            return
        token_file = self.operator_config.with_name("web.token")
        token = serving.token_in(token_file)
        with _listener(address) as listener:
            host, port = listener.getsockname()[:2]
            # The tether uses descriptor 3.
            descriptor = fcntl.fcntl(listener, fcntl.F_DUPFD_CLOEXEC, 10)
            command = [sys.executable, "-P", "-m", "stallscope", "serve", "--listen", f"fd:{descriptor}"]
            command += [
                "--store",
                self.store.location,
                "--token-file",
                str(token_file),
                "--log-level",
                "warning",
            ]
            server = start_tethered([*command, "--config", os.devnull], pass_fds=[descriptor])
            os.close(descriptor)
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={quote(token)}"
        finally:
            stop_tethered(server)


def _listener(address: str | None) -> socket.socket:
    if address is None:
        with suppress(StallscopeError):  # another may have the usual port
            return _listener(WEB_ADDRESS)
    listener = listen(address or "0", "the web interface", "--listen")
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        listener.close()
        raise UsageError(
            f"--listen {address} is not loopback", "Run `stallscope serve` beside this, with TLS"
        )
    return listener


@contextmanager
def local_pipeline(location: str) -> Iterator[LocalPipeline]:
    """The broker and the aggregator run while the block does. The broker's files lie in the store's."""
    require_privileges()
    find_server()
    with open_store(location, create=True, serve=True) as store:
        directory = (Path(DEFAULT_STORE).parent if is_server(location) else Path(store.location)) / "broker"
        with local_broker(directory) as broker, _aggregating(Ingest(broker, store)) as ingest:
            yield LocalPipeline(store, broker, _write_operator_config(directory, broker, store), ingest)


@contextmanager
def _aggregating(ingest: Ingest) -> Iterator[Ingest]:
    stop, ready = threading.Event(), threading.Event()
    thread = threading.Thread(target=ingest.run, args=(stop, ready.set), name="aggregator", daemon=True)
    thread.start()
    try:
        if not ready.wait(_WAIT_S):
            raise StallscopeError(f"The aggregator did not start: {ingest.problem or 'no answer'}")
        yield ingest
    finally:
        stop.set()
        thread.join()


def _write_operator_config(directory: Path, broker: BrokerSettings, store: Store) -> Path:
    password, config = directory.absolute() / "operator.password", directory.absolute() / "operator.toml"
    write_private(password, f"{broker.password}\n")
    values = {
        "store": store.location,
        "nats": broker.urls[0],
        "nats-user": broker.user,
        "nats-password-file": str(password),
    }
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    write_private(config, "".join(lines))
    return config
